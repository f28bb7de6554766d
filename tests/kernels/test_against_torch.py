import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc import InvalidArgumentError
from kernels.cases import CASES, noise
from ops.harness import run

torch = pytest.importorskip("torch")
functional = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def in_torch(op, x, *others, **attributes):
    axis = attributes.pop("axis", -1)
    if op == "layer_norm":
        return functional.layer_norm(x, x.shape[np.min(axis) :], *others, **attributes)
    if op == "top_k":
        return torch.topk(x, dim=axis, **attributes).values
    if op == "resize":
        return functional.interpolate(x, **{"mode": "bilinear"} | attributes)
    if op.endswith("softmax"):
        attributes["dim"] = axis
    return getattr(functional, op)(x, *others, **attributes)


def compare(s, op, arrays, attributes, tolerance=1e-9):
    tensors = [torch.tensor(each, requires_grad=True) for each in arrays]
    expected = in_torch(op, *tensors, **attributes)
    (weights,) = noise(tuple(expected.shape), dtype=arrays[0].dtype)
    wanted = [expected, *torch.autograd.grad(expected, tensors, torch.tensor(weights))]

    handles = [s.tensor(each) for each in arrays]
    with s.tape() as tape:
        tape.watch(handles)
        result = s.run(op, *handles, **attributes)
    result = result[0] if op == "top_k" else result
    found = [result, *tape.gradient([result], handles, output_gradients=[weights])]
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(
            ours.result(), theirs.detach(), tolerance, tolerance, strict=True
        )


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-4), ("f8", 1e-9)])
@pytest.mark.parametrize(("op", "shapes", "attributes"), CASES, ids=str)
def test_value_and_gradients_match_torch(s, op, shapes, attributes, dtype, tolerance):
    compare(s, op, noise(*shapes, dtype=dtype), attributes, tolerance)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("op", "shapes", "attributes"),
    [
        ("conv2d", [(40, 8, 20, 20), (4, 8, 3, 3), (4,)], {"padding": 1}),
        ("conv2d", [(2, 8, 260, 260), (4, 4, 3, 3)], {"padding": 2, "stride": 2, "groups": 2}),
        ("conv1d", [(1, 2, 30_000), (3, 2, 33)], {"padding": "same"}),
        ("resize", [(2, 3, 300, 400)], {"size": (31, 57), "antialias": True}),
        ("top_k", [(70, 5000)], {"k": 7}),
    ],
    ids=str,
)
def test_work_done_in_pieces_matches_torch(s, op, shapes, attributes):
    compare(s, op, noise(*shapes), attributes)


def test_max_pooling_sends_the_gradient_to_the_first_of_equals_or_to_a_nan(s):
    x = np.zeros((1, 1, 5, 5))
    x[0, 0, :2], x[0, 0, 3, 3] = -np.inf, np.nan
    compare(s, "max_pool2d", [x], {"kernel_size": 3, "stride": 2, "padding": 1})


small = st.integers(1, 5)


@pytest.mark.slow
@given(st.sampled_from(["max_pool1d", "avg_pool1d"]), small, small, small, small, st.booleans())
def test_pooling_takes_the_windows_that_torch_takes(op, length, size, stride, side, ceil_mode):
    (x,) = noise((1, 2, length))
    window = {"kernel_size": size, "stride": stride, "padding": side // 2, "ceil_mode": ceil_mode}
    try:
        expected = in_torch(op, torch.tensor(x, requires_grad=True), **window).detach()
    except RuntimeError:
        with pytest.raises(InvalidArgumentError):
            run(op, x, **window)
    else:
        np.testing.assert_allclose(run(op, x, **window)[0], expected, strict=True)


@pytest.mark.slow
@given(small, small, small, small, small)
def test_convolution_takes_the_windows_that_torch_takes(length, size, stride, side, dilation):
    x, weight = noise((1, 2, length + 3), (3, 2, size))
    window = {"stride": stride, "padding": side - 1, "dilation": dilation}
    try:
        expected = in_torch("conv1d", torch.tensor(x), torch.tensor(weight), **window)
    except RuntimeError:
        with pytest.raises(InvalidArgumentError, match="does not fit"):
            run("conv1d", x, weight, **window)
    else:
        np.testing.assert_allclose(run("conv1d", x, weight, **window)[0], expected, atol=1e-12)


@given(st.sampled_from(["nearest", "nearest-exact"]), st.integers(1, 99), st.integers(1, 99))
def test_nearest_pixel_is_the_one_that_torch_takes(mode, old, new):
    x = np.arange(old, dtype="f4").reshape(1, 1, 1, old)
    expected = in_torch("resize", torch.tensor(x), size=(2, new), mode=mode)
    np.testing.assert_array_equal(run("resize", x, (2, new), mode=mode)[0], expected, strict=True)


@pytest.mark.parametrize("antialias", [False, True])
def test_bytes_are_resized_to_within_one_level_of_torch(s, antialias):
    x = np.random.default_rng(0).integers(0, 256, (1, 3, 40, 50), "u1")
    expected = in_torch("resize", torch.tensor(x), size=(17, 64), antialias=antialias).numpy()
    found = s.run("resize", x[0].transpose(1, 2, 0), (17, 64), antialias=antialias, axes=(0, 1))
    assert found.dtype == np.uint8
    assert abs(found.result().astype(int) - expected[0].transpose(1, 2, 0)).max() <= 1
