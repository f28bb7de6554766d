"""A well-framed but wrong message fails alone, with an error that names the cause."""

import msgpack
import pytest

from execsvc.wire.messages import TO_DAEMON
from wire.tiny_client import Refusal, floats, frame, octets

pytestmark = pytest.mark.usefixtures("bystander")


def test_unknown_message_gets_an_error_and_the_connection_goes_on(tiny):
    with pytest.raises(Refusal, match=r"UNIMPLEMENTED: .*'teleport'"):
        tiny.call("teleport")
    assert tiny.call("ping") is None


def test_fields_past_the_known_ones_are_ignored(dial, address, queue):
    client = dial(address)
    client.send("hello", 0, 1, *[None] * 7, "new")
    client.expect(0, "welcome")
    transfer = client.tell("transfer", 4, "new")
    client.chunk(transfer, floats(1)[1])
    client.call("enqueue", queue, floats(1)[0], transfer, None, None, None, {"new": [1]}, 2.5)
    assert client.dequeue(queue) == floats(1)


def test_every_field_of_every_message_refuses_a_wrong_type(tiny):
    samples = {int: 1, bool: True, str: "a", bytes: b"a", tuple: (), dict: {}}
    for message in TO_DAEMON.values():
        valid = {
            field: None if type(None) in kind.types else samples[kind.types[0]]
            for field, kind in message.fields.items()
        }
        for field, kind in message.fields.items():
            wrong, label = ((), "array") if dict in kind.types else ({}, "map")
            with pytest.raises(Refusal, match=f"INVALID_ARGUMENT: field '{field}' .* not {label}"):
                tiny.expect(tiny.tell(message.name, *(valid | {field: wrong}).values()))


BAD_ITEMS = {
    "layout is not msgpack": (b"\xc1", b"", "layout"),
    "unknown node": (msgpack.packb(["pickle", "x"]), b"", "layout"),
    "object dtype": (msgpack.packb(["array", "|O", [1]]), bytes(8), "dtype"),
    "negative size": (msgpack.packb(["array", "<f4", [-1]]), b"", "layout"),
    "short body": (floats(1, 2)[0], bytes(7), "7"),
    "long body": (floats(1, 2)[0], bytes(9), "9"),
    "value of another type": (msgpack.packb("int"), msgpack.packb(["text"]), "body"),
    "transfer never begun": (floats(1)[0], 77, "transfer 77 was never begun"),
    "slot never granted": (floats(1)[0], [0, 4], "granted slot"),
}


@pytest.mark.parametrize(("layout", "body", "cause"), BAD_ITEMS.values(), ids=BAD_ITEMS)
def test_bad_item_is_refused_and_its_neighbours_go_in(tiny, queue, layout, body, cause):
    tiny.enqueue(queue, floats(1))
    with pytest.raises(Refusal, match=f"INVALID_ARGUMENT: .*{cause}") as refusal:
        tiny.enqueue(queue, (layout, body))
    assert refusal.value.error["enqueued"] == 0
    tiny.enqueue(queue, floats(2))
    assert [tiny.dequeue(queue), tiny.dequeue(queue)] == [floats(1), floats(2)]


def test_item_of_the_wrong_dtype_or_shape_is_refused_by_the_spec(tiny, name):
    queue = tiny.open_queue(name, spec=msgpack.packb(["spec", "<f4", [2]]))
    for item in (floats(1), octets(b"ab")):
        with pytest.raises(Refusal, match=r"INVALID_ARGUMENT: .*does not match the spec"):
            tiny.enqueue(queue, item)
    tiny.enqueue(queue, floats(1, 2))


