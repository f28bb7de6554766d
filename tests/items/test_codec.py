import collections
import enum
import subprocess
import sys
import threading
import weakref

import msgpack
import numpy as np
import pytest
from hypothesis import given

from execsvc.errors import InvalidArgumentError, ResourceExhaustedError
from execsvc.items.arraytype import ArrayType
from execsvc.items.cache import BoundedCache
from execsvc.items.codec import decode, encode, plan_reservation
from execsvc.items.layout import parse_layout
from execsvc.items.spec import Spec
from support.item_strategies import (
    STRING_DTYPES,
    UNUSUAL_DTYPES,
    assert_same,
    body_of,
    items,
    random_array,
)


def round_trip(item):
    encoded = encode(item)
    return decode(encoded.layout, body_of(encoded))


@given(items)
def test_any_item_comes_back_the_same(item):
    encoded = encode(item)
    body = body_of(encoded)
    layout = parse_layout(encoded.layout)
    assert layout.fixed_bytes in (None, len(body))
    for form in (body, memoryview(body), np.frombuffer(body, np.uint8).copy()):
        layout.check(form)
        assert_same(decode(encoded.layout, form), item)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (3, 2), (70, 70)])
def test_dtypes_that_compare_equal_stay_apart(shape):
    for dtype in [np.dtype("<u4"), np.dtype("V2"), *UNUSUAL_DTYPES, *STRING_DTYPES] * 2:
        array = random_array(dtype, shape)
        assert_same(round_trip(array), array)
        assert_same(round_trip({"x": array.T}), {"x": array.T})


def test_scalars_stay_apart_from_0d_arrays_and_plain_values():
    record = np.ones((), [("a", "i4"), ("b", "f4", 2)])[()]
    item = [1.0, np.float64(1), np.array(1.0), True, 1, "é", np.str_("é"), np.bytes_(b""), record]
    assert_same(round_trip(item), item)


def test_only_the_selected_elements_travel():
    image = np.arange(10_000).reshape(100, 100)
    for view in (
        image[10:20, 5:9],
        image.T,
        image[::-1, ::-3],
        np.broadcast_to(image[0], (3, 100)),
    ):
        assert encode(view).nbytes == view.nbytes
        assert_same(round_trip(view), view)


def test_the_encoding_is_the_documented_one():
    encoded = encode({"x": np.arange(3, dtype="u1"), "t": (np.float32(1), "hi", np.zeros(0, "?"))})
    members = [["scalar", "<f4"], "str", ["array", "|b1", [0]]]
    assert msgpack.unpackb(encoded.layout) == [
        "dict",
        ["x", "t"],
        [["array", "|u1", [3]], ["tuple", members]],
    ]
    assert encoded.tobytes() == b"\0\1\2" + bytes(13) + b"\0\0\x80\x3f" + msgpack.packb(["hi"])
    assert parse_layout(encoded.layout).tree == {
        "x": ArrayType(np.dtype("u1"), (3,)),
        "t": (ArrayType(np.dtype("f4"), ()), str, ArrayType(np.dtype("?"), (0,))),
    }


def test_plain_values_do_not_change_the_layout():
    assert encode((1, "a", b"")).layout == encode((2**40, "longer", b"x")).layout


def test_subclasses_arrive_as_their_base():
    point = collections.namedtuple("Point", "x y")(enum.IntEnum("Level", "LOW").LOW, 2)
    item = collections.OrderedDict(p=point, u=collections.UserDict(a=np.ones(2).view(np.recarray)))
    assert_same(round_trip(item), {"p": (1, 2), "u": {"a": np.ones(2)}})


def test_arrays_decoded_from_bytes_are_writable_and_aligned():
    for array in [*round_trip([np.ones(3, "u1"), np.ones(2, "c16")]), round_trip(np.ones(2))]:
        assert array.flags.writeable
        assert array.ctypes.data % 16 == 0


def test_buffers_view_contiguous_arrays():
    array = np.ones((3, 4), "M8[s]")
    assert np.shares_memory(encode(array).buffers()[0], array)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("sliced", [False, True])
def test_a_slice_of_a_decoded_array_keeps_the_body_object_alive(nested, sliced):
    encoded = encode([np.arange(4)] if nested else np.arange(4))
    body = np.zeros(64, np.uint8)[:32] if sliced else np.frombuffer(bytearray(32), np.uint8)
    encoded.write_into(body)
    item = decode(encoded.layout, body)
    kept, alive = (item[0] if nested else item)[1:], weakref.ref(body)
    assert np.shares_memory(kept, body)
    del item, body
    assert alive() is not None
    del kept
    assert alive() is None


