"""What each pass removes and what it must leave, through a daemon."""

import numpy as np
import pytest

import execsvc
from execsvc.graph.graph import MAX_GRAPH_NODES
from execsvc.graph.passes.names import BUILT_IN
from support.graphs import bits

NONE = dict.fromkeys(BUILT_IN, "off")
EDGES = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, 3], np.float32)
WHOLE = np.arange(-4, 4)
MATRIX = np.random.default_rng(0).normal(size=(67, 67)).astype(np.float32)


@pytest.fixture(scope="module")
def svc(daemon):
    with execsvc.connect(daemon.unix) as client:
        yield client


@pytest.fixture
def s(svc):
    with svc.stream() as stream:
        yield stream


@pytest.fixture
def optimized(svc, s, name):
    """Runs it with and without the passes, compares the bits, and returns its statistics."""

    def run(python, *arrays, **choices):
        function = svc.function(python, name, optimizers=choices)
        plain = svc.function(python, optimizers=NONE)
        expected = bits(s.run(plain, *arrays).result())
        for _ in range(2):
            assert bits(s.run(function, *arrays).result()) == expected
        return svc.cache_stats()["functions"][name][0]

    return run


def test_pruning_drops_what_no_result_needs(optimized):
    entry = optimized(lambda x: [x * 3 + 2, -x][1], EDGES)
    assert (entry["nodes"], entry["nodes_run"], entry["failures"]) == (3, 1, [])
    assert entry["optimizers"]["pruning"] == {
        "state": "on",
        "nodes_removed": 2,
        "constants_removed": 2,
        "constants_added": 0,
    }


def test_constants_are_folded(optimized, s):
    entry = optimized(lambda x: x + s.run("sqrt", s.run("arange", 8.0) * 2), EDGES)
    assert entry["nodes_run"] == 1
    assert entry["optimizers"]["constant_folding"]["nodes_removed"] == 3


def test_a_small_constant_is_not_folded_into_a_large_one(optimized, s):
    entry = optimized(lambda x: x + s.run("sum", s.run("ones", (1000, 1000))), EDGES)
    assert entry["nodes_run"] == 3


def test_a_node_that_fails_when_folded_fails_in_the_call(svc, s, name):
    function = svc.function(lambda x: x + s.run("take", WHOLE, np.array([99])), name)
    with pytest.raises(execsvc.InvalidArgumentError, match=r"take: .*99"):
        function(WHOLE).result()
    assert svc.cache_stats()["functions"][name][0]["failures"] == []


@pytest.mark.slow
def test_folded_constants_are_charged_and_leave_room_for_the_call(start_daemon):
    table = np.ones(2**17)  # 1 MiB
    daemon = start_daemon("--max-memory", "16MiB", "--max-shared-memory", "0")
    with execsvc.connect(daemon.unix) as svc, svc.stream() as s:

        def python(x):
            for factor in range(2, 40):
                x = x + s.run("sum", s.run("multiply", table, factor) * x)
            return x

        function = svc.function(python, "f")
        assert function(np.float64(0)).result() == 0
        (entry,) = svc.cache_stats()["functions"]["f"]
        folded = entry["optimizers"]["constant_folding"]["nodes_removed"]
        assert folded == 2  # A quarter of what the client's 12 MiB have free.
        used = svc.stats()["memory"]["used"]
        svc.clear_caches()
        assert (used - svc.stats()["memory"]["used"]) // table.nbytes == folded


def test_equal_nodes_and_equal_constants_are_merged(optimized, s):
    def python(x):
        return s.run("exp", x + s.run("ones", 8)) / s.run("exp", x + np.ones(8))

    entry = optimized(python, EDGES)
    assert entry["nodes_run"] == 3
    assert entry["optimizers"]["common_subexpressions"]["constants_removed"] == 1


def test_constants_that_are_equal_only_as_numbers_stay_apart(optimized, s):
    zeros = [0.0, -0.0, np.array(0.0), np.array(-0.0), 0, False]
    entry = optimized(lambda x: s.run("stack", [x * zero for zero in zeros]), WHOLE)
    assert entry["optimizers"]["common_subexpressions"]["nodes_removed"] == 0


