"""Every op, by name. A family is imported when first needed, so that a client starts quickly."""

import functools
import importlib

from execsvc.checks import nearest_word
from execsvc.errors import InvalidArgumentError
from execsvc.ops.op import Op

# A name is looked for in this order, so the commonest come first.
FAMILY_TITLES = {
    "elementwise": "Elementwise",
    "creation": "Creation and casting",
    "reductions": "Reductions",
    "manipulation": "Shape",
    "indexing": "Indexing",
    "linalg": "Linear algebra",
    "updates": "Updates",
    "patterns": "Grids, repeats and differences",
    "sorting": "Sorting, searching and sets",
    "networks": "Networks",
    "convolution": "Convolution",
    "pooling": "Pooling",
    "images": "Images",
    "random": "Random numbers",
    "decompositions": "Decompositions",
    "fft": "Fourier transforms",
    "conforming": "Shapes that depend on the data",
}

_FOUND: dict[str, Op] = {}
_HOMES: dict[str, str] = {}

# Names from NumPy and torch, where the closest spelling would be the wrong advice.
STANDARD_NAMES = {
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


@functools.cache
def family(module: str) -> list[Op]:
    ops: list[Op] = importlib.import_module(f"execsvc.ops.{module}").OPS
    _HOMES.update({op.name: module for op in ops})
    _FOUND.update({op.name: op for op in ops})
    return ops


def all_ops() -> dict[str, Op]:
    for module in FAMILY_TITLES:
        family(module)
    return _FOUND


def find_op(name: str) -> Op:
    try:
        return _FOUND[name]
    except (KeyError, TypeError):
        pass
    return _search(name)


def family_of(name: str) -> str | None:
    """Import families until one has the op. A plugin's op has none."""
    for module in FAMILY_TITLES:
        if name in _FOUND:
            break
        family(module)
    return _HOMES.get(name)


def is_builtin(name: str) -> bool:
    return family_of(name) is not None


def search_op(name: str) -> Op | None:
    if is_builtin(name):
        return _FOUND[name]
    from execsvc.plugins.ops import find_plugin_op

    return find_plugin_op(name)


def _search(name: object) -> Op:
    if not isinstance(name, str):
        hint = "; to run your own function, wrap it in svc.function" if callable(name) else ""
        kind = type(name).__name__
        raise InvalidArgumentError(f"an op is named by a str, not by a {kind}{hint}")
    if (op := search_op(name)) is not None:
        return op
    name = name[:80]
    nearest = STANDARD_NAMES.get(name) or nearest_word(name, _FOUND, likeness=0)
    raise InvalidArgumentError(f"there is no op {name!r}; the nearest is {nearest!r}")
