"""What tapes and forward passes need to know of a value, and how they take nests of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from execsvc.autodiff.call import Call
from execsvc.devices import CPU
from execsvc.errors import InvalidArgumentError, ResourceExhaustedError
from execsvc.items.arraytype import ArrayType
from execsvc.items.grammar import MAX_DEPTH
from execsvc.items.spec import Spec
from execsvc.ops.op import Op
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.inputs import to_array

NUMBERS = (bool, int, float, complex)


class ValueType:
    """It keeps the value itself only if its shape depends on the data."""

    __slots__ = ("device", "exact", "known", "value")

    def __init__(self, value: Any) -> None:
        if isinstance(value, BaseHandle):
            self.known, self.device = value._remote.known, value._remote.device
        else:
            array = np.asarray(value)
            self.known, self.device = ArrayType(array.dtype, array.shape), CPU
        self.exact = type(self.known) is ArrayType
        self.value: Any = None if self.exact else value._snapshot()

    @property
    def may_be_complex(self) -> bool:
        return not isinstance(self.known, ArrayType | Spec) or self.known.dtype.kind == "c"

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = (self.known if self.exact else self.value).dtype
        return dtype

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = (self.known if self.exact else self.value).shape
        return shape

    @property
    def ndim(self) -> int:
        return len(self.shape) if self.exact else int(self.value.ndim)

    @property
    def size(self) -> int:
        return ArrayType(self.dtype, self.shape).size


def is_trainable(dtype: np.dtype[Any]) -> bool:
    # The floats of ml_dtypes have kind "V".
    return dtype.kind in "fc" or (dtype.kind == "V" and "float" in dtype.name)


def may_be_trainable(handle: BaseHandle) -> bool:
    """Never waits, and so says yes where the dtype is not known yet."""
    known = handle._remote.known
    return is_trainable(known.dtype) if isinstance(known, ArrayType | Spec) else True


def call_of(op: Op, inputs: Sequence[Any], attrs: bytes, outputs: Sequence[BaseHandle]) -> Call:
    own = [_own(each) for each in inputs]
    made = [each._snapshot() for each in outputs]
    return Call(op, attrs, own, made, list(map(ValueType, own)), list(map(ValueType, made)))


def _own(given: Any) -> Any:
    if isinstance(given, BaseHandle):
        return given._snapshot()
    return given if type(given) in NUMBERS else to_array(given)


def map_leaves(function: Callable[[Any], Any], nest: Any, depth: int = 0) -> Any:
    if not isinstance(nest, tuple | list | Mapping):
        return function(nest)
    if depth >= MAX_DEPTH:
        raise ResourceExhaustedError(f"the values are nested more than {MAX_DEPTH} deep")
    if isinstance(nest, Mapping):
        return {key: map_leaves(function, part, depth + 1) for key, part in nest.items()}
    parts = [map_leaves(function, part, depth + 1) for part in nest]
    return nest._make(parts) if hasattr(nest, "_make") else type(nest)(parts)


def leaves_of(nest: Any) -> list[Any]:
    leaves: list[Any] = []
    map_leaves(leaves.append, nest)
    return leaves


def with_leaves(nest: Any, leaves: Sequence[Any]) -> Any:
    remaining = iter(leaves)
    return map_leaves(lambda _: next(remaining), nest)


def leaves_along(nest: Any, given: Any, what: str) -> list[Any]:
    """Return the part of `given` for each leaf of `nest`. None stands for a whole branch."""
    if not isinstance(nest, tuple | list | Mapping):
        return [given]
    if given is None:
        return [None] * len(leaves_of(nest))
    if isinstance(nest, Mapping):
        if not isinstance(given, Mapping) or set(given) != set(nest):
            raise InvalidArgumentError(
                f"{what}: expected a dict of {list(nest)}, not {given!r:.80}"
            )
        pairs = [(part, given[key]) for key, part in nest.items()]
    elif isinstance(given, tuple | list) and len(given) == len(nest):
        pairs = list(zip(nest, given, strict=True))
    else:
        raise InvalidArgumentError(
            f"{what}: expected a tuple or list of {len(nest)}, not {given!r:.80}"
        )
    return [leaf for part, other in pairs for leaf in leaves_along(part, other, what)]