def test_unfinished_or_abandoned_transfer_is_no_body(tiny, queue):
    unfinished, abandoned = tiny.tell("transfer", 8), tiny.transfer(bytes(8))
    tiny.chunk(unfinished, bytes(4))
    tiny.send("abandon", abandoned)
    with pytest.raises(Refusal, match="truncated: 4 of 8 bytes"):
        tiny.enqueue(queue, (floats(1, 2)[0], unfinished))
    with pytest.raises(Refusal, match=f"transfer {abandoned} was never begun"):
        tiny.enqueue(queue, (floats(1, 2)[0], abandoned))


def test_transfer_past_max_memory_is_refused_and_the_next_one_fits(tiny, queue):
    layout, body = octets(bytes(tiny.facts["max_memory"] + 1))
    with pytest.raises(Refusal, match=r"RESOURCE_EXHAUSTED: .*max_memory"):
        tiny.enqueue(queue, (layout, tiny.transfer(body)))
    tiny.enqueue(queue, (floats(1)[0], tiny.transfer(floats(1)[1])))
    assert tiny.dequeue(queue) == floats(1)


def test_transfer_of_an_impossible_length_is_refused(tiny, queue):
    with pytest.raises(Refusal, match=r"RESOURCE_EXHAUSTED: .*max_memory"):
        tiny.enqueue(queue, (floats(1)[0], tiny.tell("transfer", 2**64 - 1)))


BAD_NODES = {
    "unknown op": ("teleport", {}, "INVALID_ARGUMENT: .*'teleport'"),
    "unknown attribute": ("sum", {"axes": 0}, "INVALID_ARGUMENT: .*axes"),
    "axis out of range": ("sum", {"axis": 3}, "INVALID_ARGUMENT: .*axis"),
    "missing input": ("add", {}, "INVALID_ARGUMENT: .*add"),
    "wrong shape": ("reshape", {"shape": [3]}, "INVALID_ARGUMENT: .*shape"),
    "wrong dtype": ("bitwise_invert", {}, "INVALID_ARGUMENT: .*float32"),
    "past max_memory": ("broadcast_to", {"shape": [2**40, 2]}, "RESOURCE_EXHAUSTED: .*max_memory"),
}


@pytest.mark.parametrize(("op", "attrs", "cause"), BAD_NODES.values(), ids=BAD_NODES)
def test_bad_node_fails_its_stream_alone_and_takes_no_item(tiny, queue, op, attrs, cause):
    tiny.enqueue(queue, floats(9))
    stream = tiny.open_stream()
    x = tiny.node(stream, "node.tensor", item=floats(1, 2))
    bad = tiny.run(stream, op, x, **attrs)
    for handle in (bad, tiny.node(stream, "node.dequeue", queue)):
        with pytest.raises(Refusal, match=cause):
            tiny.fetch(handle)
    assert tiny.fetch(tiny.run(tiny.open_stream(), "negative", x)) == floats(-1, -2)
    assert tiny.dequeue(queue, timeout=0) == floats(9)


def test_freed_or_foreign_handle_is_not_found(tiny, other):
    stream = tiny.open_stream()
    x = tiny.node(stream, "node.tensor", item=floats(1))
    assert tiny.fetch(x) == floats(1)
    tiny.send("free", 0, [x])
    for client, handle in [(other, x), (tiny, x), (tiny, tiny.run(stream, "negative", x))]:
        with pytest.raises(Refusal, match=f"NOT_FOUND: handle {x} was freed"):
            client.fetch(handle)


def test_node_that_names_its_own_output_fails_instead_of_waiting(tiny):
    tiny.send("node.run", tiny.open_stream(), None, None, 50, None, None, "negative", [50])
    with pytest.raises(Refusal, match="NOT_FOUND: handle 50"):
        tiny.fetch(50)


