"""File calls that may stop short, or that differ between Linux and macOS."""

import ctypes
import errno
import fcntl
import os
from collections.abc import Callable
from ctypes import c_int, c_int64, c_uint

_PUNCH_HOLE_AND_KEEP_SIZE = 0x02 | 0x01
_START_WRITING = 0x02
_ZEROS_BYTES = 2**16
_NOT_SUPPORTED = (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY)

UNREADABLE = (errno.EIO, errno.EBADMSG, errno.EISDIR, getattr(errno, "EUCLEAN", errno.EIO))
"""What reading a damaged file gives."""


def _from_c_library(names: tuple[str, ...], *types: type) -> Callable[..., int] | None:
    library = ctypes.CDLL(None)
    for name in names:
        if (function := getattr(library, name, None)) is not None:
            function.argtypes = types
            return function  # type: ignore[no-any-return]
    return None


_fallocate = _from_c_library(("fallocate64", "fallocate"), c_int, c_int, c_int64, c_int64)
_sync_file_range = _from_c_library(("sync_file_range",), c_int, c_int64, c_int64, c_uint)


def read_at(descriptor: int, buffer: memoryview, offset: int) -> int:
    """Fill the buffer, unless the file ends first. Returns how many bytes were read."""
    done = 0
    while done < len(buffer):
        if not (count := os.preadv(descriptor, [buffer[done:]], offset + done)):
            break
        done += count
    return done


def write_at(descriptor: int, data: memoryview, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], offset + done)


def sync(descriptor: int) -> None:
    """On macOS, fsync leaves the data in the drive's cache, which a power cut loses."""
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:
            if error.errno not in _NOT_SUPPORTED:
                raise
    os.fsync(descriptor)


def sync_data(descriptor: int) -> None:
    getattr(os, "fdatasync", sync)(descriptor)


def start_writing(descriptor: int, offset: int, length: int) -> None:
    """Only a hint, which lets the disk begin before the sync."""
    if _sync_file_range is not None:
        _sync_file_range(descriptor, offset, length, _START_WRITING)


def punch_hole(descriptor: int, offset: int, length: int) -> None:
    """Where this cannot be done, the space comes back when the whole file goes."""
    if _fallocate is not None:
        _fallocate(descriptor, _PUNCH_HOLE_AND_KEEP_SIZE, offset, length)


def allocate(descriptor: int, offset: int, length: int) -> None:
    """Make sure that the file has room up to `offset + length`, and change none of its bytes."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(descriptor, offset, length)
        return
    end, offset = offset + length, max(offset, os.fstat(descriptor).st_size)
    while offset < end:
        offset += os.pwrite(descriptor, bytes(min(_ZEROS_BYTES, end - offset)), offset)
