"""Every op, by name."""

from execsvc.errors import InvalidArgumentError
from execsvc.ops import creation, elementwise, indexing, linalg, manipulation, reductions, sorting
from execsvc.ops.op import Op

FAMILIES: dict[str, list[Op]] = {
    "Creation and casting": creation.OPS,
    "Elementwise": elementwise.OPS,
    "Reductions": reductions.OPS,
    "Linear algebra": linalg.OPS,
    "Shape": manipulation.OPS,
    "Indexing": indexing.OPS,
    "Sorting and sets": sorting.OPS,
}

OPS: dict[str, Op] = {op.name: op for family in FAMILIES.values() for op in family}

# Names from NumPy and torch, where the closest spelling would be the wrong advice.
_STANDARD_NAMES = {
    "cast": "astype",
    "cat": "concat",
    "concatenate": "concat",
    "cumsum": "cumulative_sum",
    "cumprod": "cumulative_prod",
    "dot": "matmul",
    "mul": "multiply",
    "norm": "vector_norm",
    "sub": "subtract",
    "transpose": "permute_dims",
}


def find_op(name: str) -> Op:
    try:
        return OPS[name]
    except (KeyError, TypeError):
        raise _unknown_op(name) from None


def _unknown_op(name: object) -> InvalidArgumentError:
    import difflib

    if not isinstance(name, str):
        return InvalidArgumentError(f"an op is named by a str, not by a {type(name).__name__}")
    name = name[:80]
    nearest = _STANDARD_NAMES.get(name) or difflib.get_close_matches(name.lower(), OPS, 1, 0)[0]
    return InvalidArgumentError(f"there is no op {name!r}; the nearest is {nearest!r}")
