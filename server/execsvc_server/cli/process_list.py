"""Takes secrets off this process's command line, which every user of the machine can read."""

import os
import sys
from collections.abc import Iterator, Sequence

from execsvc_server.settings.declarations import SECRETS
from execsvc_server.settings.option import flag_for

_SECRET_FLAGS = tuple(flag_for(name).encode() for name in SECRETS)
_ARGUMENTS_START_FIELD = 48  # Of /proc/PID/stat, in proc(5)'s numbering.


def hide_secrets() -> str | None:
    """Overwrite the value of each secret's flag. Returns a warning if there was one."""
    words = [os.fsencode(word) for word in sys.orig_argv]
    if not (found := list(_secrets_among(words))):
        return None
    import ctypes

    flag = found[0][0].decode()
    try:
        addresses = _addresses_of(words)
    except (OSError, ValueError, IndexError, AttributeError):
        outcome = "stays in the process list"
    else:
        for _, index, start in found:
            ctypes.memset(addresses[index] + start, ord("x"), len(words[index]) - start)
        outcome = "was in the process list for a moment"
    return f"the value of {flag} {outcome}, where other users can read it; prefer {flag}-file"


def _secrets_among(words: Sequence[bytes]) -> Iterator[tuple[bytes, int, int]]:
    """Yield the flag, the word that has its value, and where in that word the value starts."""
    for index, word in enumerate(words):
        flag, equals, _ = word.partition(b"=")
        if flag in _SECRET_FLAGS and equals:
            yield flag, index, len(flag) + 1
        elif flag in _SECRET_FLAGS and index + 1 < len(words):
            yield flag, index + 1, 0


def _addresses_of(words: Sequence[bytes]) -> list[int]:
    """Python has only copies of the words. The process list shows the originals."""
    import ctypes

    found = _originals_on_macos() if sys.platform == "darwin" else _originals_on_linux()
    # A launcher such as the dynamic loader may have words of its own in front.
    found = found[-len(words) :]
    if [ctypes.string_at(address) for address in found[1:]] != list(words[1:]):
        raise ValueError("the command line has been changed")
    return found


def _originals_on_linux() -> list[int]:
    with open("/proc/self/stat", "rb") as file:
        # The second field is a name, which may hold spaces and brackets.
        address = int(file.read().rpartition(b")")[2].split()[_ARGUMENTS_START_FIELD - 3])
    if not address:
        raise ValueError("this kernel does not say where the command line is")
    with open("/proc/self/cmdline", "rb") as file:
        words = file.read().split(b"\0")[:-1]
    addresses = []
    for word in words:
        addresses.append(address)
        address += len(word) + 1
    return addresses


def _originals_on_macos() -> list[int]:
    import ctypes

    system = ctypes.CDLL(None)
    system._NSGetArgc.restype = ctypes.POINTER(ctypes.c_int)
    system._NSGetArgv.restype = ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p))
    return list(system._NSGetArgv()[0][: system._NSGetArgc()[0]])
