"""A pure computation as plain data. Every value has a number, and is made exactly once."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops.op import Operand

MAX_GRAPH_NODES = 100_000

Constant: TypeAlias = np.ndarray[Any, Any] | bool | int | float | complex
"""A Python number is weak: it takes the dtype of the array that it meets."""

Types: TypeAlias = dict[int, Operand | None]
"""By value. None where the shape depends on the data."""


class Node(NamedTuple):
    op: str
    inputs: tuple[int, ...]
    attrs: bytes
    outputs: tuple[int, ...]

    into: int | None = None
    """An input whose buffer the result may take. Only an optimizer sets this."""


class Graph(NamedTuple):
    feeds: Mapping[int, ArrayType]
    """In the order of the arguments."""
    constants: Mapping[int, Constant]
    nodes: tuple[Node, ...]
    """Each comes after those whose outputs it reads."""
    fetches: tuple[int, ...]


def operand_of(value: Any) -> Operand:
    if isinstance(value, np.ndarray | np.generic):
        return ArrayType(value.dtype, value.shape)
    kind: Operand = type(value)
    return kind
