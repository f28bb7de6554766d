"""What functions may do on the daemon's loop, where every client waits for it."""

import itertools
import time

import numpy as np
import pytest

from execsvc.errors import InvalidArgumentError
from execsvc.graph import nests
from execsvc.graph.definition import Definition, structure_of_call
from execsvc.graph.graph import Graph
from execsvc.graph.packing import from_item, to_item
from execsvc.items.arraytype import ArrayType
from execsvc.ops.op import MAX_OUTPUTS
from execsvc_server.functions import library, storing
from execsvc_server.functions.callers import Errand
from execsvc_server.functions.library import Source
from execsvc_server.functions.nodes import CallNode
from execsvc_server.functions.running import Functions
from execsvc_server.memory.budget import Budget
from execsvc_server.settings import Settings
from execsvc_server.streams.executor import Executor
from execsvc_server.streams.values import Value
from support.stepped_scheduler import SteppedScheduler

BUDGET = Budget(2**30)


@pytest.fixture
def functions():
    return Functions(Settings())


def definition(reads=0, constant=(1.0,)):
    """It returns a constant."""
    feeds = dict.fromkeys(range(1, reads + 1), ArrayType(np.dtype("f8"), ()))
    graph = Graph(feeds, {0: np.asarray(constant)}, (), (0,))
    names = tuple(f"v{each}" for each in feeds)
    return Definition(graph, structure_of_call(), nests.ARRAY, names, (), ())


def define(functions, jit=False, **options):
    facts = {"name": "f", "jit": jit}
    entry = functions.entry_of(to_item(definition(**options)), facts, None, BUDGET)
    functions.library.add(entry, Source("f", 1), BUDGET)
    functions.library.program_for(entry, BUDGET, None)
    return entry


def test_reads_are_bounded():
    from_item(to_item(definition(reads=MAX_OUTPUTS)))
    with pytest.raises(InvalidArgumentError, match=f"reads.* at most {MAX_OUTPUTS}"):
        from_item(to_item(definition(reads=MAX_OUTPUTS + 1)))


def test_a_call_that_reads_many_variables_is_not_cheap(functions):
    assert functions.cheap_program(define(functions, reads=3)) is not None
    assert functions.cheap_program(define(functions, reads=1000)) is None


def test_a_cheap_program_that_is_evicted_meanwhile_is_not_compiled_again(functions):
    entry = define(functions)
    cheap = functions.cheap_program(entry)
    functions.library.clear_caches()
    (result,) = functions.call(entry, [], Errand(), BUDGET, cheap)
    assert (result.array.tolist(), entry.compilations) == ([1], 1)


def test_a_compiled_call_is_cheap_only_after_a_quick_run_and_beside_no_thread(monkeypatch):
    pytest.importorskip("jax")
    threads = []
    functions = Functions(Settings(), lambda: not threads)
    entry = define(functions, jit=True)

    def is_cheap_after_a_run_of(nanoseconds):
        monkeypatch.setattr(time, "perf_counter_ns", itertools.count(1, nanoseconds).__next__)
        functions.call(entry, [], Errand(), BUDGET)
        return functions.cheap_program(entry) is not None

    assert functions.cheap_program(entry) is None
    assert is_cheap_after_a_run_of(1000)
    assert not is_cheap_after_a_run_of(2_000_000)
    threads.append("another stream's call")
    assert not is_cheap_after_a_run_of(1000)


def test_stats_do_not_describe_the_signature_again(functions, monkeypatch):
    entry = define(functions)
    monkeypatch.delattr(library, "describe_signature")
    assert entry.stats()["signature"] == "()"


def test_a_function_is_stored_without_packing_its_graph_again(functions):
    define(functions).definition = None
    stored, restarted = storing.stored_form(functions.library, "f"), Functions(Settings())
    storing.restore(restarted, "f", stored, BUDGET, BUDGET)
    (entry,) = restarted.library.find("f")
    assert restarted.call(entry, [], Errand(), BUDGET)[0].array.tolist() == [1]


def test_a_function_too_large_to_store_is_not_even_encoded(functions, monkeypatch):
    define(functions, constant=np.zeros(storing.MAX_STORED_BYTES, np.uint8))
    monkeypatch.delattr(storing, "encode")
    assert storing.stored_form(functions.library, "f") is None


def test_a_backlog_of_cheap_calls_gives_up_the_loop_by_the_clock(functions, monkeypatch):
    entry, scheduler, turns = define(functions), SteppedScheduler(), []
    monkeypatch.setattr(time, "monotonic", lambda: entry.calls * 0.0006)
    monkeypatch.setattr(scheduler, "soon", turns.append)
    executor = Executor(scheduler, lambda: None)
    function = Value(None)
    for _ in range(10):
        executor.submit(CallNode([function], [Value(executor)], functions, BUDGET))
    function.fill(entry, None)
    function.set()
    calls = []
    while turns:
        turns.pop()()
        calls.append(entry.calls)
    assert calls == [2, 4, 6, 8, 10]
