"""What goes into a real queue comes out the same."""

import threading

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import execsvc
from support.item_strategies import assert_same, items, map_leaves, random_array
from support.waiting import wait_for_stats

NESTED = np.dtype([("points", [("xy", ">f4", (2,)), ("seen", "M8[D]")], (3,)), ("name", "S4")])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def round_trip(q, item, **options):
    q.enqueue(item)
    return q.dequeue(**options)


def assert_usable(leaf):
    if isinstance(leaf, np.ndarray):
        assert leaf.flags.aligned
        assert leaf.flags.writeable


@pytest.mark.sampled
@settings(max_examples=settings().max_examples // 2)
@given(item=items, ballast=st.sampled_from([None, 32_700, 100_001]), session=st.booleans())
def test_any_item_comes_back_the_same_aligned_and_writable(q, item, ballast, session):
    if ballast is not None:  # So that it is too large, or nearly, to ride inside a frame.
        item = (np.ones(ballast, np.uint8), item)
    if session:
        with q.writer() as writer, q.reader() as reader:
            writer.put(item)
            received = reader.get()
    else:
        received = round_trip(q, item)
    assert_same(received, item)
    map_leaves(assert_usable, received)


@pytest.mark.sampled
@pytest.mark.parametrize("nbytes", [1000, 1_000_000])
@pytest.mark.parametrize("call", ["enqueue", "enqueue_batch", "put"])
def test_item_is_a_snapshot_of_an_array_that_is_refilled_at_once(q, call, nbytes):
    array = np.empty((1, nbytes), np.uint8)
    count = 100 if nbytes == 1000 else 25
    with q.writer() as writer:
        put = writer.put if call == "put" else getattr(q, call)
        for number in range(count):
            array[:] = number
            put(array)
        array[:] = 255
    q.close()
    assert [(item.min(), item.max()) for item in q] == [(n, n) for n in range(count)]


@pytest.mark.parametrize("width", [4, 50_000])
def test_writing_to_a_dequeued_array_changes_no_other_item(q, width):
    q.enqueue_batch(np.zeros((3, width), np.uint8))
    with q.reader(prefetch=4) as reader:
        first, second = reader.get(), reader.get()
        first += 1
    assert (first.min(), second.max(), q.dequeue().max()) == (1, 0, 0)


@pytest.mark.parametrize("side", [8, 512])
def test_only_the_selected_elements_of_a_view_travel(q, side):
    image = np.arange(side * side).reshape(side, side)
    repeated = np.broadcast_to(image[0], (8, side))
    for view in (image[: side // 2, : side // 2], image.T, image[::-1, ::-2], repeated):
        q.enqueue(view)
        assert q.stats()["bytes"] == view.nbytes
        assert_same(q.dequeue(), view)


def test_empty_and_zero_dimensional_arrays_keep_their_shape_and_dtype(q):
    for shape in [(), (0,), (2, 0)]:
        array = np.ones(shape, np.float16)
        assert_same(round_trip(q, array), array)
        q.enqueue(array)
        assert_same(q.dequeue_batch(1), array[None])


@pytest.mark.parametrize("length", [3, 40_000])
def test_unusual_dtypes_keep_their_byte_order_and_values(q, length):
    for dtype in [">f8", "?", "M8[ns]", NESTED, ml_dtypes.bfloat16, np.dtypes.StringDType()]:
        array = random_array(np.dtype(dtype), (length,))
        assert_same(round_trip(q, array), array)


def test_plain_values_may_be_larger_than_a_frame(q):
    item = {"text": "é" * 3_000_000, "blob": bytes(range(256)) * 20_000}
    assert round_trip(q, item) == item


def test_anything_with_dlpack_goes_in_as_an_array(q):
    array = np.arange(6).reshape(2, 3)

    class Foreign:
        __dlpack__ = array.__dlpack__
        __dlpack_device__ = array.__dlpack_device__

    assert_same(round_trip(q, Foreign()), array)


@pytest.mark.parametrize("session", [False, True], ids=["enqueue", "put"])
def test_unsendable_item_is_refused_by_type_and_the_next_arrives(q, session):
    refused = {
        "function": lambda: None,
        "object": np.array([threading.Lock()]),
        "(?i)masked": np.ma.masked_array([1, 2], [True, False]),
        "64": 2**64,
        "key": {1: "one"},
    }
    with q.writer() as writer:
        put = writer.put if session else q.enqueue
        for cause, item in refused.items():
            with pytest.raises(execsvc.InvalidArgumentError, match=cause):
                put(item)
        put(np.arange(3))
    q.close()
    assert_same(list(q), [np.arange(3)])


def test_one_row_of_a_torch_tensor_travels_alone(q, torch):
    tensor = torch.arange(2.0**20).reshape(1024, 1024)
    q.enqueue(tensor[5])
    assert q.stats()["bytes"] == 4096
    assert_same(q.dequeue(), tensor[5].numpy())


@pytest.mark.parametrize("step", [1, 257])
def test_torch_bfloat16_is_bit_exact(q, torch, step):
    bits = torch.arange(-(2**15), 2**15, step, dtype=torch.int16)
    as_torch = round_trip(q, bits.view(torch.bfloat16), arrays="torch")
    assert as_torch.dtype == torch.bfloat16
    assert torch.equal(as_torch.view(torch.int16), bits)
    assert_same(round_trip(q, as_torch), bits.numpy().view(ml_dtypes.bfloat16))


def test_computed_torch_tensor_arrives_detached(q, torch):
    received = round_trip(q, torch.ones(3, requires_grad=True) * 2, arrays="torch")
    assert (received.tolist(), received.requires_grad) == ([2, 2, 2], False)


@pytest.mark.parametrize("length", [4, 100_000])
def test_every_way_of_reading_can_give_torch_tensors(q, torch, length):
    for _ in range(3):
        q.enqueue({"x": np.arange(length), "name": "n"})
    with q.reader(prefetch=0, arrays="torch") as reader:
        singles = [q.dequeue(arrays="torch"), reader.get()]
    batch = q.dequeue_batch(1, arrays="torch")
    for tensor in [*(item["x"] for item in singles), batch["x"][0]]:
        assert torch.equal(tensor.add_(1), torch.arange(length) + 1)
    assert [item["name"] for item in (*singles, batch)] == ["n", "n", ["n"]]


def test_kept_torch_tensor_keeps_its_values_while_more_items_pass(q, torch):
    kept = round_trip(q, np.full(100_000, 7), arrays="torch")[10:]
    for number in range(20):
        round_trip(q, np.full(100_000, number))
    assert kept.eq(7).all()


@pytest.mark.usefixtures("torch")
def test_item_that_torch_cannot_hold_stays_queued(q):
    q.enqueue(np.array(["text"]))
    for get in (lambda: q.dequeue(arrays="torch"), q.reader(arrays="torch").get):
        with pytest.raises(execsvc.InvalidArgumentError):
            get()
        wait_for_stats(q, size=1, leased=0)
    assert q.dequeue().tolist() == ["text"]