def test_renaming_fields_affects_no_later_item():
    array = np.zeros(2, [("a", [("inner", "i4")])])
    received = round_trip(array)
    received.dtype["a"].names = ("changed",)
    received.dtype.names = ("b",)
    assert_same(round_trip(array), array)
    array.dtype.names = ("c",)
    assert round_trip(array).dtype.names == ("c",)


@pytest.mark.parametrize(
    ("leaf", "message"),
    [
        (lambda: 0, "type function"),
        (np.array([threading.Lock()]), "object.*StringDType"),
        (np.zeros(1, [("a", "O")]), "Python objects"),
        (np.ma.masked_array([1], [True]), "masked.*filled"),
        (np.array(["a"], np.dtypes.StringDType(na_object=...)), "na_object"),
        ({1: 2}, "keys must be str"),
        ({1}, "type set"),
        (1j, "type complex"),
        (2**64, "64 bits"),
        (-(2**63) - 1, "64 bits"),
        ("\udc80", "surrogate"),
    ],
)
def test_a_refusal_names_the_path_and_the_cause(leaf, message):
    with pytest.raises(InvalidArgumentError, match=rf"item\['a'\]\[1\]: .*{message}"):
        encode({"a": (0, leaf)})


def test_limits():
    item = 0
    for _ in range(32):
        item = [item]
    assert round_trip(item) == item
    loop = []
    loop.append(loop)
    for too_deep in ([item], loop):
        with pytest.raises(ResourceExhaustedError, match=r"32 deep.*max_nesting"):
            encode(too_deep)
    with pytest.raises(InvalidArgumentError, match="use an array"):
        encode([0.0] * 200_000)
    with pytest.raises(InvalidArgumentError, match="not valid Unicode"):
        encode({"\udc80": 0})


def test_a_cache_is_bounded_in_entries_and_bytes():
    few, small = BoundedCache(max_entries=4), BoundedCache(max_bytes=40)
    for key in range(100):
        for cache in (few, small):
            cache.put(key, key, 10)
            assert cache.get(key) == key
            assert len(cache) <= 4


def test_plain_numpy_items_load_no_optional_library():
    code = (
        "import sys, numpy; from execsvc.items import batches, codec, spec\n"
        "e = codec.encode({'x': numpy.ones(2), 'n': 1}); codec.decode(e.layout, e.tobytes())\n"
        "spec.Spec('float32', ())\n"
        "assert not {'torch', 'ml_dtypes'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "extra", [None, {}, {"camera": 3, "pose": np.ones(3, "f2"), "tags": ["a", np.int8(1)]}]
)
def test_a_filled_reservation_equals_the_encoded_item(extra):
    plan = plan_reservation({"image": Spec("uint8", (3, 3)), "more": (Spec(">f8", ()),)}, extra)
    target = np.full(plan.nbytes, 0xA5, np.uint8)
    item = plan.open(target)
    item["image"][...] = 7
    item["more"][0][...] = 2
    expected = {"image": np.full((3, 3), 7, "u1"), "more": (np.array(2, ">f8"),), **(extra or {})}
    assert_same(item, expected)
    assert (plan.layout, target.tobytes()) == (encode(expected).layout, encode(expected).tobytes())


def test_a_bare_spec_reserves_a_bare_array():
    plan = plan_reservation(Spec("bfloat16", (4,)), None)
    target = np.zeros(plan.nbytes, np.uint8)
    plan.open(target)[:] = 2
    assert decode(plan.layout, target).tolist() == [2] * 4


@pytest.mark.parametrize(
    ("specs", "extra", "message"),
    [
        (Spec("u1", (None,)), None, "unknown"),
        (Spec("u1", None), None, "unknown"),
        ({"a": Spec("str", (1,))}, None, r"specs\['a'\].*unknown"),
        (Spec("T", (1,)), None, "unknown"),
        (Spec("f8", (2**62, 4)), None, "too large"),
        ({"a": None}, None, "expected a Spec"),
        (Spec("u1", ()), {"a": 1}, "dict of specs"),
        ({"a": Spec("u1", ())}, {"a": 1}, "both"),
        ({"a": Spec("u1", ())}, [1], "must be a dict"),
        ({"a": Spec("u1", ())}, {"b": print}, r"extra\['b'\]"),
    ],
)
def test_bad_reservations(specs, extra, message):
    with pytest.raises(InvalidArgumentError, match=message):
        plan_reservation(specs, extra)