@pytest.mark.parametrize(
    ("python", "array"),
    [
        (lambda x: 1 * x * 1.0 / 1, EDGES),
        (lambda x: (x - 0) + -0.0, EDGES),
        (lambda x: +(-(-x)), EDGES),  # noqa: B002
        (lambda x: x * np.float32(1), EDGES),
        (lambda x: ((0 + x - 0) // 1) ** 1 | 0, WHOLE),
        (lambda x: ~~x << 0, WHOLE),
    ],
)
def test_ops_that_give_back_their_input_are_removed(optimized, python, array):
    assert optimized(python, array)["nodes_run"] == 0


@pytest.mark.parametrize(
    ("python", "array"),
    [
        (lambda x: x + 0, EDGES),
        (lambda x: x - -0.0, EDGES),
        (lambda x: x * 0, EDGES),
        (lambda x: x - x, EDGES),
        (lambda x: 0 - x, EDGES),
        (lambda x: x // 1, EDGES / 2),
        (lambda x: x * 1, EDGES.astype(np.complex64)),
        (lambda x: x * np.float64(1), EDGES),
        (lambda x: x * np.ones((1, 1), np.float32), EDGES),
        (lambda x: x * 1.0, WHOLE),
        (lambda x: x / 1, WHOLE),
        (lambda x: x + 0, WHOLE > 0),
    ],
)
def test_algebra_that_would_change_a_bit_or_a_type_is_left(optimized, python, array):
    assert optimized(python, array)["nodes_run"] == 1


def test_a_copy_stays_if_a_sum_would_add_its_original_in_another_order(optimized, s):
    def python(x):
        return s.run("sum", s.run("broadcast_to", x, (67, 67, 67)) * 1)

    assert optimized(python, MATRIX)["nodes_run"] == 3


def test_the_factors_of_a_symmetric_product_are_not_merged(optimized, s):
    assert optimized(lambda x: (x * 2) @ s.run("matrix_transpose", x * 2), MATRIX)["nodes_run"] == 4


def test_a_reused_buffer_does_not_change_the_order_of_a_sum(optimized, s):
    entry = optimized(lambda x: s.run("sum", s.run("matrix_transpose", x) * 2 + x, axis=0), MATRIX)
    assert entry["optimizers"]["buffer_reuse"]["buffers_reused"] == 1


def test_a_buffer_that_a_view_can_see_is_not_reused(optimized, s):
    def python(x):
        doubled = x * 2
        view = s.run("flip", s.run("reshape", doubled, (8,)))
        return s.run("stack", [doubled + 1, view])

    assert optimized(python, EDGES)["optimizers"]["buffer_reuse"]["buffers_reused"] == 0


@pytest.mark.slow
def test_a_long_chain_needs_one_buffer_beside_its_input(start_daemon):
    def python(x):
        for _ in range(50):
            x = x * 2 - 1
        return x

    flags = ["--max-memory=11MiB", "--max-client-memory=11MiB", "--max-shared-memory=0"]
    with execsvc.connect(start_daemon(*flags).unix) as svc, svc.stream() as s:
        x = s.run("ones", 2**19)  # 4 MiB
        assert s.run("all", svc.function(python)(x) == x).result()
        svc.function(python, optimizers={"buffer_reuse": "off"})(x)
        with pytest.raises(execsvc.ResourceExhaustedError, match="needs 8388608 bytes"):
            s.sync()


@pytest.mark.slow
def test_every_pass_takes_a_graph_of_the_largest_size(optimized, s):
    def python(x):
        step = s.run("ones", 8, dtype=WHOLE.dtype)
        for _ in range(MAX_GRAPH_NODES // 6):
            step = -step
            x = (x + step) * 1 - (x + step) + x
        return x

    entry = optimized(python, WHOLE)
    assert (entry["nodes_run"], entry["failures"]) == (3 * (MAX_GRAPH_NODES // 6), [])


@pytest.mark.parametrize("off", BUILT_IN)
def test_each_pass_can_be_switched_off_alone(optimized, off):
    reports = optimized(lambda x: x * 2, EDGES, **{off: "off"})["optimizers"]
    assert [name for name, report in reports.items() if report["state"] == "off"] == [off]


def test_an_unknown_pass_is_refused_with_the_nearest(svc):
    with pytest.raises(execsvc.InvalidArgumentError, match="nearest is 'constant_folding'"):
        svc.function(lambda x: x, optimizers={"folding": "off"}).trace(EDGES)


@pytest.mark.slow
def test_a_function_overrides_the_daemon_unless_it_says_default():
    with execsvc.connect("local", optimizer=["pruning=off", "buffer_reuse=default"]) as svc:
        for choice, nodes_run in (("default", 2), ("off", 2), ("on", 1)):
            function = svc.function(
                lambda x: [x * 3, -x][1], choice, optimizers={"pruning": choice}
            )
            function(WHOLE).result()
            assert svc.cache_stats()["functions"][choice][0]["nodes_run"] == nodes_run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"optimizer": "prunning=off"}, "bad optimizer .* nearest is 'pruning'"),
        ({"optimizer": "pruning"}, "on, off or default"),
        ({"optimizer": ["pruning=on", "pruning=off"]}, "named twice"),
        ({"plugin": "absent"}, "bad plugin .* no package has an entry point 'absent'"),
    ],
)
def test_a_bad_setting_stops_the_start(settings, cause):
    with pytest.raises(execsvc.Error, match=cause):
        execsvc.connect("local", **settings)
