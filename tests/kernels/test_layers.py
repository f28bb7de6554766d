import tracemalloc

import numpy as np
import pytest

from execsvc import InvalidArgumentError
from kernels.cases import CASES, noise
from ops.harness import BFLOAT16, plan_call, run, sample, typed


@pytest.mark.parametrize(("op", "shapes", "attributes"), CASES, ids=str)
def test_every_real_dtype_gives_the_predicted_type_and_nearly_the_same_values(
    op, shapes, attributes
):
    attributes = {key: value for key, value in attributes.items() if key != "value"}
    expected = run(op, *(sample(shape, "f8") for shape in shapes), **attributes)[0]
    for dtype in ["f2", BFLOAT16, ">f4", "u1", "i4"]:
        found = run(op, *(sample(shape, dtype) for shape in shapes), **attributes)[0]
        rounding = 0.501 if found.dtype.kind in "iu" else 0.01
        np.testing.assert_allclose(found.astype("f8"), expected, rtol=0.01, atol=rounding)


@pytest.mark.parametrize(("op", "shapes", "attributes"), CASES, ids=str)
def test_empty_batch_gives_an_empty_result(op, shapes, attributes):
    x, *others = noise((0, *shapes[0]), *shapes[1:])
    attributes = {key: value for key, value in attributes.items() if (key, value) != ("axis", 1)}
    assert run(op, x, *others, **attributes)[0].size == 0


def test_activations_are_stable_at_the_extremes(s):
    x = np.float32([-np.inf, -1e4, 0, 1e4])
    assert s.run("softmax", x).result().tolist() == [0, 0, 0, 1]
    assert s.run("log_softmax", x).result().tolist() == [-np.inf, -2e4, -1e4, 0]
    assert s.run("sigmoid", x).result().tolist() == [0, 0, 0.5, 1]
    assert s.run("layer_norm", np.float32([1e6 - 1, 1e6 + 1]), eps=0).result().tolist() == [-1, 1]


@pytest.mark.parametrize("op", ["relu", "softmax", "log_softmax"])
@pytest.mark.parametrize("dtype", ["f4", "f8", ">f4"])
def test_an_activation_gives_a_large_batch_the_bits_that_it_gives_its_parts(op, dtype):
    x = np.random.default_rng(0).choice([-0.0, 0.0, -1.5, 0.3, -np.inf], (300, 3, 5)).astype(dtype)
    x[0, 0, 0], x[1, 1, 1] = np.nan, np.inf
    (whole,), parts = run(op, x), np.stack([run(op, part)[0] for part in x])
    np.testing.assert_array_equal(whole, parts, strict=True)
    assert np.array_equal(np.signbit(whole[whole == 0]), np.signbit(parts[whole == 0]))


@pytest.mark.parametrize("length", [9, 900])
@pytest.mark.parametrize("largest", [True, False])
def test_top_k_puts_the_first_of_equals_first_and_counts_nan_as_largest(s, length, largest):
    x = np.random.default_rng(0).integers(0, 4, (3, length)).astype("f4")
    for odd_one in (9, np.nan):
        x[1, 5] = odd_one
        ranks = np.nan_to_num(x, nan=9)
        expected = np.argsort(-ranks if largest else ranks, stable=True)[:, :4]
        found = s.xp.top_k(s.tensor(x), 4, largest=largest)
        np.testing.assert_array_equal(found.indices.result(), expected)
        np.testing.assert_array_equal(found.values.result(), np.take_along_axis(x, expected, -1))


def test_one_hot_adds_a_last_axis(s):
    classes = np.array([[2, 0], [1, 1]], "u1")
    expected = np.eye(3, dtype="i8")[classes]
    np.testing.assert_array_equal(s.run("one_hot", classes, 3).result(), expected, strict=True)
    assert s.run("one_hot", 1, 2, dtype=bool).result().tolist() == [False, True]


