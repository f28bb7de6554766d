"""Random items, and a comparison strict enough to tell any two apart."""

import struct

import ml_dtypes
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from numpy.dtypes import StringDType

UNUSUAL_DTYPES = [
    np.dtype(dtype)
    for dtype in [
        ">f8",
        ">U3",
        "g",
        "G",
        "V5",
        "V0",
        "S0",
        "U0",
        "M8",
        "M8[s]",
        "M8[1000ms]",
        ">m8[25us]",
        ml_dtypes.bfloat16,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e5m2,
        ml_dtypes.int4,
        [],
        [("empty", "S0"), ("x", "u1")],
        [(("a title", "x"), "<f4"), ("y", ml_dtypes.bfloat16)],
        [("points", [("xy", ">f4", (2,)), ("seen", "M8[D]")], (3, 2)), ("name", "U4")],
        np.dtype([("a", "u1"), ("b", "<i8")], align=True),
        {"names": ["a", "b"], "formats": ["u1", "<i8"], "offsets": [0, 8], "itemsize": 16},
        {"names": ["late", "early"], "formats": ["<i2", "<i4"], "offsets": [2, 0], "itemsize": 9},
        ("<u4", [("r", "u1"), ("g", "u1"), ("b", "u1"), ("a", "u1")]),
    ]
]
STRING_DTYPES = [
    StringDType(),
    StringDType(coerce=False),
    StringDType(na_object=None),
    StringDType(na_object=float("nan"), coerce=False),
    StringDType(na_object="missing"),
]

dtypes = st.one_of(
    npst.scalar_dtypes(),
    npst.byte_string_dtypes(max_len=4),
    npst.unicode_string_dtypes(max_len=4),
    npst.array_dtypes(max_size=3, allow_subarrays=True),
    st.sampled_from(UNUSUAL_DTYPES),
    st.sampled_from(STRING_DTYPES),
)
shapes = npst.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
plain_values = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**64 - 1),
    st.floats(),
    st.text(max_size=20),
    st.binary(max_size=20),
)


def random_array(dtype, shape, seed=0):
    random = np.random.default_rng(seed)
    size = int(np.prod(shape))
    if dtype.kind in "TU" and dtype.itemsize:
        words = ["", "a", "é☃", "long " * 9, *([dtype.na_object] if has_na(dtype) else [])]
        picks = random.integers(len(words), size=size)
        return np.array([words[pick] for pick in picks], dtype).reshape(shape)
    memory = random.integers(2 if dtype.kind == "b" else 256, size=size * dtype.itemsize)
    return np.ndarray(shape, dtype, memory.astype(np.uint8))


def has_na(dtype):
    return hasattr(dtype, "na_object")


@st.composite
def arrays(draw, shapes=shapes):
    dtype, shape, seed = draw(dtypes), draw(shapes), draw(st.integers(0, 9))
    order = draw(st.sampled_from(["c", "transposed", "reversed"])) if shape else "c"
    if order == "transposed":
        return random_array(dtype, shape[::-1], seed).T
    array = random_array(dtype, shape, seed)
    return array[::-1] if order == "reversed" else array


scalars = st.builds(
    lambda dtype, seed: random_array(dtype, (), seed)[()],
    npst.scalar_dtypes(),
    st.integers(0, 9),
)


def nests(leaves):
    return st.recursive(
        leaves,
        lambda children: st.one_of(
            st.lists(children, max_size=3),
            st.lists(children, max_size=3).map(tuple),
            st.dictionaries(st.text(max_size=3), children, max_size=3),
        ),
        max_leaves=6,
    )


items = nests(st.one_of(arrays(), scalars, plain_values))


def map_leaves(function, tree):
    if type(tree) is dict:
        return {key: map_leaves(function, child) for key, child in tree.items()}
    if type(tree) in (tuple, list):
        return type(tree)(map_leaves(function, child) for child in tree)
    return function(tree)


def contents(array):
    if array.dtype.kind == "T":
        return repr(array.tolist())
    if array.dtype.names is not None:
        return [contents(array[name]) for name in array.dtype.names]
    return array.tobytes() if array.nbytes else b""


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_same(list(actual.values()), list(expected.values()))
    elif isinstance(expected, (tuple, list)):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, (np.ndarray, np.generic)):
        assert (actual.dtype, repr(actual.dtype)) == (expected.dtype, repr(expected.dtype))
        assert actual.shape == expected.shape
        assert contents(np.asarray(actual)) == contents(np.asarray(expected))
    elif isinstance(expected, float):
        assert struct.pack("d", actual) == struct.pack("d", expected)
    else:
        assert actual == expected


def body_of(encoded):
    """Return the body, after checking that every way to get it agrees."""
    body = encoded.tobytes()
    assert len(body) == encoded.nbytes
    buffers = encoded.buffers()
    assert all(view.ndim == 1 and view.format == "B" for view in buffers)
    assert b"".join(buffers) == body
    dirty = np.full(encoded.nbytes, 0xA5, np.uint8)
    encoded.write_into(dirty)
    assert dirty.tobytes() == body
    return body
