import contextlib
import tracemalloc

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError, ResourceExhaustedError
from execsvc.items.batches import encode_batch, row_spans, stack_items
from execsvc.items.codec import decode, encode
from execsvc.items.dtypes import parse_dtype
from execsvc.items.layout import parse_layout
from execsvc.items.spec import unpack_spec
from support.item_strategies import items


def nested(wrap, innermost):
    for _ in range(40):
        innermost = wrap(innermost)
    return innermost


@pytest.mark.parametrize(
    "described",
    [
        *["O", "|O", "|O8", "f4", "|f4", "<f3", "i4,O", "(2,)<f4", "<f4\n", "T", "", "finfo"],
        *["<M8[0s]", "<M8[xx]", "<U4294967297", "<U1073741824", "float8_e9m9", None, 4, b"<f4"],
        ["subarray", "<f4", [2]],
        ["string", 1],
        ["string", True, 1.5],
        ["struct", "|V8", False, [["a", "|O", 0, None]]],
        ["struct", "|V16", False, [["a", ["string", True], 0, None]]],
        ["struct", "|V4", False, [["a", "<f8", 0, None]]],
        ["struct", "|V4", False, [["a", "<f4", -1, None]]],
        ["struct", "|V8", False, [["a", "<f4", 0, None], ["a", "<f4", 4, None]]],
        ["struct", "|V8", True, [["a", "<f4", 1, None]]],
        ["struct", "|V8", False, [["a", ["subarray", "<f4", [2**31, 2**20]], 0, None]]],
        ["struct", "int4", False, []],
        nested(lambda inner: ["struct", "|V1", False, [["a", inner, 0, None]]], "|u1"),
    ],
    ids=lambda described: repr(described)[:60],
)
def test_bad_dtypes(described):
    with pytest.raises(InvalidArgumentError):
        parse_dtype(described)


@pytest.mark.parametrize(
    "node",
    [
        *[None, "complex", [], {}, [[]], ["tuple"], ["list", "int"], ["array", "<f4"]],
        *[["array", "<f4", shape] for shape in (3, [-1], [1.0], [True], [None], [1] * 65)],
        ["array", "<f4", [0, 2**62]],
        ["list", [["array", "|u1", [2**62]]] * 2],
        ["scalar", ["string", True]],
        ["dict", ["a", "a"], ["int", "int"]],
        ["dict", [b"a"], ["int"]],
        ["dict", ["a"], []],
    ],
    ids=lambda node: repr(node)[:60],
)
def test_bad_layouts(node):
    with pytest.raises(InvalidArgumentError, match="malformed layout"):
        parse_layout(msgpack.packb(node))


def test_empty_items_that_pad_to_more_than_any_memory_are_refused():
    items = [(encode(np.empty(shape, "u1")).layout, b"") for shape in ((0, 2**30), (2**30, 0))]
    with pytest.raises(ResourceExhaustedError, match="no memory"):
        stack_items(items, pad=0)


def test_padding_empty_arrays_of_vast_strings_takes_no_memory():
    items = [(msgpack.packb(["array", "<U100000000", [0, width]]), b"") for width in (1, 2)]
    tracemalloc.start()
    try:
        assert stack_items(items, pad="a").shape == (2, 0, 2)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_nesting_past_the_fixed_limit_names_the_setting():
    packed = msgpack.packb(nested(lambda inner: ["list", [inner]], "int"))
    for parse in (parse_layout, unpack_spec):
        with pytest.raises(ResourceExhaustedError, match="max_nesting"):
            parse(packed)


@pytest.mark.parametrize(
    ("item", "depth"), [(np.zeros(2), 0), ((), 1), ({"a": 1}, 1), ([1, {"a": (2,)}, []], 3)]
)
def test_a_layout_knows_its_depth(item, depth):
    assert parse_layout(encode(item).layout).depth == depth


@pytest.mark.parametrize(
    "packed",
    [b"", b"\xc1", b"\xa3int\0", b"\xa1\xff", b"\x91" * 5000, bytes(2**20 + 1), "int", [], None],
    ids=lambda packed: repr(packed)[:20],
)
def test_bytes_that_describe_nothing(packed):
    for parse in (parse_layout, unpack_spec):
        with pytest.raises(InvalidArgumentError):
            parse(packed)


@pytest.mark.parametrize(
    ("item", "body"),
    [
        (np.ones(2), bytes(15)),
        (np.ones(2), bytes(17)),
        (np.str_("a"), b"\xff" * 4),
        (1, b""),
        (1, msgpack.packb(1)),
        (1, msgpack.packb([True])),
        (1, msgpack.packb([1, 2])),
        (1, msgpack.packb([[1]])),
        (1, msgpack.packb([1]) + b"\0"),
        ("a", b"\x91\xa1\xff"),
        (np.array(["a"], "T"), msgpack.packb([None])),
        (np.array(["a", "b"], "T"), msgpack.packb(["a", b"b"])),
    ],
)
def test_bad_bodies(item, body):
    layout = encode(item).layout
    with pytest.raises(InvalidArgumentError, match="body"):
        parse_layout(layout).check(body)
    with pytest.raises(InvalidArgumentError, match="body"):
        decode(layout, body)


@pytest.mark.parametrize("value", [{}, [], msgpack.ExtType(1, b""), msgpack.Timestamp(1)])
def test_any_admits_only_plain_values(value):
    with pytest.raises(InvalidArgumentError):
        parse_layout(msgpack.packb("any")).check(msgpack.packb([value]))


@st.composite
def damaged(draw, data):
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(st.binary(max_size=2)) + data[start + draw(st.integers(0, 2)) :]


@given(items, st.booleans(), st.data())
def test_whatever_passes_the_check_decodes(item, damage_layout, data):
    layout, body = encode(item).layout, encode(item).tobytes()
    if damage_layout:
        layout = data.draw(damaged(layout))
    else:
        body = data.draw(damaged(body))
    try:
        parse_layout(layout).check(body)
    except InvalidArgumentError:
        with pytest.raises(InvalidArgumentError):
            decode(layout, body)
    else:
        decode(layout, body)


@pytest.mark.parametrize("batch", [np.ones((3, 2)), ["a", "b", "c"]])
@pytest.mark.parametrize("count", [-1, 0, 2, 4, 10**6, 10**6 + 1, 3.0, None])
def test_a_batch_with_the_wrong_count(batch, count):
    encoded = encode_batch(batch)
    with pytest.raises(InvalidArgumentError):
        row_spans(parse_layout(encoded.layout), encoded.tobytes(), count)


@given(st.data())
def test_every_row_of_an_accepted_batch_decodes(data):
    encoded = encode_batch((np.ones(3, "u1"), ["a", None, "ccc"]))
    body, spans = data.draw(damaged(encoded.tobytes())), []
    with contextlib.suppress(InvalidArgumentError):
        spans = row_spans(parse_layout(encoded.layout), body, 3)
    for start, nbytes in spans:
        decode(encoded.layout, body[start : start + nbytes])
