"""`stream.xp`: the op table as an Array API namespace."""

import functools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.dtypes import as_dtype
from execsvc.ops.attributes import SHAPE, Attribute
from execsvc.ops.shapes import broadcast
from execsvc.ops.table import STANDARD_NAMES, all_ops, family, family_of, find_op, search_op
from execsvc.version import VERSION
from execsvc_client.arrays import dtypes
from execsvc_client.arrays.conversion import to_handle
from execsvc_client.arrays.functions import method_for
from execsvc_client.core.streams.handles import BaseHandle

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

_IN_MAIN_AND_LINALG = frozenset(["matmul", "matrix_transpose", "tensordot", "vecdot"])
_NOT_IN_MAIN = ("linalg", "decompositions", "fft", "conforming")
_SHAPES = Attribute("shapes", SHAPE)


def _names_in(*families: str) -> frozenset[str]:
    return frozenset(op.name for module in families for op in family(module))


@functools.cache
def _linalg_names() -> frozenset[str]:
    return _names_in("linalg", "decompositions") | _IN_MAIN_AND_LINALG | {"vector_norm"}


@functools.cache
def _fft_names() -> frozenset[str]:
    return _names_in("fft")


class _OpFunctions:
    """An op becomes a method of the class when it is first asked for, so an instance is cheap."""

    def __init__(self, stream: "BaseStream[Any]") -> None:
        self._stream = stream

    def _op_names(self) -> Iterable[str]:
        raise NotImplementedError

    def _has_op(self, name: str) -> bool:
        return name in self._op_names()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not self._has_op(name):
            hint = f"; use {STANDARD_NAMES[name]}" if name in STANDARD_NAMES else ""
            raise AttributeError(f"{self.__name__} has no attribute {name!r}{hint}")
        setattr(type(self), name, method_for(find_op(name)))
        return getattr(self, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._op_names()})

    def __repr__(self) -> str:
        return f"<Array API namespace {self.__name__}>"

    # Libraries refuse arrays whose namespaces differ, and one client's handles mix freely.
    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and other._stream._link is self._stream._link

    def __hash__(self) -> int:
        return hash(self._stream._link)

    # An estimator may keep its namespace, and be copied.
    def __deepcopy__(self, memo: object) -> Any:
        return self


class Linalg(_OpFunctions):
    """The standard's linear algebra extension."""

    __name__ = "execsvc.xp.linalg"

    def _op_names(self) -> Iterable[str]:
        return _linalg_names()


class Fft(_OpFunctions):
    """The standard's Fourier transform extension."""

    __name__ = "execsvc.xp.fft"

    def _op_names(self) -> Iterable[str]:
        return _fft_names()


class Namespace(_OpFunctions):
    """The Python Array API standard, and the network ops. Its functions make nodes on a stream."""

    __name__ = "execsvc.xp"
    __version__ = VERSION
    __array_api_version__ = API_VERSIONS[-1]

    e, inf, nan, pi = math.e, math.inf, math.nan, math.pi
    newaxis = None
    float16 = np.dtype("float16")

    can_cast = staticmethod(dtypes.can_cast)
    finfo = staticmethod(dtypes.finfo)
    iinfo = staticmethod(dtypes.iinfo)
    isdtype = staticmethod(dtypes.isdtype)
    result_type = staticmethod(dtypes.result_type)

    @property
    def bfloat16(self) -> np.dtype[Any]:
        return as_dtype("bfloat16")

    @functools.cached_property
    def linalg(self) -> Linalg:
        return Linalg(self._stream)

    @functools.cached_property
    def fft(self) -> Fft:
        return Fft(self._stream)

    def __array_namespace_info__(self) -> dtypes.Info:
        return dtypes.Info(self._stream)

    def asarray(
        self, obj: Any, /, *, dtype: Any = None, device: Any = None, copy: bool | None = None
    ) -> Any:
        """A handle of an array, a number, or a nested list of numbers or of handles."""
        dtype = None if dtype is None else as_dtype(dtype)
        if device is None:
            return to_handle(self._stream, obj, dtype, copy)
        if copy is False and isinstance(obj, BaseHandle) and obj.device != device:
            raise InvalidArgumentError("copy=False cannot be kept: the array is on another device")
        return to_handle(self._stream, obj, dtype, copy).to_device(device)

    def from_dlpack(self, x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
        """A handle of another library's array, which is copied into the daemon."""
        if not hasattr(x, "__dlpack__"):
            raise AttributeError(f"a {type(x).__name__} has no __dlpack__; use asarray")
        if copy is False and not isinstance(x, BaseHandle):
            raise BufferError("an array cannot enter the daemon without a copy")
        return self.asarray(x, device=device, copy=copy)

    def astype(self, x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
        """Cast to a dtype. With `copy=False`, a handle that has it already is returned itself."""
        if copy is False and isinstance(x, BaseHandle) and x.dtype == as_dtype(dtype):
            return x if device is None else x.to_device(device)
        return self._stream.run("astype", x, dtype, copy=copy, device=device)

    @staticmethod
    def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
        """The shape that arrays of these shapes broadcast to."""
        checked = [_SHAPES.convert("broadcast_shapes", SHAPE.to_wire, each) for each in shapes]
        try:
            return broadcast(checked)
        except ValueError as error:
            raise InvalidArgumentError(f"broadcast_shapes: {error}") from None

    def _op_names(self) -> Iterable[str]:
        return filter(self._has_op, list(all_ops()))

    def _has_op(self, name: str) -> bool:
        if name == "vector_norm" or family_of(name) in _NOT_IN_MAIN:
            return name in _IN_MAIN_AND_LINALG
        return search_op(name) is not None

    def _check_version(self, version: object) -> None:
        if version not in API_VERSIONS:
            raise InvalidArgumentError(
                f"api_version must be one of {', '.join(API_VERSIONS)}, not {version!r:.40}"
            )


for _name, _dtype in dtypes.STANDARD_DTYPES.items():
    setattr(Namespace, _name, _dtype)
