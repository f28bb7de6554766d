import ml_dtypes
import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError
from execsvc.items.batches import check_pad, encode_batch, row_spans, stack_items
from execsvc.items.codec import decode, encode
from execsvc.items.layout import parse_layout
from support.item_strategies import (
    STRING_DTYPES,
    UNUSUAL_DTYPES,
    arrays,
    assert_same,
    body_of,
    map_leaves,
    nests,
    plain_values,
    random_array,
    shapes,
)


def split(batch):
    encoded = encode_batch(batch)
    body = body_of(encoded)
    spans = row_spans(parse_layout(encoded.layout), body, encoded.count)
    assert all(start % 16 == 0 for start, _ in spans)
    return [(encoded.layout, body[start : start + nbytes]) for start, nbytes in spans]


def rows_of(batch):
    return [decode(*row) for row in split(batch)]


def stack(items, **options):
    return stack_items([(each.layout, each.tobytes()) for each in map(encode, items)], **options)


@pytest.mark.slow
@given(st.integers(0, 4), st.data())
def test_splitting_gives_the_rows_and_stacking_gives_the_batch(count, data):
    columns = arrays(shapes.map(lambda shape: (count, *shape)))
    batch = {"first": data.draw(columns), "rest": data.draw(nests(columns))}
    expected = [map_leaves(lambda column, i=i: column[i, ...], batch) for i in range(count)]
    if count and data.draw(st.booleans()):
        batch["labels"] = [f"row {index}" * index for index in range(count)]
        for row, label in zip(expected, batch["labels"], strict=True):
            row["labels"] = label
    assert_same(rows_of(batch), expected)
    assert [body for _, body in split(batch)] == [encode(row).tobytes() for row in expected]
    if count:
        assert_same(stack_items(split(batch)), batch)


@pytest.mark.parametrize("shape", [(3,), (2, 3), (2, 70, 70)])
def test_every_unusual_dtype_survives_a_batch(shape):
    for dtype in UNUSUAL_DTYPES + STRING_DTYPES:
        batch = random_array(dtype, shape)
        assert_same(stack_items(split(batch)), batch)


@given(st.lists(plain_values, max_size=5))
def test_a_list_of_plain_values_is_a_column(values):
    assert_same(rows_of(values), values)


def test_the_batch_encoding_is_the_documented_one():
    assert encode_batch(np.array([1, 2], "u1")).tobytes() == b"\1" + bytes(15) + b"\2" + bytes(15)
    rows = [msgpack.packb([value]) for value in ("a", None)]
    encoded = encode_batch(["a", None])
    assert msgpack.unpackb(encoded.layout) == "any"
    assert encoded.tobytes() == np.array([3, 2], "<u8").tobytes() + b"".join(
        row.ljust(16, b"\0") for row in rows
    )


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"a": np.ones(2), "b": ["x"]}, r"batch\['b'\]: has 1 rows.*has 2"),
        (np.array(1), "0-d array"),
        ({"a": np.ones(2), "b": 3}, r"batch\['b'\]: a single int"),
        (("a", "b"), "a single str"),
        ([np.float64(1)], "a single float64"),
        ([1, 2**70], r"batch\[1\].*64 bits"),
        ([print], "builtin_function"),
        (np.zeros((1_000_001, 0)), "limit is 1000000"),
    ],
)
def test_bad_batches(batch, message):
    with pytest.raises(InvalidArgumentError, match=message):
        encode_batch(batch)


def test_plain_leaves_stack_to_arrays_or_lists_that_split_again():
    items = [
        (True, 1, 0.5, np.int8(1), "a", b"a", None),
        (False, 2, 1.5, np.int8(2), None, b"", "b"),
    ]
    expected = (
        *(np.array(column) for column in ([True, False], [1, 2], [0.5, 1.5])),
        np.array([1, 2], "i1"),
        *(["a", None], [b"a", b""], [None, "b"]),
    )
    assert_same(stack(items), expected)
    assert_same(stack_items(split(expected)), expected)
    assert_same(stack([1, np.int64(2), np.array(3)]), np.arange(1, 4))
    assert_same(stack_items(split([1, None])), [1, None])


def test_dict_order_may_differ():
    stacked = stack(
        [{"a": 1, "b": np.ones(1)}, {"b": np.zeros(1), "a": 2}, {"a": 3, "b": np.ones(1)}]
    )
    assert_same(stacked, {"a": np.arange(1, 4), "b": np.array([[1.0], [0.0], [1.0]])})


@pytest.mark.parametrize("size", [1, 1000])
def test_a_stack_of_one_is_a_copy(size):
    body = np.zeros(size * 8, np.uint8)
    stacked = stack_items([(encode(np.ones(size)).layout, body)])
    assert stacked.flags.writeable
    assert not np.shares_memory(stacked, body)