@pytest.mark.parametrize(("window", "window_bytes"), [(2, 2**20), (100, 8)])
def test_put_past_the_window_ends_the_writer_with_a_prefix(tiny, queue, window, window_bytes):
    for value in range(4):
        tiny.enqueue(queue, floats(value))
    writer = tiny.open_session("writer.open", queue, window, window_bytes)
    for value in range(4, 8):
        tiny.send("put", writer, *floats(value))
    assert [tiny.dequeue(queue) for _ in range(6)] == [floats(value) for value in range(6)]
    with pytest.raises(Refusal, match=r"RESOURCE_EXHAUSTED: .*window") as refusal:
        tiny.expect(writer)
    assert refusal.value.error["enqueued"] == tiny.call("queue.stats", queue)["enqueued"] - 4 == 2


@pytest.mark.parametrize("bad", [(floats(1)[0], b"?"), (floats(1)[0], "ill-typed")])
def test_puts_behind_a_bad_one_stay_out(tiny, queue, bad):
    writer = tiny.open_session("writer.open", queue, 8, 2**20)
    for item in (floats(1), bad, floats(3)):
        tiny.send("put", writer, *item)
    with pytest.raises(Refusal, match="INVALID_ARGUMENT") as refusal:
        tiny.call("writer.flush", writer, 3)
    assert refusal.value.error["enqueued"] == tiny.call("queue.stats", queue)["size"] == 1


def test_puts_that_arrive_together_go_in_up_to_the_bad_one(tiny, queue):
    writer, layout = tiny.open_session("writer.open", queue, 8, 2**20), msgpack.packb("int")
    bodies = [msgpack.packb([value]) for value in (1, 2, None, 4)]
    tiny.socket.sendall(b"".join(frame("put", writer, layout, body) for body in bodies))
    with pytest.raises(Refusal, match="INVALID_ARGUMENT") as refusal:
        tiny.expect(writer)
    assert refusal.value.error["enqueued"] == tiny.call("queue.stats", queue)["size"] == 2


@pytest.mark.parametrize(("in_flight", "in_flight_bytes"), [(2, 2**20), (100, 7)])
def test_node_past_the_window_fails_and_those_ahead_run(tiny, queue, in_flight, in_flight_bytes):
    stream = tiny.open_stream(in_flight, in_flight_bytes)
    tiny.node(stream, "node.dequeue", queue)
    within, past = (tiny.node(stream, "node.tensor", item=floats(value)) for value in (1, 2))
    with pytest.raises(Refusal, match=r"RESOURCE_EXHAUSTED: .*in_flight"):
        tiny.fetch(past)
    tiny.enqueue(queue, floats(0))
    assert tiny.fetch(within) == floats(1)


def test_ack_of_more_than_was_sent_takes_nothing(tiny, queue):
    tiny.enqueue(queue, floats(1))
    take = tiny.start("dequeue", queue)
    tiny.items(take)
    tiny.send("ack", take, 2)
    with pytest.raises(Refusal, match="cannot ack 2 items"):
        tiny.expect(take)
    tiny.send("cancel", take)
    assert tiny.dequeue(queue, timeout=0) == floats(1)


def test_id_in_use_is_refused_and_its_first_call_still_gets_the_item(tiny, queue):
    take = tiny.start("dequeue", queue)
    tiny.send("dequeue", take, None, None, queue)
    with pytest.raises(Refusal, match="already in use"):
        tiny.expect(take)
    tiny.enqueue(queue, floats(1))
    assert tiny.items(take) == [floats(1)]


@pytest.mark.parametrize("fault", ["no such stream", "output in use"])
def test_refused_node_gives_back_the_memory_of_its_transfer(tiny, queue, fault):
    stream = tiny.open_stream()
    output = tiny.node(stream, "node.tensor", item=floats(1))
    stream = 999 if fault == "no such stream" else stream
    layout, body = octets(bytes(tiny.facts["max_memory"] * 5 // 8))
    tiny.send("node.tensor", stream, None, None, output, layout, tiny.transfer(body))
    with pytest.raises(Refusal, match=r"no open stream|already in use"):
        tiny.expect(stream)
    tiny.enqueue(queue, (layout, tiny.transfer(body)))
