"""Turns a file system's errors into execsvc's, with no word of where a root lies."""

import contextlib
import errno
import os
from collections.abc import Iterator

from execsvc import errors

_BY_NUMBER: dict[int, type[errors.Error]] = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.EIO: errors.DataLossError,
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), errors.PermissionDeniedError),
    **dict.fromkeys((errno.EINVAL, errno.ENAMETOOLONG, errno.EILSEQ), errors.InvalidArgumentError),
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.ENOMEM),
        errors.ResourceExhaustedError,
    ),
}
# Libraries raise these with no number.
_NUMBERS = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
}


@contextlib.contextmanager
def translated(what: str) -> Iterator[None]:
    """`what` is such as "reading 'data/a.bin'". The system's own text may hold a real path."""
    try:
        yield
    except errors.Error:
        raise
    except OSError as error:
        number = error.errno or _NUMBERS.get(type(error))
        if number is None:
            raise errors.FailedPreconditionError(f"{what} failed: {type(error).__name__}") from None
        kind = _BY_NUMBER.get(number, errors.FailedPreconditionError)
        raise kind(f"{what} failed: {os.strerror(number).lower()}") from None


def cannot_promise(root: str, promise: str, advice: str = "") -> errors.UnimplementedError:
    """`promise` is such as "append to a file"."""
    return errors.UnimplementedError(
        f"the file system of the root {root!r} cannot {promise}" + (advice and f"; {advice}")
    )
