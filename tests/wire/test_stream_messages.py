"""What docs/reference/protocol.md says about streams and tokens is enough to use them."""

import msgpack
import pytest

import execsvc
from wire.tiny_client import Refusal, floats


def test_inputs_are_handles_scalars_and_carried_arrays(tiny):
    stream = tiny.open_stream()
    x = tiny.node(stream, "node.tensor", item=floats(1, 2))
    doubled = tiny.run(stream, "multiply", x, [2])
    carried = msgpack.packb(["tuple", [["array", "<f4", [2]]]]), floats(10, 20)[1]
    total = tiny.node(stream, "node.run", "add", [doubled, None], item=carried)
    assert tiny.fetch(tiny.run(stream, "sum", total, axis=0, keepdims=True)) == floats(36)
    assert tiny.call("describe", total) == floats(0, 0)[0]


@pytest.mark.parametrize("held_up", [False, True])
def test_gathered_ops_run_fetch_the_last_and_keep_only_what_is_named(tiny, queue, held_up):
    stream = tiny.open_stream()
    x = tiny.node(stream, "node.tensor", item=floats(1, 2))
    if held_up:
        tiny.node(stream, "node.dequeue", queue)
    first, second, third, fetch = (tiny.new_id() for _ in range(4))
    ops = [
        [first, "multiply", [x, [2]], b""],
        [second, "add", [first, x], b""],
        [third, "subtract", [second, [1]], b""],
    ]
    tiny.send("node.ops", stream, ops, [second, third], fetch)
    tiny.call("enqueue", queue, *floats(0))
    assert tiny.items(fetch) == [floats(2, 5)]
    assert tiny.fetch(second) == floats(3, 6)
    with pytest.raises(Refusal, match="was freed"):
        tiny.fetch(first)
    assert tiny.call("stream.sync", stream, 4 + held_up) is None


@pytest.mark.parametrize("op, other", [("nonsense", [2]), ("add", 10**6), ("add", b"1")])
def test_a_gathered_op_fails_in_its_place(tiny, op, other):
    stream = tiny.open_stream()
    x, good = tiny.node(stream, "node.tensor", item=floats(1, 2)), tiny.new_id()
    ops = [[good, "add", [x, x], b""], [tiny.new_id(), op, [x, other], b""]]
    tiny.send("node.ops", stream, ops, [good], None)
    assert tiny.call("stream.sync", stream, 2) is None
    assert tiny.call("stream.sync", stream, 3)["code"] in ("NOT_FOUND", "INVALID_ARGUMENT")
    assert tiny.fetch(good) == floats(2, 4)


@pytest.mark.parametrize(
    "ops", [[], [7], [[1, "add"]], [[n, "abs", [[1]], b""] for n in range(33)]]
)
def test_malformed_gathered_ops_are_refused(tiny, ops):
    stream = tiny.open_stream()
    tiny.send("node.ops", stream, ops, [], None)
    tiny.call("ping")
    assert tiny.unclaimed[-1][:2] == ["error", stream]


def test_progress_counts_nodes_and_their_bytes(tiny, queue):
    stream = tiny.open_stream()
    tiny.node(stream, "node.tensor", item=floats(1, 2))
    tiny.node(stream, "node.dequeue", queue)
    assert tiny.call("stream.sync", stream, 1) is None
    tiny.call("ping")
    assert tiny.unclaimed[-1] == ["progress", stream, 2, 1, 8, None]


def test_a_failure_is_reported_without_delay(tiny):
    stream = tiny.open_stream()
    x = tiny.node(stream, "node.tensor", item=floats(1, 2))
    tiny.run(stream, "nonsense", x)
    for _ in range(2):  # A fetch's answer brings no progress along.
        tiny.fetch(x)
    assert tiny.unclaimed[-1] == ["progress", stream, 2, 2, 8, 1]


def test_holes_put_handles_into_an_item(tiny, queue, address, name):
    stream = tiny.open_stream()
    x = tiny.node(stream, "node.tensor", item=floats(1, 2))
    layout = msgpack.packb(["dict", ["x", "n"], [["list", ["none"]], "int"]])
    template = layout, msgpack.packb([None, 7])
    tiny.node(stream, "node.enqueue", [[["x", 0], x]], queue, item=template)
    tiny.node(stream, "node.enqueue", [[[], x]], queue)
    with execsvc.connect(address) as svc:
        item = svc.queue(name).dequeue(timeout=20)
    assert (item["x"][0].tolist(), item["n"]) == ([1, 2], 7)
    assert tiny.dequeue(queue) == floats(1, 2)


def test_node_with_a_negative_timeout_poisons_the_stream_until_resume(tiny):
    stream = tiny.open_stream()
    tiny.node(stream, "node.tensor", item=floats(1), timeout=-1)
    behind = tiny.node(stream, "node.tensor", item=floats(2))
    first = tiny.call("stream.sync", stream, 2)
    assert first["code"] == "DEADLINE_EXCEEDED"
    with pytest.raises(Refusal, match="an earlier node failed") as inherited:
        tiny.fetch(behind)
    assert inherited.value.error["cause"] == first

    tiny.send("stream.resume", stream, 2, 2)
    assert tiny.fetch(tiny.node(stream, "node.tensor", item=floats(3))) == floats(3)
    assert tiny.call("stream.sync", stream, 3) is None


def test_freeing_a_stream_cancels_its_nodes_and_spares_its_handles(tiny, queue):
    stream = tiny.open_stream()
    x = tiny.node(stream, "node.tensor", item=floats(1))
    waiting = tiny.node(stream, "node.dequeue", queue)
    tiny.send("free", 0, [stream])
    assert tiny.fetch(x) == floats(1)
    with pytest.raises(Refusal, match="CANCELLED"):
        tiny.fetch(waiting)


def test_another_connection_cancels_a_token_and_its_child(tiny, other, queue):
    parent = tiny.new_token()
    child = tiny.new_token(parent=parent)
    waiting = tiny.start("dequeue", queue, token=child)
    tiny.call("ping", token=child)
    watch = other.start("token.watch", token=child)
    other.call("token.cancel", parent)
    for client, id in [(tiny, waiting), (tiny, parent[1]), (tiny, child[1]), (other, watch)]:
        with pytest.raises(Refusal, match="CANCELLED"):
            client.expect(id)


def test_deadline_of_a_token_ends_a_call(tiny, queue):
    with pytest.raises(Refusal, match=r"DEADLINE_EXCEEDED: .*token"):
        tiny.dequeue(queue, token=tiny.new_token(timeout=0.01))


def test_token_ends_with_its_creator(tiny, other, queue):
    token = tiny.new_token()
    waiting = other.start("dequeue", queue, token=token)
    other.call("ping", token=token)
    tiny.close()
    with pytest.raises(Refusal, match=r"CANCELLED: .*gone"):
        other.items(waiting)
