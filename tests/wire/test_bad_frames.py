"""A connection that breaks the framing is told why and dropped, and nothing else suffers."""

import socket
import struct

import msgpack
import pytest

from wire.tiny_client import Refusal, floats, frame, octets

pytestmark = pytest.mark.usefixtures("bystander")


def framed(packed):
    return struct.pack(">I", len(packed)) + packed


def assert_dropped(client, cause):
    with pytest.raises(Refusal, match=cause) as refusal:
        client.expect(None)
    assert refusal.value.fatal
    with pytest.raises((EOFError, ConnectionResetError)):
        client.receive()


BROKEN = {
    "empty": (framed(b""), "not valid msgpack"),
    "not msgpack": (framed(b"\xc1"), "not valid msgpack"),
    "two values": (framed(msgpack.packb(["ping", 1]) + b"\x00"), "not valid msgpack"),
    "bad utf-8": (framed(b"\x92\xa1\xff\x01"), "not valid msgpack"),
    "deep nesting": (framed(b"\x91" * 5000 + b"\x00"), "not valid msgpack"),
    "array longer than its frame": (framed(b"\xdd\xff\xff\xff\xff"), "not valid msgpack"),
    "not an array": (framed(msgpack.packb({"ping": 1})), "a name and an id"),
    "no id": (frame("ping"), "a name and an id"),
    "id is a str": (frame("ping", "1"), "a name and an id"),
    "oversized": (struct.pack(">I", 4 * 2**20 + 1), "4194305 bytes is over .*max_frame_bytes"),
    "negative transfer": (frame("transfer", 1, -1), "nbytes must be a positive integer"),
    "chunk of nothing": (frame("chunk", 1, 4), "transfer 1, which is not open"),
    "chunk past the end": (frame("transfer", 1, 4) + frame("chunk", 1, 5), "over the limit of 4"),
    "oversized chunk": (
        frame("transfer", 1, 2**21) + frame("chunk", 1, 2**20 + 1),
        "over the limit of 1048576",
    ),
    "too many transfers": (
        b"".join(frame("transfer", id, 1) for id in range(4097)),
        "more than 4096 transfers",
    ),
}


@pytest.mark.parametrize(("data", "cause"), BROKEN.values(), ids=BROKEN)
def test_broken_frame_ends_the_connection_and_returns_its_lease(tiny, other, queue, data, cause):
    tiny.enqueue(queue, floats(1))
    tiny.items(tiny.start("dequeue", queue))
    tiny.socket.sendall(frame("enqueue", 99, None, None, queue, *floats(2)) + data)
    code = "RESOURCE_EXHAUSTED" if "max_frame_bytes" in cause else "INVALID_ARGUMENT"
    assert_dropped(tiny, f"{code}: .*{cause}")
    assert other.items(other.start("dequeue", queue, 2, timeout=0)) == [floats(1), floats(2)]


@pytest.mark.parametrize("cut", ["in the length", "in the message", "in a chunk"])
def test_truncated_enqueue_is_reported_and_adds_nothing(tiny, other, queue, cut):
    whole = frame("enqueue", 1, None, None, queue, *floats(1))
    cuts = {
        "in the length": whole[:2],
        "in the message": whole[:-1],
        "in a chunk": frame("transfer", 1, 8) + frame("chunk", 1, 8) + b"half",
    }
    tiny.socket.sendall(cuts[cut])
    tiny.socket.shutdown(socket.SHUT_WR)
    assert_dropped(tiny, "truncated frame")
    assert other.call("queue.stats", queue)["enqueued"] == 0


OPENINGS = {
    "newer version": (frame("hello", 0, 2, "laid out otherwise"), "UNIMPLEMENTED: .*version 2"),
    "no version": (frame("hello", 0), "UNIMPLEMENTED: .*version None"),
    "no hello": (frame("ping", 1), "expected 'hello'"),
    "ill-typed hello": (frame("hello", 0, 1, "key"), "field 'key'"),
    "negative keep-alive": (frame("hello", 0, 1, None, -1), "keep_alive"),
    "oversized hello": (frame("hello", 0, 1, None, None, None, bytes(5000)), "limit of 4096"),
    "http": (b"GET / HTTP/1.1\r\n\r\n", "speaking the execsvc protocol"),
    "transfer before hello": (frame("transfer", 1, 2**20), "expected 'hello'"),
}


@pytest.mark.parametrize(("data", "cause"), OPENINGS.values(), ids=OPENINGS)
def test_bad_opening_is_told_the_cause(dial, address, data, cause):
    client = dial(address)
    client.socket.settimeout(5)  # Under the handshake's own time limit, which is not the cause.
    client.socket.sendall(data)
    assert_dropped(client, cause)


def test_key_of_another_connection_is_refused_and_its_tokens_live_on(tiny, dial, address):
    token = tiny.new_token()
    twin = dial(address)
    twin.send("hello", 0, 1, tiny.facts["key"])
    assert_dropped(twin, "another connection has this key")
    assert tiny.call("ping", token=token) is None


def test_client_that_never_reads_stalls_only_itself(small_daemon, dial, other, queue):
    deaf = dial(small_daemon.unix).greet()
    other.enqueue(queue, floats(1))
    deaf.items(deaf.start("dequeue", queue))
    handle = deaf.node(deaf.open_stream(), "node.tensor", item=octets(bytes(30_000)))
    deaf.socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        # 6 GB of replies, were the daemon to read on.
        for first in range(100, 200_100, 1000):
            ids = range(first, first + 1000)
            deaf.socket.sendall(b"".join(frame("fetch", id, None, None, handle) for id in ids))
            assert other.call("ping") is None
    other.enqueue(queue, floats(2))
    assert other.dequeue(queue) == floats(2)
    deaf.close()
    assert other.dequeue(queue) == floats(1)


def test_client_that_reads_late_gets_every_reply(tiny, other):
    item = octets(bytes(range(250)) * 120)
    handle = tiny.node(tiny.open_stream(), "node.tensor", item=item)
    calls = range(100, 500)
    tiny.socket.sendall(b"".join(frame("fetch", call, None, None, handle) for call in calls))
    other.call("ping")
    assert all(tiny.items(call) == [item] for call in calls)
