import numpy as np
import pytest

from execsvc import InvalidArgumentError

DRAWS = [
    ("random_uniform", (20,), {}),
    ("random_normal", (4, 5), {"dtype": "f4"}),
    ("random_integers", 20, {"high": 1000}),
    ("random_permutation", 20, {}),
]


@pytest.mark.parametrize(("op", "shape", "attributes"), DRAWS)
def test_values_depend_on_the_seed_and_nothing_else(s, op, shape, attributes):
    def draw(seed):
        return s.run(op, seed, shape, **attributes).result().tobytes()

    assert draw(7) == draw(7) == draw(np.array(7, "u1")) == draw(s.tensor(np.array([7])))
    seeds = [0, 7, -7, 7 + 2**32, np.array([7, 0]), np.array([7, 1]), np.array([0, 7])]
    assert len(set(map(draw, seeds))) == len(seeds)


def test_traced_function_draws_anew_for_each_seed(svc):
    with svc.stream() as s:
        noise = svc.function(lambda seed: s.xp.random_normal(seed, (3,)))
        for seed in range(3):
            expected = s.run("random_normal", seed, (3,)).result()
            np.testing.assert_array_equal(s.run(noise, np.array(seed)).result(), expected)


def test_values_follow_their_distributions(s):
    uniform = s.run("random_uniform", 0, 50_000, low=-1, high=3).result()
    assert np.histogram(uniform, 4, (-1, 3))[0] == pytest.approx([12_500] * 4, rel=0.04)
    normal = s.run("random_normal", 0, 50_000, mean=5, std=2).result()
    assert (normal.mean(), normal.std()) == pytest.approx((5, 2), abs=0.04)
    integers = s.run("random_integers", 0, 50_000, low=252, high=256, dtype="u1").result()
    assert np.bincount(integers)[252:] == pytest.approx([12_500] * 4, rel=0.04)
    assert sorted(s.run("random_permutation", 0, 100).result()) == list(range(100))


def test_rounding_never_reaches_the_upper_bound(s):
    values = s.run("random_uniform", 0, 1000, low=2**23, high=2**23 + 2, dtype="f4").result()
    assert set(values) == {2**23, 2**23 + 1}


@pytest.mark.parametrize("op", ["random_uniform", "random_normal"])
def test_shape_may_have_no_axes(s, op):
    assert s.run(op, 0, (), dtype="f4").result().shape == ()


@pytest.mark.parametrize(
    ("op", "seed", "attributes", "message"),
    [
        ("random_uniform", 0.5, {}, "the seed must be an int"),
        ("random_uniform", np.arange(65), {}, "1 to 64 integers"),
        ("random_uniform", 0, {"low": 1}, "low must be less than high"),
        ("random_uniform", 0, {"high": 1e300, "dtype": "f4"}, "high must be finite in float32"),
        ("random_normal", 0, {"std": -1}, "std must not be negative"),
        ("random_normal", 0, {"dtype": "i4"}, "float32 or float64"),
        ("random_integers", 0, {"high": 257, "dtype": "u1"}, "does not fit in uint8"),
    ],
)
def test_refusal_gives_the_reason(s, op, seed, attributes, message):
    with pytest.raises(InvalidArgumentError, match=message):
        s.run(op, seed, 3, **attributes).result()
