"""Hides from execsvc's own code what Linux has and macOS lacks.

With this folder on PYTHONPATH, it applies in every Python process: the tests, their daemons and
those daemons' workers. Other code still sees it all, since Trio, for one, has a back end for each.
"""

import ctypes
import errno
import fcntl
import mmap
import os
import re
import select
import signal
import socket
import sys
import types

HIDDEN = {
    errno: r"EUCLEAN",
    fcntl: r"F_([GS]ETSIG|ADD_SEALS|GET_SEALS|SEAL_\w+|[GS]ETPIPE_SZ|OFD_\w+)",
    mmap: r"MADV_(?!NORMAL|RANDOM|SEQUENTIAL|WILLNEED|DONTNEED|FREE)\w+|MAP_(POPULATE|STACK)",
    os: r"memfd_create|MFD_\w+|pidfd_open|P_PIDFD|eventfd\w*|timerfd\w+|fdatasync|posix_f\w+|pipe2"
    r"|sched_[gs]etaffinity|waitid|mknod|splice|copy_file_range|O_(TMPFILE|PATH|DIRECT|NOATIME)",
    select: r"epoll|EPOLL\w+|POLLRDHUP",
    signal: r"pidfd_send_signal|sigtimedwait|sigwaitinfo",
    socket: r"SO_(PEERCRED|PASSCRED)|MSG_(NOSIGNAL|CMSG_CLOEXEC|MORE)|SOCK_(CLOEXEC|NONBLOCK)"
    r"|TCP_(CORK|INFO|QUICKACK|KEEPIDLE|USER_TIMEOUT|DEFER_ACCEPT)",
}
HIDDEN_IN_C = re.compile(
    r"fallocate(64)?|memfd_create|sync_file_range|prctl|malloc_trim|mallopt|sem_(init|timedwait)"
    r"|pthread_mutex(attr_setrobust|_consistent|_timedlock)"
)
# Linux refuses F_FULLFSYNC's number, as some file systems do on macOS.
CHANGED = {sys: {"platform": "darwin"}, fcntl: {"F_FULLFSYNC": 51}}
GO_BETWEENS = (__name__, "ctypes", "pathlib")
ABSENT = object()


def called_by_execsvc():
    caller = sys._getframe(1)
    while caller.f_back and caller.f_globals.get("__name__", "").startswith(GO_BETWEENS):
        caller = caller.f_back
    return (caller.f_globals.get("__package__") or "").startswith("execsvc")


def seen_by_execsvc_as(name, substitute):
    def get(module):
        value = substitute if called_by_execsvc() else vars(module).get(name, ABSENT)
        if value is ABSENT:
            raise AttributeError(name)
        return value

    return property(
        get,
        lambda module, value: vars(module).update({name: value}),
        lambda module: vars(module).pop(name),
    )


def look_up_in_c(library, name, look_up=ctypes.CDLL.__getitem__):
    if HIDDEN_IN_C.fullmatch(str(name)) and called_by_execsvc():
        raise AttributeError(name)
    return look_up(library, name)


def hide_system_files(event, arguments):
    if event in ("open", "os.listdir", "os.scandir"):
        path = str(arguments[0])
        if path.startswith(("/proc/", "/sys/", "/dev/shm")) and called_by_execsvc():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


for module in {*HIDDEN, *CHANGED}:
    names = [name for name in vars(module) if re.fullmatch(HIDDEN.get(module, ""), name)]
    views = dict.fromkeys(names, ABSENT) | CHANGED.get(module, {})
    properties = {name: seen_by_execsvc_as(name, value) for name, value in views.items()}
    module.__class__ = type("module", (types.ModuleType,), properties)
ctypes.CDLL.__getitem__ = look_up_in_c
sys.addaudithook(hide_system_files)
