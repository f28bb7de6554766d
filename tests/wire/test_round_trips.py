"""Whatever an outbox is given reaches the inbox, however the transport cuts the bytes."""

import contextlib
import itertools
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError, ResourceExhaustedError
from execsvc.wire.frames import ProtocolError
from execsvc.wire.inbox import Inbox
from execsvc.wire.limits import INLINE_BYTES, MAX_CHUNK_BYTES, MAX_FRAME_BYTES
from execsvc.wire.outbox import Outbox, Transfer

NOISE = memoryview(random.Random(0).randbytes(3 * MAX_CHUNK_BYTES))


class Pipe:
    """Moves at most the next of `cuts` bytes in each call. A cut of 0 would block."""

    def __init__(self, cuts):
        self.bytes = bytearray()
        self._send_cuts = itertools.cycle([*cuts, 2**18])
        self._recv_cuts = itertools.cycle([*reversed(cuts), 2**18])

    def send(self, data, _flags):
        part = data[: self._cut(len(data), self._send_cuts)]
        self.bytes += part
        return len(part)

    def recv(self, limit):
        part = bytes(self.bytes[: self._cut(min(limit, len(self.bytes)), self._recv_cuts)])
        del self.bytes[: len(part)]
        return part

    def recv_into(self, target):
        part = self.recv(len(target))
        target[: len(part)] = part
        return len(part)

    def _cut(self, most, cuts):
        if not most or not (count := min(most, next(cuts))):
            raise BlockingIOError
        return count


class Link:
    def __init__(self, cuts, allocate=lambda nbytes: np.empty(nbytes, np.uint8), joins=None):
        self.pipe, self.outbox, self.inbox = Pipe(cuts), Outbox(), Inbox(allocate, joins)

    def begin(self, id, buffers):
        transfer = Transfer(id, buffers, lambda: self.outbox.add(("use", id)))
        self.outbox.begin(transfer)
        return transfer

    def step(self):
        self.outbox.flush(self.pipe)
        with contextlib.suppress(BlockingIOError):
            self.inbox.receive(self.pipe)
        for name, id, *_ in self.inbox.messages:
            if name == "use":
                with contextlib.suppress(ResourceExhaustedError):
                    self.inbox.transferred(id)  # Raises if the message overtook its bytes.

    def drain(self):
        while self.outbox.busy or self.pipe.bytes:
            self.step()
        assert not self.inbox.mid_frame


cuts = st.lists(st.integers(0, 12) | st.integers(0, 2**17), max_size=20)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.text() | st.binary()
fields = st.lists(
    scalars | st.tuples(scalars, scalars) | st.just(bytes(NOISE[:200_000])), max_size=3
)
sizes = st.integers(1, 40) | st.sampled_from(
    [INLINE_BYTES - 1, INLINE_BYTES, MAX_CHUNK_BYTES, MAX_CHUNK_BYTES + 1, 2 * MAX_CHUNK_BYTES + 5]
)
events = st.one_of(
    st.tuples(st.just("message"), fields),
    st.tuples(st.just("transfer"), st.lists(sizes, min_size=1, max_size=3)),
    st.tuples(st.sampled_from(["step", "abandon"]), st.integers(0, 5)),
)


@pytest.mark.slow
@given(st.lists(events, max_size=12), cuts)
def test_messages_and_transfers_arrive_whole_and_in_order(events, cuts):
    link = Link(cuts)
    messages, transfers, bodies, abandoned = [], [], {}, []
    for id, (kind, detail) in enumerate(events):
        if kind == "message":
            messages.append(("note", id, *detail))
            link.outbox.add(messages[-1])
        elif kind == "transfer":
            buffers = [NOISE[id + index :][:size] for index, size in enumerate(detail)]
            transfers.append(link.begin(id, buffers))
            bodies[id] = b"".join(buffers)
        elif kind == "step":
            for _ in range(detail + 1):
                link.step()
        elif unfinished := [transfer for transfer in transfers if not transfer.done]:
            transfer = unfinished[detail % len(unfinished)]
            link.outbox.abandon(transfer)
            transfers.remove(transfer)
            abandoned.append(transfer.id)
    link.drain()

    assert [message for message in link.inbox.messages if message[0] == "note"] == messages
    used = sorted(id for name, id, *_ in link.inbox.messages if name == "use")
    assert used == [transfer.id for transfer in transfers]
    assert all(link.inbox.transferred(id).tobytes() == bodies[id] for id in used)
    for id in abandoned:
        with pytest.raises(InvalidArgumentError, match="never begun"):
            link.inbox.transferred(id)


puts = st.tuples(
    st.sampled_from(["put", "put", "note"]),
    st.integers(1, 2),
    st.sampled_from([b"layout", b"LAYOUT"]),
    st.sampled_from([b"", b"ab", b"cd", b"abc", 7]),
)


@given(st.lists(st.tuples(puts, st.integers(1, 4))), cuts)
def test_joined_run_stands_for_the_messages_that_were_sent(runs, cuts):
    link = Link(cuts, joins="put")
    sent = [message for message, repeats in runs for _ in range(repeats)]
    for message in sent:
        link.outbox.add(message)
    link.drain()
    received = [
        (*head, body)
        for *head, last in link.inbox.messages
        for body in (last if type(last) is list else [last])
    ]
    assert received == sent


@given(sizes, cuts)
def test_refused_transfer_is_skipped_and_spares_its_neighbour(size, cuts):
    def allocate(nbytes):
        if nbytes == size:
            raise ResourceExhaustedError("no room")
        return np.empty(nbytes, np.uint8)

    link = Link(cuts, allocate)
    link.begin(1, [NOISE[:size]])
    link.begin(2, [NOISE[: size + 1]])
    link.drain()
    with pytest.raises(ResourceExhaustedError, match="no room"):
        link.inbox.transferred(1)
    assert link.inbox.transferred(2).tobytes() == bytes(NOISE[: size + 1])


@given(st.lists(st.binary(max_size=30), min_size=1, max_size=3))
def test_any_bytes_in_a_frame_are_a_message_or_a_protocol_error(tails):
    link = Link([])
    for tail in tails:
        packed = b"\x93\xa4note\x01" + tail
        link.pipe.bytes += len(packed).to_bytes(4, "big") + packed
    try:
        link.drain()
    except ProtocolError as error:
        assert "malformed frame" in str(error)
    else:
        assert [message[:2] for message in link.inbox.messages] == [("note", 1)] * len(tails)


@pytest.mark.parametrize(
    ("field", "error"),
    [(bytes(MAX_FRAME_BYTES), ResourceExhaustedError), (2**64, InvalidArgumentError)],
    ids=["oversized", "unpackable"],
)
def test_message_that_cannot_be_sent_leaves_no_trace(field, error):
    link = Link([])
    with pytest.raises(error, match="'bad'"):
        link.outbox.add(("bad", 1, field))
    link.outbox.add(("note", 2))
    link.drain()
    assert list(link.inbox.messages) == [("note", 2)]
