import pickle

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError
from execsvc.items.codec import encode
from execsvc.items.spec import Spec, check_spec, pack_spec, unpack_spec
from support.item_strategies import arrays, dtypes, map_leaves, nests, shapes

specs = st.builds(Spec, dtypes, st.none() | shapes | st.just((None, 2)))


def check(spec, item):
    check_spec(pack_spec(spec), encode(item).layout)


@given(specs)
def test_a_spec_is_a_value(spec):
    for twin in (pickle.loads(pickle.dumps(spec)), unpack_spec(pack_spec(spec))):
        assert twin == spec
        assert hash(twin) == hash(spec)


def test_a_spec_is_frozen_and_readable():
    spec = Spec(np.float32, [None, np.int64(3)])
    assert (spec.dtype, spec.shape) == (np.dtype("f4"), (None, 3))
    assert repr(spec) == "Spec('float32', (None, 3))"
    assert repr(Spec(str, ())) == "Spec('str', ())"
    assert repr(Spec("bfloat16", None)) == "Spec('bfloat16', None)"
    with pytest.raises(AttributeError):
        spec.shape = ()


@pytest.mark.parametrize("dtype", ["float33", None, object, "(2,)f4", 3, "i4,("])
def test_bad_dtypes(dtype):
    with pytest.raises(InvalidArgumentError, match="dtype"):
        Spec(dtype, ())


@pytest.mark.parametrize("shape", [3, (-1,), (1.0,), (True,), "", b"\1", (2**63,), (1,) * 65])
def test_bad_shapes(shape):
    with pytest.raises(InvalidArgumentError, match="shape"):
        Spec("f4", shape)


def test_a_nest_holds_only_specs():
    with pytest.raises(InvalidArgumentError, match=r"spec\['a'\]\[0\].*not str"):
        pack_spec({"a": ("float32", (3,))})


@pytest.mark.slow
@given(nests(specs | st.none()))
def test_packing_is_stable(tree):
    assert pack_spec(unpack_spec(pack_spec(tree))) == pack_spec(tree)


def test_packing_is_canonical():
    packed = pack_spec({"b": [Spec("int64", [None])], "a": None})
    assert packed == pack_spec({"a": None, "b": (Spec("<i8", (None,)),)})
    assert msgpack.unpackb(packed) == [
        "dict",
        ["a", "b"],
        [None, ["tuple", [["spec", "<i8", [None]]]]],
    ]


@pytest.mark.parametrize("node", ["int", ["spec", "|O", []], ["spec", "<f4", [-1]], ["spec"]])
def test_malformed_specs(node):
    with pytest.raises(InvalidArgumentError, match="malformed spec"):
        unpack_spec(msgpack.packb(node))


@pytest.mark.slow
@given(nests(arrays()))
def test_an_item_matches_its_own_spec(item):
    check(map_leaves(lambda array: Spec(array.dtype, array.shape), item), item)


@pytest.mark.parametrize(
    ("spec", "item"),
    [
        (Spec("f8", (None, 2)), np.ones((0, 2))),
        (Spec("f8", None), np.ones((1, 2, 3))),
        (Spec("f4", ()), np.float32(1)),
        ([Spec(kind, ()) for kind in ("int64", float, bool, str, bytes)], (1, 1.0, True, "", b"")),
        (Spec("T", None), "text"),
        (Spec("str", (1,)), np.array(["any width"])),
        ({"a": None, "b": (None,)}, {"b": [None], "a": {"x": 1}}),
        (None, 1),
    ],
)
def test_matches(spec, item):
    check(spec, item)
    check(spec, item)


@pytest.mark.parametrize(
    ("spec", "item", "message"),
    [
        (Spec("f4", (2,)), np.ones(2), r"Spec\('float32', \(2,\)\), got float64\[2\]"),
        (Spec("<f8", (2,)), np.ones(2, ">f8"), ">f8"),
        (Spec("f8", (None,)), np.ones((1, 1)), r"\[1, 1\]"),
        (Spec("f8", (3,)), np.ones(2), r"\[2\]"),
        (Spec("int32", ()), 1, "Python int"),
        (Spec("int64", ()), True, "Python bool"),
        (Spec("int64", (None,)), 1, "Python int"),
        (Spec("int64", (None,)), [1], "list of 1"),
        (Spec("U3", ()), np.array("ab"), "U2"),
        (Spec("str", ()), np.array(b"ab"), "S2"),
        (Spec("f8", None), None, "got None"),
        ({"a": None}, {"a": 1, "b": 2}, r"\['a'\].*\['a', 'b'\]"),
        ((None, None), np.ones(2), "tuple of 2"),
        ((None,), (1, 2), "tuple of 1.*tuple of 2"),
    ],
)
def test_a_mismatch_names_the_path_and_both_sides(spec, item, message):
    for _ in range(2):
        with pytest.raises(InvalidArgumentError, match=rf"item\['x'\].*{message}"):
            check({"x": spec}, {"x": item})
