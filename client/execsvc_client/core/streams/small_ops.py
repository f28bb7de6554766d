"""The short way for the commonest node: a small op on handles and numbers, with no limits.

Such ops are gathered, and go as one message ahead of the client's next call, node or wait.
They are brief and change nothing, so nobody can tell. Whatever is unusual goes the long way.
"""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

from execsvc.devices import CPU
from execsvc.items.arraytype import ArrayType
from execsvc.ops.plan import plan
from execsvc.wire.limits import INLINE_BYTES, MAX_GATHERED_OPS
from execsvc_client.core.calls import Call
from execsvc_client.core.link import FREES_WORTH_A_MESSAGE
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.lane import Lane, Remote

# With these, a gathered message can always be packed, and fits the smallest max_frame_bytes.
_MOST_INPUTS = 64
_MOST_ATTRIBUTE_BYTES = 1024
_INT64 = range(-(2**63), 2**63)


@functools.lru_cache(maxsize=1024)
def _small_output(op: str, attrs: bytes, *operands: Any) -> ArrayType | None:
    if len(operands) > _MOST_INPUTS or len(attrs) > _MOST_ATTRIBUTE_BYTES:
        return None
    planned = plan(op, operands, attrs)
    is_small = planned.cheap and planned.nbytes < INLINE_BYTES
    return planned.outputs[0] if is_small and planned.exact and not planned.op.several else None


def submit_small_op(lane: Lane, op: str, inputs: Sequence[Any], attrs: bytes) -> Remote | None:
    """Return the output, or None if nothing was done."""
    link = lane.link
    named: list[Any] = []
    operands: list[Any] = []
    for given in inputs:
        if isinstance(given, BaseHandle):
            remote = given._remote
            if remote.lane.link is not link or type(remote.known) is not ArrayType:
                return None
            named.append(remote.id)
            operands.append(remote.known)
        elif (kind := type(given)) is float or kind is bool or (kind is int and given in _INT64):
            named.append((given,))
            operands.append(kind)
        else:
            return None
    if (known := _small_output(op, attrs, *operands)) is None:
        return None
    with link.lock:
        index = lane.submitted
        # Whatever would make an op unusual ends the gathering, so only the first need look.
        is_first = link.gathering is not lane or index >= lane.gather_until
        if is_first and not _make_way(lane):
            return None
        id = link.new_ids()
        output = Remote(lane, id, known, CPU, index, True)
        lane.gathered += (weakref.ref(output), (id, op, named, attrs))
        lane.submitted = lane.sent = index + 1
        if is_first:
            link.gathering = lane
            if lane.awaited == index:  # For the reason, see `Lane._fetch_ahead`.
                output.fetch = Call(link)
                lane.frame_gathered(output.fetch)
                link.flush()
            elif not link.active:  # The housekeeper may be dozing, and would leave it lying.
                link.send_gathered()
    return output


def _make_way(lane: Lane) -> bool:
    """Send what is gathered, and return whether this stream may gather anew."""
    link = lane.link
    if link.failure or link.holding:
        return False
    if link.gathering is not None or len(link.dropped) >= FREES_WORTH_A_MESSAGE:
        link.collect()
        link.flush()
    if lane.submitted + MAX_GATHERED_OPS > lane.finished + lane.in_flight:
        link.catch_up()  # The daemon's progress is likely in the socket, and makes room.
    lane.gather_until = min(lane.submitted + MAX_GATHERED_OPS, lane.finished + lane.in_flight)
    return lane.submitted < lane.gather_until and link.failure is None