def test_convolution_takes_little_memory_beyond_its_result():
    x, weight = noise((1, 4, 256, 256), (1, 4, 9, 9), dtype="f4")
    tracemalloc.start()
    try:
        (y,) = run("conv2d", x, weight)
        run("conv_input_adjoint", y, weight, shape=x.shape)
        run("conv_weight_adjoint", y, x, shape=weight.shape)
        run("conv2d", x, weight, padding=10**9, stride=10**9)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 12 * 2**20  # All the columns at once would take 80 MB.


@pytest.mark.parametrize(
    ("op", "shape", "args"),
    [
        ("softmax", (10**12, 0), []),
        ("layer_norm", (10**12, 0), []),
        ("max_pool1d", (0, 10**12), [10**6]),
        ("avg_pool1d", (0, 10**12), [2]),
    ],
)
def test_empty_array_with_a_huge_axis_takes_no_memory(op, shape, args):
    assert run(op, np.zeros(shape), *args)[0].size == 0


def test_large_window_is_not_cheap_for_having_a_small_result():
    assert not plan_call("conv1d", typed((1, 1, 500)), typed((1, 1, 500)))[0].cheap
    assert not plan_call("max_pool1d", typed((500,)), 500)[0].cheap


IMAGE, KERNELS = sample((1, 4, 5, 5)), sample((2, 4, 3, 3))


@pytest.mark.parametrize(
    ("op", "args", "kwargs", "message"),
    [
        ("softmax", [sample((2,), "c8")], {}, "needs real numbers"),
        ("layer_norm", [sample((2,)), sample((2, 2))], {}, "broadcast to the shape of x"),
        ("top_k", [sample((2,)), 3], {}, "k is 3, but axis 0 has only 2"),
        ("one_hot", [np.array([0, 3]), 3], {}, "class 3 is out of range for num_classes=3"),
        ("one_hot", [np.array([-1]), 3], {}, "class -1 is out of range"),
        ("one_hot", [sample((2,)), 3], {}, "must be integers"),
        ("conv2d", [IMAGE, KERNELS], {"groups": 2}, "x has 4 channels, but the weight takes 8"),
        ("conv2d", [IMAGE, KERNELS], {"groups": 0}, "does not divide into 0 groups"),
        ("conv2d", [IMAGE, KERNELS], {"dilation": 3}, "a window of 7 does not fit in 5"),
        ("conv2d", [IMAGE, KERNELS], {"stride": 0}, "stride must be at least 1"),
        ("conv2d", [IMAGE, KERNELS], {"stride": 2, "padding": "same"}, "needs a stride of 1"),
        ("conv2d", [IMAGE, KERNELS, sample((3,))], {}, r"bias needs the shape \(2,\)"),
        ("conv1d", [sample((1, 1, 70_000))] * 2, {}, "at most 65536 long"),
        ("conv1d", [IMAGE, KERNELS], {}, "weight needs 3 dimensions"),
        ("conv_input_adjoint", [IMAGE, KERNELS], {"shape": IMAGE.shape}, "y needs the shape"),
        ("max_pool2d", [IMAGE, 2], {"padding": 2}, "at most half of kernel_size"),
        ("avg_pool2d", [IMAGE, (2, 2, 2)], {}, "kernel_size needs an int or a tuple of 2"),
        ("pad", [IMAGE, (1,)], {}, "two numbers for each"),
        ("pad", [IMAGE, (-3, -3)], {}, "crops more than"),
        ("pad", [IMAGE, (5, 0)], {"mode": "reflect"}, "cannot pad an axis of 5"),
        ("pad", [sample((2,), "u1"), (1, 1)], {"value": 300}, "300"),
        ("resize", [IMAGE, (0, 2)], {}, "cannot resize 5 pixels to 0"),
        ("resize", [IMAGE, 2], {}, r"\(height, width\)"),
        ("resize", [IMAGE, (2, 2)], {"mode": "nearest", "antialias": True}, "for mode='bilinear'"),
        ("resize", [IMAGE, (2, 2)], {"mode": "cubic"}, "'bilinear', 'nearest' or"),
    ],
)
def test_refusal_gives_the_reason(svc, op, args, kwargs, message):
    with pytest.raises(InvalidArgumentError, match=message), svc.stream() as s:
        s.run(op, *args, **kwargs).result()
