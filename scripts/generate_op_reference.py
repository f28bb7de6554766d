"""Write docs/ops.md from the op table. Run it after adding or changing an op."""

from collections import defaultdict
from pathlib import Path

from execsvc.ops.attributes import MAX_DIMENSIONS
from execsvc.ops.op import MAX_ATTRIBUTE_BYTES, MAX_INPUTS, MAX_OUTPUTS, Op
from execsvc.ops.stalls import GIL_THRESHOLD, MAX_SORTED_FIELDS
from execsvc.ops.table import FAMILY_TITLES, family

PAGE = Path(__file__).resolve().parents[1] / "docs" / "ops.md"

INTRODUCTION = """\
# Ops

<!-- Written by scripts/generate_op_reference.py. Edit that script, not this page. -->

`s.run(name, ...)` takes the names and arguments of the Python Array API standard, and computes what
NumPy 2 computes. Dtypes promote as in NumPy, so a Python scalar takes the precision of the array
beside it. bfloat16 works wherever ml_dtypes makes it work in NumPy.

`x`, `x1`, `x2`, `condition`, `indices`, `arrays` and the bounds of `clip` are inputs: handles,
arrays or Python scalars. Every other argument is an attribute: a plain value, fixed at the call.
`arrays` is one list, or separate arguments. Ops marked † return a tuple.
"""

NOTES = f"""\
`getitem` is `x[key]`. A key holds ints, slices, `None`, `...`, integer arrays and boolean masks, or
is the name of a field.

## Errors

A wrong shape, dtype or attribute is an `InvalidArgumentError`, found before any memory is taken. A
wrong value fails the node with the same error: an index out of range, a Python int that does not
fit the dtype, or a negative power of an integer. Floating-point overflow and division by zero give
infinities and NaNs, with no error.

The shapes from `nonzero`, `unique_*` and a boolean mask depend on the data. The memory limit judges
these ops by the largest result that they could give. It counts outputs only: not a kernel's
temporary arrays, nor the text of `StringDType` strings.

| Limit | Value |
|---|---|
| Inputs of one op | {MAX_INPUTS:,} |
| Outputs of one op | {MAX_OUTPUTS:,} |
| Dimensions | {MAX_DIMENSIONS} |
| Packed attributes | {MAX_ATTRIBUTE_BYTES:,} bytes |
| Records times fields in `sort`, `argsort` and `unique_*` | {MAX_SORTED_FIELDS:,} |

## Long calls and the GIL

NumPy holds the GIL throughout some calls, which would keep the daemon from answering any client.
When such a call is large, the daemon runs it another way:

| Call | How it runs |
|---|---|
| `astype`, `concat`, `stack` and elementwise ops, on fixed-width text or casting text | In slices |
| `nonzero` of records, and `count_nonzero` of a whole array | In slices |
| `matmul` with at most {GIL_THRESHOLD} elements in its result | In slices of the inner dimension |
| `cumulative_*` along at most {GIL_THRESHOLD} lanes | One lane at a time |
| `unique_values` | By sorting, not hashing |
| `full`, `ones` and their `_like` forms, for text | One string, copied |

The results are NumPy's, except that `matmul` may round differently and `unique_values`, whose order
is unspecified, may give another order.

A sort of records cannot be sliced, so it is refused above the limit in the table of errors. Each
value in a nested record or a subarray counts as a field. To sort more, `argsort` one field and
`take` the records; for several keys, repeat that from the last key to the first.

One element is never split, however wide. A `reshape`, `getitem` or `unstack` that has to copy
fixed-width text can also hold the GIL, for as long as the copy takes.

## Differences from NumPy

- A result is always an array: 0-d where NumPy gives a scalar.
- `empty` and `empty_like` give zeros, so that they never show what the memory held before.
- `copy=` has no effect, since tensors are immutable. `device=` must be `None`.
- A NumPy scalar as an attribute, such as `fill_value`, counts as the equal Python scalar.
- A cast from complex to real is refused; take `real` first. Records are cast only to records.
- `where` refuses a Python int that does not fit the result's dtype, which NumPy would wrap.
- Reductions and `clip` take only numbers and times. `round`, `real`, `imag`, `matmul`,
  `vector_norm`, `arange`, `linspace` and `eye` take only numbers.
- `StringDType` arrays can be compared, cast, sorted, reshaped, joined, sliced and masked. Ops that
  could repeat or lengthen their strings, such as `add` and `take`, need a fixed width like `U32`.
- A 0-d array has no axis 0, `take` does not accept bools as indices, and `-1` is the only negative
  length that `reshape` accepts.
"""

WIRE = """\
## Attributes on the wire

A node's attributes are a msgpack map from name to value, or no bytes at all. An attribute with a
default may be left out. A tuple is an array, a complex number is `[real, imag]`, and a dtype is
written as in an item (see [the protocol](protocol.md)).

`clip` has the flags `has_min` and `has_max`, and the bounds that are present follow `x` as inputs.
The `key` of `getitem` is an array of these parts:

| Part | Written as |
|---|---|
| An int, a field's name, `None` | an int, a str, nil |
| A slice | `[start, stop, step]`, each an int or nil |
| `...` | `{"part": "ellipsis"}` |
| An index array or a mask | `{"part": "input"}`, which stands for the next input after `x` |
"""


def render_family(title: str, ops: list[Op]) -> str:
    names_by_arguments: dict[str, list[str]] = defaultdict(list)
    for op in ops:
        arguments = op.signature.removeprefix(op.name)
        names_by_arguments[arguments].append(f"`{op.name}`" + "†" * op.several)
    rows = [
        f"| {', '.join(sorted(names))} | `{arguments}` |"
        for arguments, names in names_by_arguments.items()
    ]
    return "\n".join([f"### {title}", "", "| Ops | Arguments |", "|---|---|", *rows, ""])


def render() -> str:
    families = [render_family(title, family(module)) for module, title in FAMILY_TITLES.items()]
    return "\n".join([INTRODUCTION, "## Reference\n", *families, NOTES, WIRE])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
