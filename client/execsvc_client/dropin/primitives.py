"""The C library's locks and semaphores, placed in memory that several processes map.

multiprocessing's own stay locked when their holder is killed, and need files that can be leaked.
"""

import ctypes
import errno
import functools
import mmap
import os
import time

from execsvc.errors import InternalError
from execsvc.linux import has_memory_files

# Calls that cannot block keep the GIL, which is quicker than handing it to another thread.
_QUICK, _BLOCKING = ctypes.PyDLL(None), ctypes.CDLL(None)
_PROCESS_SHARED = _ROBUST = _RECURSIVE = 1
# Signals do not end a wait for a mutex, so Ctrl-C takes this long.
_MUTEX_WAIT_SECONDS = 0.1


def are_available() -> bool:
    """macOS has no lock that passes on when its holder dies, and no unnamed semaphore."""
    return hasattr(_QUICK, "pthread_mutexattr_setrobust") and has_memory_files()


class _Timespec(ctypes.Structure):
    _fields_ = (("seconds", ctypes.c_long), ("nanoseconds", ctypes.c_long))


def _from_now(seconds: float) -> object:
    return ctypes.byref(_Timespec(*divmod(time.time_ns() + int(seconds * 1e9), 10**9)))


class Mutex:
    """Passes on when its holder dies, and lets the holder's signal handlers in.

    Acquire it inside the `try` whose `finally` releases it. Releasing is harmless if it is not
    held, and runs no Python code in which Ctrl-C could strike.
    """

    def __init__(self, memory: mmap.mmap, offset: int) -> None:
        self._mutex = ctypes.byref(ctypes.c_char.from_buffer(memory, offset))
        self.release = functools.partial(_QUICK.pthread_mutex_unlock, self._mutex)

    def initialize(self) -> None:
        attributes = (ctypes.c_long * 8)()
        _QUICK.pthread_mutexattr_init(attributes)
        _QUICK.pthread_mutexattr_setpshared(attributes, _PROCESS_SHARED)
        _QUICK.pthread_mutexattr_setrobust(attributes, _ROBUST)
        _QUICK.pthread_mutexattr_settype(attributes, _RECURSIVE)
        _check(_QUICK.pthread_mutex_init(self._mutex, attributes))

    def acquire(self) -> bool:
        """Returns False if it is still held after a short wait."""
        if not (status := _QUICK.pthread_mutex_trylock(self._mutex)):
            return True
        if status == errno.EBUSY:
            status = _BLOCKING.pthread_mutex_timedlock(self._mutex, _from_now(_MUTEX_WAIT_SECONDS))
        if status == errno.EOWNERDEAD:
            status = _QUICK.pthread_mutex_consistent(self._mutex)
        if status == errno.ETIMEDOUT:
            return False
        _check(status)
        return True


class Bell:
    """A semaphore that only wakes sleepers, so a ring that a dying process swallows costs a delay.

    Whoever makes a thing rings, and whoever is about to take one hushes, without waiting.
    """

    def __init__(self, memory: mmap.mmap, offset: int) -> None:
        self._semaphore = ctypes.byref(ctypes.c_char.from_buffer(memory, offset))
        self.ring = functools.partial(_QUICK.sem_post, self._semaphore)
        self.hush = functools.partial(_QUICK.sem_trywait, self._semaphore)

    def initialize(self, rings: int) -> None:
        _QUICK.sem_init(self._semaphore, _PROCESS_SHARED, rings)

    def wait(self, seconds: float) -> bool:
        """Returns whether it rang. A signal ends the wait early."""
        return not _BLOCKING.sem_timedwait(self._semaphore, _from_now(max(0.0, seconds)))


def _check(status: int) -> None:
    if status:
        raise InternalError(f"a ProcessQueue's lock failed: {os.strerror(status)}")
