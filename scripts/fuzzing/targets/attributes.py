"""Every op's packed attributes, and its rule for shapes and dtypes."""

from random import Random
from typing import Any

import msgpack
import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops.attributes import REQUIRED, Attribute
from execsvc.ops.op import Op
from execsvc.ops.plan import plan
from execsvc.ops.table import all_ops, find_op
from scripts.fuzzing.mutation import mutate_packed, pick
from scripts.fuzzing.samples import DTYPES
from scripts.fuzzing.target import Target

_CANDIDATES: tuple[Any, ...] = (
    *(None, True, False, 0, 1, -1, 2, 0.5, 1j, (0,), (1, 0), (2, 3), (-1,), (0, 1)),
    *("float32", "int64", "bool", "left", "right", "xy", "ij"),
    *((slice(None, None, -1), 0), (..., None), (slice(1, 9, 2),)),
)
_SHAPES = ((2, 3), (2, 3), (3, 3), (3,), (), (0, 3), (2**30, 1, 3))
_DTYPES = ("f4", "f4", "f4", "i8", "i8", "?", "u1", "c8", "U2", "M8[s]")
_OPERANDS = [ArrayType(np.dtype(dtype), shape) for dtype in _DTYPES for shape in _SHAPES]


def _wire_values(op: Op, attribute: Attribute) -> list[Any]:
    """Return those of the candidates that the attribute takes, as they travel."""
    values = []
    for candidate in _CANDIDATES:
        try:
            values.append(attribute.convert(op.name, attribute.kind.to_wire, candidate))
        except ValueError:
            continue
    return values


_VALUES = {
    name: {key: _wire_values(op, attribute) for key, attribute in op.attributes.items()}
    for name, op in all_ops().items()
}
_NAMES = [name for name, op in all_ops().items() for _ in range(1 + 6 * len(op.attributes))]


class Attributes(Target):
    def generate(self, random: Random) -> tuple[str, tuple[Any, ...], bytes]:
        op, first = find_op(pick(random, _NAMES)), pick(random, _OPERANDS)
        chosen = {
            key: pick(random, values or _CANDIDATES[:8])
            for key, values in _VALUES[op.name].items()
            if op.attributes[key].default is REQUIRED or random.random() < 0.6
        }
        operands = tuple(
            pick(random, (first, first, first, pick(random, _OPERANDS), int, float))
            for _ in range(len(op.inputs) + (random.random() < 0.05))
        )
        packed = msgpack.packb(chosen)
        if random.random() < 0.8:
            packed = mutate_packed(random, packed, DTYPES)
        return op.name, operands, packed

    def run(self, case: tuple[str, tuple[Any, ...], bytes]) -> None:
        name, operands, packed = case
        plan(name, operands, packed)
