"""The values in a ready handle's repr, for which only what is shown is fetched."""

import contextlib
import math
import time
from typing import Any, TypeVar

import numpy as np

from execsvc.errors import Error
from execsvc.items.arraytype import ArrayType
from execsvc_client.blocking.driver import run
from execsvc_client.blocking.streams import Handle, Stream
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps, Wait
from execsvc_client.core.streams.handles import fetch, learn_type
from execsvc_client.core.streams.modes import Mode, in_mode

_T = TypeVar("_T")

_SECONDS = 0.5
_MAX_FETCHED_BYTES = 2**18


class _TooSlow(Exception):
    pass


def _briefly(steps: Steps[_T]) -> Steps[_T]:
    """Give up here. With `timeout=` the daemon decides, and a frozen one is waited for longer."""
    deadline = time.monotonic() + _SECONDS
    with contextlib.closing(steps):
        try:
            while True:
                wait = next(steps)
                yield Wait(wait.link, wait.party, wait.ready, deadline)
                if not wait.ready():
                    raise _TooSlow
        except StopIteration as stop:
            result: _T = stop.value
            return result


def _fetch(handle: Handle) -> Any:
    return run(_briefly(fetch(handle._remote, Limits())))


def summarise(handle: Handle) -> str:
    """Return its state, with its values if they can be had quickly. Never raises."""
    try:
        # This reports a failed node, which as an input would fail the stream that read it.
        run(_briefly(learn_type(handle._remote, Limits())))
    except _TooSlow:
        return "ready"
    except Error as error:
        return f"failed with {type(error).__name__}"
    try:
        text = _values(handle)
    except (_TooSlow, Error):
        text = None
    if text is None:
        return "ready"
    return f"ready:\n{text}" if "\n" in text else f"ready: {text}"


def _values(handle: Handle) -> str | None:
    known = handle._remote.known
    # The shape says nothing of the size of StringDType's strings.
    if not isinstance(known, ArrayType) or known.dtype.kind == "T":
        return None
    options = np.get_printoptions()
    if known.size <= options["threshold"]:
        if known.nbytes > _MAX_FETCHED_BYTES:
            return None
        return np.array2string(_fetch(handle), separator=", ")
    indices = [_edges(length, options["edgeitems"]) for length in known.shape]
    if math.prod(map(len, indices)) * known.dtype.itemsize > _MAX_FETCHED_BYTES:
        return None
    return np.array2string(_fetch_part(handle, np.ix_(*indices)), separator=", ", threshold=0)


def _edges(length: int, items: int) -> list[int]:
    """One more than is shown at the start, so that NumPy prints dots in its place."""
    if length <= 2 * items:
        return list(range(length))
    return [*range(items + 1), *range(length - items, length)]


def _fetch_part(handle: Handle, key: Any) -> Any:
    # On a stream of its own, since the handle's may be busy or have failed, and unseen by tapes.
    stream = Stream(handle._stream._source, 1, _MAX_FETCHED_BYTES, None, True, True)
    try:
        with in_mode(Mode()):
            return _fetch(stream.run("getitem", handle, key))
    except BaseException:
        stream._abort()
        raise
