"""Write docs/reference/ops.md from the op table. Run it after adding or changing an op."""

from collections import defaultdict
from pathlib import Path

from execsvc.autodiff.derivative import NOT_DIFFERENTIABLE, Unimplemented
from execsvc.ops.attributes import MAX_DIMENSIONS
from execsvc.ops.op import MAX_ATTRIBUTE_BYTES, MAX_INPUTS, MAX_OUTPUTS, Op
from execsvc.ops.stalls import GIL_THRESHOLD, MAX_SORTED_FIELDS
from execsvc.ops.table import FAMILY_TITLES, family

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/ops.md"

INTRODUCTION = """\
# Ops

<!-- Written by scripts/generate_op_reference.py. Edit that script, not this page. -->

`s.run(name, ...)` and [`s.xp`](../guides/streams.md#arrays) take the names and arguments
of the Python Array API
standard, and compute what NumPy 2 computes. Dtypes promote as in NumPy, so a Python scalar takes
the precision of the array beside it. bfloat16 works wherever ml_dtypes makes it work in NumPy.

An argument that holds data, such as `x`, `condition`, `indices`, `value` or a bound of `clip`, is
an input: a handle, an array or a Python scalar. Every other argument is an attribute: a plain
value, fixed at the call. `arrays` is one list, or separate arguments. Ops marked † return a tuple.

| Derivative | Meaning for [gradients](../guides/training.md#gradients) |
|---|---|
| yes | There are rules for tapes and for `jvp`. |
| none | No gradient flows: the result is constant, or constant between jumps. |
| unimplemented | A gradient that needs this op raises `UnimplementedError`. |
"""

NOTES = f"""\
A key of `getitem`, `setitem` or `add_at` holds ints, slices, `None`, `...`, integer arrays and
boolean masks, or is the name of a field.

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
| `full`, `ones` and their `_like` forms, for text | One string, copied |

The results are NumPy's, except that `matmul` may round differently.

A sort of records cannot be sliced, so it is refused above the limit in the table of errors. Each
value in a nested record or a subarray counts as a field. To sort more, `argsort` one field and
`take` the records; for several keys, repeat that from the last key to the first.

One element is never split, however wide. An op that only moves fixed-width text, such as `reshape`,
`getitem`, `setitem` or `tile`, can also hold the GIL, for as long as the copy takes.

## Differences from NumPy

- A result is always an array: 0-d where NumPy gives a scalar.
- `empty` and `empty_like` give zeros, so that they never show what the memory held before.
- `copy=` has no effect on an op, since tensors are immutable. `device=` places the result.
- `clip` keeps the dtype of `x`, as the standard asks, unless a bound is of a higher kind: a float
  for integers, say.
- `expm1` follows the standard for complex numbers that are not finite.
- `unique_values` is sorted.
- `tile`, `roll` and `repeat` refuse records.
- A NumPy scalar as an attribute, such as `fill_value`, counts as the equal Python scalar.
- A cast from complex to real is refused; take `real` first. Records are cast only to records.
- `where` refuses a Python int that does not fit the result's dtype, which NumPy would wrap.
- Reductions, `clip`, `diff`, `searchsorted` and `isin` take only numbers and times. `round`,
  `real`, `imag`, `matmul`, `tril`, `triu`, `vector_norm`, `arange`, `linspace` and `eye` take only
  numbers.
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

An input that may be left out has a flag, such as `has_min` of `clip`, and those that are present
follow the other inputs. `repeat` has either the attribute `count`, or a second input and `total`.
The inputs of `setitem` and `add_at` begin with `x` and `value`. A `key` is an array of these parts:

| Part | Written as |
|---|---|
| An int, a field's name, `None` | an int, a str, nil |
| A slice | `[start, stop, step]`, each an int or nil |
| `...` | `{"part": "ellipsis"}` |
| An index array or a mask | `{"part": "input"}`, which stands for the next remaining input |
"""


def derivative_of(op: Op) -> str:
    if op.derivative is NOT_DIFFERENTIABLE:
        return "none"
    return "unimplemented" if isinstance(op.derivative, Unimplemented) else "yes"


def render_family(title: str, ops: list[Op]) -> str:
    names_by_cells: dict[str, list[str]] = defaultdict(list)
    for op in ops:
        arguments = op.signature.removeprefix(op.name)
        doc = op.doc.replace("|", "\\|")
        cells = f"`{arguments}` | {derivative_of(op)} | {doc}"
        names_by_cells[cells].append(f"`{op.name}`" + "†" * op.several)
    rows = [f"| {', '.join(sorted(names))} | {cells} |" for cells, names in names_by_cells.items()]
    header = ["| Ops | Arguments | Derivative | Notes |", "|---|---|---|---|"]
    return "\n".join([f"### {title}", "", *header, *rows, ""])


def render() -> str:
    families = [render_family(title, family(module)) for module, title in FAMILY_TITLES.items()]
    return "\n".join([INTRODUCTION, "## Reference\n", *families, NOTES, WIRE])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
