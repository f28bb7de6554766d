"""The short way for the commonest node: a small op on handles and numbers, with no limits.

It does what `Lane.submit` would, in half the time. Whatever is unusual goes the long way.
"""

import functools
from collections.abc import Sequence
from typing import Any

from execsvc.devices import CPU
from execsvc.items.arraytype import ArrayType
from execsvc.ops.plan import plan
from execsvc.wire.frames import pack_frame
from execsvc.wire.limits import INLINE_BYTES
from execsvc_client.core.calls import Call
from execsvc_client.core.link import FREES_WORTH_A_MESSAGE
from execsvc_client.core.streams.handles import PYTHON_NUMBERS, BaseHandle
from execsvc_client.core.streams.lane import Lane, Remote


@functools.lru_cache(maxsize=1024)
def _small_output(op: str, attrs: bytes, *operands: Any) -> ArrayType | None:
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
        elif type(given) in PYTHON_NUMBERS:
            named.append((given,))
            operands.append(type(given))
        else:
            return None
    if (known := _small_output(op, attrs, *operands)) is None:
        return None
    with link.lock:
        index, outbox = lane.submitted, link.outbox
        if link.failure or link.holding or index - lane.finished >= lane.in_flight:
            return None
        if len(link.dropped) >= FREES_WORTH_A_MESSAGE:
            link.collect()
        id = link.new_ids()
        output = Remote(lane, id, known, CPU, index, True)
        link.track(output, id)
        # For the reason, see `Lane._fetch_ahead`.
        fetch = output.fetch = Call(link) if lane.awaited == index else None
        message = ("node.op", lane.id, id, op, named, attrs, fetch and fetch.id)
        frame = pack_frame(message, outbox.frame_limit)
        outbox.frames += frame
        lane.submitted = lane.sent = index + 1
        if fetch is None:
            link.bursts.flush()
        else:
            link.parties[fetch.id] = fetch
            link.flush()
    return output
