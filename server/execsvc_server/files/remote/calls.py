"""Calls into a remote file system, each of which ends in time and fails with a clear error."""

import errno
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from execsvc.errors import Error, PermissionDeniedError, UnavailableError
from execsvc_server.files.failures import cannot_promise

T = TypeVar("T")

_SLOWEST_BYTES_PER_SECOND = 2**20
_ABOUT_THE_FILE = (
    FileNotFoundError,
    FileExistsError,
    PermissionError,
    IsADirectoryError,
    NotADirectoryError,
)


class Caller:
    """fsspec has no common timeout, so each call gets a thread that can be left behind."""

    def __init__(self, root: str, timeout: float, at_once: int) -> None:
        self._root = root
        self._timeout = timeout
        self._places = threading.Semaphore(at_once)

    def __call__(self, work: Callable[[], T], size: int = 0, changes: bool = False) -> T:
        """`size` is how many bytes it moves, for which it gets more time."""
        allowed = self._timeout + size / _SLOWEST_BYTES_PER_SECOND
        deadline = time.monotonic() + allowed
        if not self._places.acquire(timeout=allowed):
            raise self._too_slow(allowed, changes=False)
        outcome: Future[T] = Future()
        try:
            threading.Thread(target=self._run, args=(work, outcome), daemon=True).start()
        except RuntimeError:
            self._places.release()
            raise
        if not wait([outcome], deadline - time.monotonic()).done:
            raise self._too_slow(allowed, changes)
        if (failure := outcome.exception()) is not None:
            raise self._translated(failure, changes) from None
        return outcome.result()

    def _run(self, work: Callable[[], T], outcome: Future[T]) -> None:
        try:
            outcome.set_result(work())
        except BaseException as failure:
            outcome.set_exception(failure)
        finally:
            self._places.release()

    def _too_slow(self, seconds: float, changes: bool) -> Error:
        return self._unavailable(f"no answer in {seconds:.3g} s (its option call_timeout)", changes)

    def _translated(self, failure: BaseException, changes: bool) -> BaseException:
        """Only a failure's type is told, since its text may hold a URL with a key."""
        if isinstance(failure, FileNotFoundError) and _is_an_outage(failure.__cause__):
            return self._unavailable(type(failure.__cause__).__name__, changes)
        if isinstance(failure, (Error, *_ABOUT_THE_FILE)):
            return failure
        if isinstance(failure, OSError) and failure.errno in (errno.ENOSPC, errno.ENOTEMPTY):
            return failure
        if isinstance(failure, NotImplementedError):
            return cannot_promise(self._root, "do this")
        if "Credential" in type(failure).__name__:
            return PermissionDeniedError(
                f"the daemon has no usable credentials for the root {self._root!r}"
            )
        return self._unavailable(type(failure.__cause__ or failure).__name__, changes)

    def _unavailable(self, cause: str, changes: bool) -> Error:
        doubt = "; the change may have been made all the same" if changes else ""
        return UnavailableError(
            f"the file system of the root {self._root!r} failed: {cause}{doubt}",
            outcome_unknown=changes,
        )


def _is_an_outage(cause: BaseException | None) -> bool:
    """fsspec's HTTP file system reports every failure as a missing file."""
    if isinstance(cause, OSError):
        return not isinstance(cause, FileNotFoundError)
    return getattr(cause, "status", 0) >= 500
