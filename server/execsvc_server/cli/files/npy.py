"""NumPy's .npy format, without pickle."""

import io
import warnings
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from execsvc_server.checkpoints.npy import dtype_after_saving
from execsvc_server.cli.notation import DoesNotFit

MAGIC = npy_format.MAGIC_PREFIX
# NumPy's own limit would refuse the widest structured dtypes that an item may have.
_MAX_HEADER_BYTES = 2**22


def encode_npy(item: Any) -> bytes:
    if not isinstance(item, np.ndarray):
        raise DoesNotFit(f".npy holds one array, and the item's type is {type(item).__name__}")
    if dtype_after_saving(item.dtype) is None:
        raise DoesNotFit(f".npy has no name for the dtype {item.dtype}")
    file = io.BytesIO()
    write_array(file, item)
    return file.getvalue()


def decode_npy(data: bytes) -> list[Any]:
    """Several `np.save` calls on one file make several items."""
    file = io.BytesIO(data)
    arrays = []
    while file.tell() < len(data):
        arrays.append(read_array(file))
    return arrays


def write_array(file: IO[bytes], array: NDArray[Any]) -> None:
    with warnings.catch_warnings(action="ignore"):  # They concern readers with a very old NumPy.
        npy_format.write_array(file, array, allow_pickle=False)


def read_array(file: IO[bytes]) -> NDArray[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return npy_format.read_array(
                file, allow_pickle=False, max_header_size=_MAX_HEADER_BYTES
            )
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise ValueError(
            "it holds pickled Python objects, which are never loaded; "
            "save numbers or fixed-width strings instead"
        ) from None
