"""Answers that grow with the daemon. They are made a part at a turn, and fill many frames."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from execsvc.items.codec import encode
from execsvc.wire.parts import pack_part
from execsvc_server.memory.budget import Charge
from execsvc_server.memory.payload import Payload
from execsvc_server.net.calls import Call
from execsvc_server.runtime.jobs import DECIDED, Steps, sleep

T = TypeVar("T")

_ENTRIES_PER_PART = 256


def runs_of(entries: Sequence[T]) -> Iterator[Sequence[T]]:
    """Yield at least one run, even of nothing."""
    for start in range(0, len(entries) or 1, _ENTRIES_PER_PART):
        yield entries[start : start + _ENTRIES_PER_PART]


def is_short(*counts: int) -> bool:
    return sum(counts) <= _ENTRIES_PER_PART


def answer_with_names(call: Call, names: list[str]) -> None:
    if is_short(len(names)):
        call.answer(names)
    else:
        answer_in_parts(call, runs_of(names))


def answer_in_parts(call: Call, parts: Iterable[object]) -> None:
    def pack_all() -> Steps[list[Payload]]:
        yield DECIDED
        payloads = []
        for part in parts:
            body = encode(pack_part(part))
            charge = Charge(call.connection.client.memory, body.nbytes, "the answer")
            payloads.append(Payload(body.layout, body.tobytes(), charge))
            yield from sleep(call.connection.reactor, 0)
        return payloads

    call.run("making a long answer", pack_all(), lambda done: call.answer_with_items(done, None))
