"""What the protocol reference says of handshakes, queues and shared memory is enough for use."""

import random
import struct

import msgpack
import numpy as np
import pytest

import execsvc
from wire.tiny_client import Refusal, floats, octets

LARGE = random.Random(0).randbytes(2 * 2**20 + 17)


@pytest.mark.slow
def test_secret_is_proved_by_challenge(start_daemon, dial):
    daemon = start_daemon(env={"EXECSVC_AUTH": "sésame"})
    with pytest.raises(Refusal, match=r"UNAUTHENTICATED: .*secret") as wrong:
        dial(daemon.tcp).greet("sesame")
    assert wrong.value.fatal

    hasty = dial(daemon.tcp)
    hasty.send("hello", 0, 1)
    with pytest.raises(Refusal, match="expected 'proof'"):
        hasty.call("queue.list")

    client = dial(daemon.tcp).greet("sésame")
    assert (client.facts["protocol"], client.facts["pid"]) == (1, daemon.pid)
    assert client.call("queue.list") == []


def test_silent_tcp_client_is_dropped_and_its_lease_goes_back(small_daemon, dial, name):
    patient = dial(small_daemon.tcp).greet()
    queue = patient.open_queue(name)
    patient.enqueue(queue, floats(1))
    silent = dial(small_daemon.tcp)
    silent.send("hello", 0, 1, None, 0.3)
    assert silent.items(silent.start("dequeue", queue)) == [floats(1)]
    assert patient.dequeue(queue) == floats(1)
    with pytest.raises(Refusal, match=r"UNAVAILABLE: .*keep_alive"):
        silent.expect(0)


def test_items_keep_their_order_inline_and_by_transfer(tiny, queue):
    layout, body = octets(LARGE)
    tiny.enqueue(queue, floats(1, 2))
    tiny.enqueue(queue, (layout, tiny.transfer(body)))
    tiny.enqueue(queue, floats(3))
    assert [tiny.dequeue(queue) for _ in range(3)] == [floats(1, 2), octets(LARGE), floats(3)]


def test_real_client_reads_what_the_tiny_one_wrote(tiny, queue, address, name):
    layout = msgpack.packb(["dict", ["x", "name"], [["array", "<f4", [1]], "str"]])
    tiny.enqueue(queue, (layout, struct.pack("<f", 0.5) + msgpack.packb(["cam"])))
    tiny.enqueue(queue, (octets(LARGE)[0], tiny.transfer(LARGE)))
    with execsvc.connect(address) as svc:
        item = svc.queue(name).dequeue()
        assert (item["x"].tolist(), item["name"]) == ([0.5], "cam")
        assert svc.queue(name).dequeue().tobytes() == LARGE


def test_tiny_client_reads_what_the_real_one_wrote(tiny, queue, address, name):
    with execsvc.connect(address) as svc:
        svc.queue(name).enqueue(np.array([1, 2], "float32"))
        svc.queue(name).enqueue(np.frombuffer(LARGE, "uint8"))
    assert [tiny.dequeue(queue), tiny.dequeue(queue)] == [floats(1, 2), octets(LARGE)]


def test_batch_goes_in_as_one_body_and_comes_out_as_items(tiny, queue):
    rows = b"".join(floats(value)[1].ljust(16, b"\0") for value in range(3))
    tiny.call("enqueue", queue, floats(0)[0], rows, 3)
    assert tiny.items(tiny.start("dequeue", queue, 3)) == [floats(0), floats(1), floats(2)]


@pytest.mark.parametrize(
    ("messages", "head"),
    [
        ([("cancel",)], 0),
        ([("ack", 1), ("cancel",)], 1),
        ([("give_back", 2)], 2),
        ([("ack", 3), ("give_back", 0)], 0),
    ],
)
def test_what_is_not_kept_goes_back_to_the_head(tiny, queue, messages, head):
    for value in range(4):
        tiny.enqueue(queue, floats(value))
    take = tiny.start("dequeue", queue, 3)
    tiny.items(take)
    for name, *fields in messages:
        tiny.send(name, take, *fields)
    rest = tiny.items(tiny.start("dequeue", queue, 4 - head, timeout=0))
    assert rest == [floats(value) for value in range(head, 4)]


