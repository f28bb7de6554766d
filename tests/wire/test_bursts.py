"""Frames appended to a slot count as if they had been sent on the socket."""

import struct

import pytest

from wire.tiny_client import Refusal, floats, frame


class Burst:
    def __init__(self, client, memory):
        client.call("slot.request", 1)
        _, _, self.size, warm, cold = client.expect(0, "slot")
        self.memory, self.offset, self.length = memory, (warm + cold)[0], 0
        self.publish(0)
        client.send("burst", 0, self.offset)

    def publish(self, length):
        struct.pack_into("=Q", self.memory, self.offset, length)

    def append(self, data):
        start = self.offset + 8 + self.length
        self.memory[start : start + len(data)] = data
        self.length += len(data)
        self.publish(self.length)


@pytest.fixture
def writing(sharing, name):
    client, memory = sharing
    queue = client.open_queue(name)
    return client, memory, queue, client.open_session("writer.open", queue, 64, 2**20)


@pytest.fixture
def reader(dial, small_daemon):
    return dial(small_daemon.unix).greet()


def test_frames_keep_their_place_between_those_on_the_socket(writing, reader):
    client, memory, queue, writer = writing
    for start in (0, 4):
        client.send("put", writer, *floats(start))
        burst = Burst(client, memory)
        for value in (start + 1, start + 2):
            burst.append(frame("put", writer, *floats(value)))
        client.send("put", writer, *floats(start + 3))
    assert [reader.dequeue(queue) for _ in range(8)] == [floats(value) for value in range(8)]


def test_open_burst_is_read_with_nothing_on_the_socket(writing, reader):
    client, memory, queue, writer = writing
    burst = Burst(client, memory)
    for value in range(3):
        burst.append(frame("put", writer, *floats(value)))
        assert reader.dequeue(queue) == floats(value)


def test_burst_is_read_after_its_writer_has_gone(writing, reader):
    client, memory, queue, writer = writing
    Burst(client, memory).append(frame("put", writer, *floats(1)))
    client.close()
    assert reader.dequeue(queue) == floats(1)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda burst: burst.publish(burst.size), "past its slot"),
        (lambda burst: burst.append(frame("ping", 99)[:-1]), "truncated"),
        (lambda burst: burst.append(frame("burst", 0, burst.offset)), "cannot hold another"),
        (lambda burst: burst.append(b"\0\0\0\1\xc1"), "malformed"),
    ],
)
def test_bad_burst_ends_only_its_own_connection(writing, reader, spoil, cause):
    client, memory, queue, _ = writing
    spoil(Burst(client, memory))
    with pytest.raises((Refusal, BrokenPipeError)) as ended:
        client.call("ping")
    if ended.type is BrokenPipeError:
        with pytest.raises(Refusal) as ended:
            client.answer(0)
    assert cause in str(ended.value)
    assert reader.call("queue.stats", queue)["size"] == 0


def test_burst_needs_a_granted_slot(tiny):
    tiny.send("burst", 0, 0)
    with pytest.raises(Refusal, match="granted slot"):
        tiny.answer(0)
