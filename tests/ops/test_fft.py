import itertools
import tracemalloc

import numpy as np
import pytest

from execsvc.errors import InvalidArgumentError
from ops.harness import check, plan_call, run, sample

DTYPES = ["f4", "f8", "c8", "c16", "i8"]


def check_fft(name, *args, **kwargs):
    check(name, *args, reference=getattr(np.fft, name), **kwargs)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transform_matches_numpy(name):
    for dtype, n, axis in itertools.product(DTYPES, [None, 0, 1, 3, 8], [0, 1, -1, 3]):
        check_fft(name, sample((4, 1, 5), dtype), n=n, axis=axis)
    for norm in ["ortho", "forward"]:
        check_fft(name, sample((0, 6)), norm=norm)
        check_fft(name, sample((2, 6)), norm=norm)


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_transform_of_several_axes_matches_numpy(name):
    choices = [(None, None), (None, (2, 0)), ((7, 2), (-1, 0)), ((2, -1), (0, 1)), ((2,), (0, 1))]
    for dtype, (s, axes) in itertools.product(DTYPES, choices):
        check_fft(name, sample((4, 3, 5), dtype), s=s, axes=axes, norm="ortho")


def test_cropping_one_axis_and_padding_another_takes_little_memory():
    x = np.ones((2000, 1))
    tracemalloc.start()
    try:
        run("fftn", x, s=(1, 2000), axes=(0, 1))
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies_match_numpy(name):
    for n, d in itertools.product([0, 1, 4, 5], [1, 0.25, 0]):
        check_fft(name, n, d=d)
    assert run(name, 4, dtype="f4")[0].dtype == np.float32


@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
@pytest.mark.parametrize("axes", [None, 0, (-1, 0), 3])
def test_shift_matches_numpy(name, axes):
    check_fft(name, np.arange(30.0).reshape(3, 2, 5), axes=axes)


@pytest.mark.parametrize(
    ("name", "x", "kwargs", "message"),
    [
        ("rfft", sample((4,), "c8"), {}, "needs real numbers"),
        ("irfft", sample((0,), "c8"), {"n": 4}, "axis 0 is empty"),
        ("fft", sample((4,)), {"norm": None}, "'backward', 'ortho' or 'forward'"),
        ("fft", sample((0, 1)), {"n": 10**9}, "in an empty array"),
        ("fftn", sample(()), {}, "at least one axis"),
    ],
)
def test_refusal_gives_the_reason(name, x, kwargs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        plan_call(name, x, **kwargs)