def test_writer_is_confirmed_as_a_reader_makes_room(tiny, other, queue):
    writer = tiny.open_session("writer.open", queue, 8, 2**20)
    for value in range(8):
        tiny.send("put", writer, *floats(value))
    tiny.call("writer.flush", writer, 4)
    assert [m for m in tiny.unclaimed if m[0] == "confirm"][-1] == ["confirm", writer, 4, 16]

    reader = other.open_session("reader.open", queue, 2**20)
    other.send("reader.want", reader, 0, 9)
    tiny.call("writer.flush", writer, 8)
    tiny.call("queue.close", queue)
    assert other.items(reader, 8) == [floats(value) for value in range(8)]
    other.send("reader.want", reader, 8, 9)
    with pytest.raises(Refusal, match="OUT_OF_RANGE"):
        other.items(reader, 1)


def test_reader_gets_two_items_past_its_window_and_more_as_it_acks(tiny, queue):
    for value in range(4):
        tiny.enqueue(queue, floats(value))
    reader = tiny.open_session("reader.open", queue, 1)
    tiny.send("reader.want", reader, 0, 4)
    assert tiny.call("queue.stats", queue)["leased"] == 2
    tiny.send("reader.want", reader, 2, 4)
    assert tiny.items(reader, 4) == [floats(value) for value in range(4)]


def test_ping_passes_between_the_chunks_of_a_transfer(tiny, queue):
    transfer = tiny.tell("transfer", 6)
    tiny.chunk(transfer, b"abc")
    assert tiny.call("ping") is None
    tiny.chunk(transfer, b"def")
    tiny.enqueue(queue, (octets(b"abcdef")[0], transfer))
    assert tiny.dequeue(queue) == octets(b"abcdef")


def test_answer_to_a_ping_overtakes_a_large_item(tiny, queue):
    data = LARGE * 6
    tiny.enqueue(queue, (octets(data)[0], tiny.transfer(data)))
    take, ping = tiny.start("dequeue", queue), tiny.start("ping")
    assert tiny.receive() == ["ok", ping, None]
    assert tiny.items(take) == [octets(data)]


def test_ping_and_cancel_pass_behind_a_full_queue(tiny, queue):
    calls = [tiny.start("enqueue", queue, *floats(value)) for value in range(6)]
    assert tiny.call("ping") is None
    tiny.send("cancel", calls[4])
    with pytest.raises(Refusal, match="CANCELLED") as cancelled:
        tiny.answer(calls[4])
    assert cancelled.value.error["enqueued"] == 0
    assert [tiny.dequeue(queue) for _ in range(5)] == [floats(value) for value in (0, 1, 2, 3, 5)]


def test_body_travels_through_a_slot(sharing, name):
    client, memory = sharing
    queue = client.open_queue(name)
    assert client.call("slot.request", len(LARGE)) is True
    _, _, size, warm, cold = client.expect(0, "slot")
    (offset,) = warm + cold
    memory[offset : offset + len(LARGE)] = LARGE
    client.enqueue(queue, (octets(LARGE)[0], [offset, len(LARGE)]))
    assert client.expect(0, "slot")[2] == size >= len(LARGE)
    ((_, (start, nbytes, _pin)),) = client.expect(client.start("dequeue", queue), "items")[3]
    assert memory[start : start + nbytes] == LARGE


def test_acks_in_the_counter_count_when_the_reader_dies(sharing, small_daemon, dial, name):
    client, memory = sharing
    queue = client.open_queue(name)
    for value in range(3):
        client.enqueue(queue, floats(value))
    reader = client.tell("reader.open", queue, 2**20)
    counter = client.answer(reader)[0]
    client.send("reader.want", reader, 0, 3)
    client.items(reader, 3)
    struct.pack_into("<Q", memory, counter, 2)
    client.close()
    assert dial(small_daemon.unix).greet().dequeue(queue) == floats(2)