def test_strings_widen():
    narrow = np.ndarray((1,), ">U0")
    stacked = stack([np.array(["a"], ">U1"), np.array(["bcd"], ">U3"), narrow])
    assert_same(stacked, np.array([["a"], ["bcd"], [""]], ">U3"))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=5))
def test_padding_fills_every_axis(sizes):
    rows = [random_array(np.dtype(">i4"), shape, seed) for seed, shape in enumerate(sizes)]
    expected = np.full((len(rows), *np.max(sizes, axis=0)), -1, ">i4")
    for index, row in enumerate(rows):
        expected[index, : len(row), : row.shape[1]] = row
    assert_same(stack(rows, pad=-1), expected)


@pytest.mark.parametrize(
    ("dtype", "pad"),
    [
        *((dtype, 0) for dtype in ("U2", "S2", "T", "?", "M8[s]", "i4,f4", ml_dtypes.bfloat16)),
        *[("f4", 0.1), ("f2", -np.inf), (ml_dtypes.bfloat16, np.nan), ("c8", 1j), ("?", True)],
        *[("u8", 2**64 - 1), ("i1", 2.0), ("i1", np.int64(-3)), ("U3", "ab"), ("S1", b"x")],
        *[("T", "<pad>"), ("M8[s]", np.datetime64("NaT")), ("m8[ms]", np.timedelta64(1, "s"))],
        (np.dtypes.StringDType(na_object=np.nan, coerce=False), np.nan),
    ],
)
def test_pads_that_fit(dtype, pad):
    stacked = stack([np.zeros(1, dtype), np.zeros(2, dtype)], pad=pad)
    expected = np.zeros((2, 2), dtype)
    if not (type(pad) is int and pad == 0):
        expected[0, 1] = pad
    assert_same(stacked, expected)


@pytest.mark.parametrize(
    ("dtype", "pad"),
    [
        *[("u1", -1), ("u1", 256), ("i4", 0.5), ("i8", np.nan), ("i8", 2**70), ("?", 2)],
        *[("f2", 1e9), ("f4", 1j), ("f4", "1"), ("U1", "ab"), ("U1", 1), ("S1", "a"), ("T", 1)],
        *[("M8[s]", 1), ("m8[s]", np.timedelta64(1, "ms")), ("i4,i4", 1)],
    ],
)
def test_pads_that_do_not_fit(dtype, pad):
    with pytest.raises(InvalidArgumentError, match="cannot hold"):
        stack([np.zeros(1, dtype), np.zeros(2, dtype)], pad=pad)


def test_a_pad_need_not_fit_arrays_that_are_not_ragged():
    rows = [(np.ones(size, "i1"), np.ones(1, "u1")) for size in (1, 2)]
    assert stack(rows, pad=-1)[0].tolist() == [[1, -1], [1, 1]]


def test_a_pad_is_one_value():
    with pytest.raises(InvalidArgumentError, match="pad must be"):
        check_pad([0])


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (np.ones(1), np.ones(2), r"float64\[1\] in item 0.*float64\[2\] in item 2.*pad=0"),
        (np.ones(1), np.ones((1, 1)), r"float64\[1\].*float64\[1, 1\]"),
        (np.ones(1, "<f4"), np.ones(1, ">f4"), "float32.*>f4"),
        (np.ones(1, "M8[s]"), np.ones(1, "M8[1000ms]"), "1000ms"),
        (1, 1.0, "int.*float"),
        (None, 1, "None.*int"),
        ("a", np.ones(1), "str.*float64"),
        ({"a": 1}, {"b": 1}, r"\['a'\].*\['b'\]"),
        ((1,), (1, 2), "tuple of 1.*tuple of 2"),
        ((1,), 1, "tuple of 1.*int"),
    ],
)
def test_a_mismatch_names_the_path_and_both_sides(first, second, message):
    with pytest.raises(InvalidArgumentError, match=rf"item\['x'\].*{message}"):
        stack([{"x": first}, {"x": first}, {"x": second}])


def test_an_int_beyond_int64_does_not_wrap():
    with pytest.raises(InvalidArgumentError, match="too large for int64"):
        stack([1, 2**63])


def test_the_size_is_checked_before_allocating():
    def refuse(nbytes):
        raise MemoryError(nbytes)

    rows = [(np.zeros((2**24, 0), "u1"), 1), (np.zeros((0, 2**24), "u1"), 2)]
    with pytest.raises(MemoryError, match=f"^{2**49 + 16}$"):
        stack(rows, pad=0, check_size=refuse)
