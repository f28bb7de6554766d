"""From whatever a caller has, to a handle."""

from typing import TYPE_CHECKING, Any

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arrays import as_array
from execsvc.items.dtypes import DType
from execsvc.ops.attributes import MAX_DIMENSIONS
from execsvc.ops.promotion import require_cast
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.inputs import to_array

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream


def to_handle(stream: "BaseStream[Any]", given: Any, dtype: DType | None, copy: bool | None) -> Any:
    if isinstance(given, BaseHandle) and (dtype is None or dtype == given.dtype):
        return given.__copy__() if copy else given
    if copy is False:
        raise InvalidArgumentError("copy=False cannot be kept: this takes a cast, or a transfer")
    if isinstance(given, BaseHandle):
        return stream.run("astype", given, dtype)
    if _holds_handles(given):
        return stream.run("stack", [to_handle(stream, part, dtype, None) for part in given])
    return stream.tensor(_local_array(given, dtype))


def _holds_handles(given: Any, depth: int = 0) -> bool:
    if not isinstance(given, list | tuple) or depth > MAX_DIMENSIONS:
        return isinstance(given, BaseHandle)
    # By kind first, which is many times faster on a long list of numbers.
    nested = any(issubclass(kind, list | tuple | BaseHandle) for kind in set(map(type, given)))
    return nested and any(_holds_handles(part, depth + 1) for part in given)


def _local_array(given: Any, dtype: DType | None) -> np.ndarray[Any, Any]:
    array = as_array(given)
    if array is None and dtype is None and isinstance(given, list | tuple):
        return to_array(given)
    try:
        if array is None:
            # Straight to the dtype: by way of its default one, a large int could be rounded.
            return to_array(np.asarray(given, dtype))
        if dtype is not None and dtype != array.dtype:
            require_cast(array.dtype, dtype)
        return np.asarray(array, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(f"cannot make an array of this value: {error}") from None
