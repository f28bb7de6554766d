"""What the protocol reference says of functions is enough to use them. Bad ones are refused."""

import msgpack
import pytest

from support.daemons import DaemonProcess
from wire.tiny_client import Refusal, floats

ARRAY = ["array"]
ONE_ARGUMENT = ["tuple", [], [["tuple", [], [ARRAY]], ["dict", [], []]]]
ADD, NEGATE = ["add", [0, 1], b"", [2]], ["negative", [2], b"", [3]]
GOOD = {
    "format": 1,
    "feeds": [[0, "<f4", [2]]],
    "numbers": [[1, "float", "0.5"]],
    "arrays": [],
    "nodes": [ADD, NEGATE],
    "fetches": [3],
    "arguments": ONE_ARGUMENT,
    "results": ARRAY,
}


@pytest.fixture
def address(small_daemon):
    yield small_daemon.unix
    small_daemon.check_log()


def carried(description):
    """The item `(description, [])`."""
    return msgpack.packb(["tuple", ["bytes", ["list", []]]]), msgpack.packb([description])


def register(tiny, changes=None, item=None, **facts):
    """Return the function's handle, or raise why it was refused."""
    item = item or carried(msgpack.packb(GOOD | (changes or {})))
    if len(item[1]) > 2**15:
        item = item[0], tiny.transfer(item[1])
    stream = tiny.open_stream()
    function = tiny.node(stream, "node.define", [], facts, item=item)
    if (error := tiny.call("stream.sync", stream, 1)) is not None:
        raise Refusal("error", error)
    return function


def call(tiny, function, item, outputs=1):
    stream = tiny.open_stream()
    x = tiny.node(stream, "node.tensor", item=item)
    result = tiny.node(stream, "node.call", function, [x], outputs)
    tiny.new_id()
    return tiny.fetch(result)


@pytest.mark.parametrize("nodes", [[ADD, NEGATE], [NEGATE, ADD]], ids=["in order", "out of order"])
def test_function_is_defined_called_and_listed(tiny, name, nodes):
    function = register(tiny, {"nodes": nodes}, name=name)
    assert call(tiny, function, floats(1, 2)) == floats(-1.5, -2.5)
    assert name in tiny.call("function.list")
    assert len(tiny.items(tiny.start("function.get", name))) == 1
    tiny.call("function.delete", name)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"nodes": [["add", [0, 3], b"", [2]], NEGATE]}, "has a cycle"),
        ({"nodes": [ADD, ["negative", [3], b"", [3]]]}, "has a cycle"),
        ({"nodes": [ADD, ["launch", [2], b"", [3]]]}, "launch"),
        ({"nodes": [ADD, ["negative", [2, 2], b"", [3]]]}, "negative takes"),
        ({"nodes": [ADD, ["negative", [2], b"", [3, 4]]]}, "1 outputs here, not 2"),
        ({"nodes": [ADD, ["sum", [2], msgpack.packb({"axis": [4]}), [3]]]}, "node 1 .*axis"),
        ({"nodes": [ADD, NEGATE, NEGATE]}, "makes value 3 twice"),
        ({"nodes": [ADD]}, "value 3, which nothing makes"),
        ({"nodes": [ADD, ["negative", [2.0], b"", [3]]]}, "malformed"),
        ({"nodes": None}, "malformed"),
        ({"feeds": [[0, "<f4", [-2]]]}, "no shape"),
        ({"feeds": [[0, "<f4", [2**40, 2**40]]]}, "no array has the shape"),
        ({"feeds": [[0, "|O", [2]]]}, "dtype"),
        ({"numbers": [[1, "float", "half"]]}, "malformed"),
        ({"arrays": [9]}, "malformed"),
        ({"arguments": ARRAY}, r"not \(args, kwargs\)"),
        ({"results": ["int", "three"]}, "not a structure"),
        ({"results": ["dict", ["a", "a"], [ARRAY, ["str", ""]]]}, "not a structure"),
        ({"results": ["list", [], [ARRAY, ARRAY]]}, "its fetches are not"),
        ({"reads": ["v"]}, "its feeds are not"),
        ({"fetches": [3, 3, 3], "updates": [["v", True], ["v", False]]}, "a variable twice"),
        ({"custom_gradients": [[[0], [3], [4], [], [5]]]}, "custom gradient uses value 5"),
        ({"format": 2}, "UNIMPLEMENTED.*format 2"),
    ],
)
def test_bad_definition_is_refused_when_it_is_registered(tiny, bystander, name, changes, complaint):
    with pytest.raises(Refusal, match=complaint):
        register(tiny, changes, name=name)
    assert name not in tiny.call("function.list")


@pytest.mark.parametrize("item", [floats(1), carried(b"\xc1"), carried(b"\x91" * 5000)])
def test_what_is_no_definition_is_refused(tiny, item):
    with pytest.raises(Refusal, match="INVALID_ARGUMENT: malformed function"):
        register(tiny, item=item)


@pytest.mark.parametrize(
    "facts", [{"name": ""}, {"id": "a"}, {"origin": []}, {"jit": 1}, {"optimizers": {"a": "on"}}]
)
def test_bad_facts_are_refused(tiny, facts):
    with pytest.raises(Refusal, match="INVALID_ARGUMENT"):
        register(tiny, **facts)


@pytest.mark.slow
def test_too_many_nodes_are_refused(tiny, dial):
    chain = {"nodes": [ADD, *(["abs", [n], b"", [n + 1]] for n in range(2, 100_002))]}
    with pytest.raises(Refusal, match=r"RESOURCE_EXHAUSTED.*max_.*memory"):
        register(tiny, chain)
    with DaemonProcess() as roomy, pytest.raises(Refusal, match="limit of 100000 nodes"):
        tiny = dial(roomy.unix).greet()
        register(tiny, chain)


def test_bad_calls_are_refused(tiny):
    function = register(tiny)
    with pytest.raises(Refusal, match=r"traced for \(float32\[2\]\), and not for \(float32\[1\]\)"):
        call(tiny, function, floats(1))
    with pytest.raises(Refusal, match="has 1 results, not 2"):
        call(tiny, function, floats(1, 2), outputs=2)
    with pytest.raises(Refusal, match=r"output of node\.define"):
        call(tiny, tiny.node(tiny.open_stream(), "node.tensor", item=floats(1)), floats(1, 2))
    for handle in (function, tiny.run(tiny.open_stream(), "abs", function)):
        with pytest.raises(Refusal, match="INVALID_ARGUMENT"):
            tiny.fetch(handle)
