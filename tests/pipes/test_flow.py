"""Items go from a source, through a model, to a sink."""

import contextlib
import functools
import pickle

import numpy as np
import pytest

import execsvc
from support.event_loops import on_both_loops
from support.gates import new_queue
from support.item_strategies import assert_same
from support.pipes import KEEP, example, number_of, put, take, take_all
from support.processes import Child
from support.serving import PADDED, configured, counting_batches
from support.waiting import eventually, in_background, wait_for_stats


def test_results_keep_their_order_across_shapes_and_instances(svc, start, source, sink):
    p = start(through=configured(svc, "squarer", instances=2, max_batch_size=8, **PADDED))
    put(source, (example(n, length=(1, 40, 3, 200)[n % 4]) for n in range(300)))
    source.close()
    p.wait(timeout=20)
    assert take_all(sink) == list(range(300))
    expected = {"state": "finished", "forwarded": 300, "failed": 0, "in_flight": 0}
    assert expected.items() <= p.stats().items()
    assert (source.size(), source.stats()["leased"]) == (0, 0)


def test_a_backlog_runs_in_full_batches(start, m, source):
    put(source, map(example, range(960)))
    source.close()
    with counting_batches(m) as runs:
        start().wait(timeout=20)
    assert 960 / runs.total() >= 0.9 * m.config["max_batch_size"]


def test_a_lone_item_does_not_wait_for_others(start, source, sink):
    start()
    for n in range(3):
        source.enqueue(example(n))
        assert take(sink, 1) == [n]


def test_only_the_kept_fields_are_copied(start, source, sink):
    kept = {"ids": np.array([2, 3]), "about": {"camera": "door", "tags": [b"\0", None]}}
    start(keep=list(kept))
    source.enqueue(example(1) | kept)
    result = sink.dequeue(timeout=20)
    assert sorted(result) == ["about", "ids", "squares", "total"]
    assert_same({name: result[name] for name in kept}, kept)


def test_a_result_has_its_items_id(start, source, sink):
    source.enqueue(example(0), id="first")
    source.close()
    start().wait(timeout=20)
    assert [each.id for each in sink.peek(5)] == ["first"]


@pytest.mark.parametrize("model", ["one_row", "no_rows"])
def test_a_bare_array_goes_through_a_model_that_cannot_batch(svc, start, source, sink, model):
    start(through=svc.model(model), keep=())
    source.enqueue(np.ones(4, "f4"))
    assert_same(sink.dequeue(timeout=20), {"y": -np.ones(4, "f4")})


def test_text_goes_through(svc, start, source, sink):
    start(through=svc.model("echo"), keep=())
    put(source, ["é☃", {"x": ""}])
    assert [str(sink.dequeue(timeout=20)["y"]) for _ in range(2)] == ["é☃", ""]


@pytest.mark.parametrize("why", [None, "the camera broke"])
def test_the_sink_ends_as_the_source_did_after_the_last_result(start, source, sink, why):
    put(source, map(example, range(5)))
    source.close(error=why)
    waiting = in_background(start().wait)
    assert take(sink, 5) == list(range(5))
    with pytest.raises(execsvc.AbortedError if why else execsvc.QueueClosedError, match=why):
        sink.dequeue(timeout=20)
    assert (why in str(waiting.exception())) if why else (waiting.exception() is None)


def test_a_shared_sink_closes_after_its_last_source(start, queue, source, sink):
    other = queue()
    first, second = start(), start(source=other)
    source.close()
    first.wait(timeout=20)
    other.enqueue(example(1))
    other.close()
    second.wait(timeout=20)
    assert take_all(sink) == [1]


def test_two_pipes_share_the_work_of_one_source(start, source, sink):
    start(), start()
    put(source, map(example, range(300)))
    source.close()
    assert sorted(take_all(sink)) == list(range(300))


def test_a_full_sink_holds_the_source_back_and_loses_nothing(start, queue, source):
    sink = queue(capacity=3)
    put(source, map(example, range(300)))
    source.close()
    p = start(sink=sink)
    wait_for_stats(p, forwarded=3)
    assert source.size() >= 200
    assert take_all(sink) == list(range(300))


def test_queues_of_one_item_are_enough(start, queue):
    source, sink = queue(capacity=1), queue(capacity=1)
    start(source=source, sink=sink)
    in_background(put, source, map(example, range(20)))
    assert take(sink, 20) == list(range(20))


def enqueued_if_memory_allows(queue, item):
    with contextlib.suppress(execsvc.ResourceExhaustedError):
        queue.enqueue(item)
        return True


def insist_on_putting(queue, items):
    for item in items:
        eventually(functools.partial(enqueued_if_memory_allows, queue, item))


@pytest.mark.slow
@pytest.mark.parametrize("durable", [False, True])
def test_a_backlog_that_fills_the_daemons_memory_still_drains(
    start_daemon, model_flags, tmp_path, durable
):
    limits = ("--max-memory", "16MiB", "--max-shared-memory", "16MiB", "--data-dir", tmp_path)
    limits += ("--max-client-memory", "16MiB", "--max-client-shared-memory", "16MiB")
    with execsvc.connect(start_daemon(*model_flags, *limits).unix) as svc:
        source, sink = svc.queue("in", durable=durable), svc.queue("out", durable=durable)
        items = (np.full(2**18, n, "f4") for n in range(60))
        feeding = in_background(insist_on_putting, source, items)
        eventually(lambda: source.size() >= 30)
        p = svc.pipe("large", source=source, through=svc.model("repeater"), sink=sink)
        for n in range(60):
            eventually(sink.size, timeout=10, describe=p.stats)
            assert sink.dequeue()["y"][-1] == n
        feeding.result()


@pytest.mark.sampled
def test_a_pipe_outlives_its_client(svc, m, source, sink, name):
    def open_pipe(svc, name, source, m, sink):
        svc.pipe(name, source=source, through=m, sink=sink, keep=("number",)).wait()

    with Child(open_pipe, svc, name, source, m, sink) as child:
        eventually(lambda: name in svc.pipes())
        child.kill()
    source.enqueue(example(4))
    assert take(sink, 1) == [4]
    assert pickle.loads(pickle.dumps(svc.pipe(name))).stats()["state"] == "running"


def test_no_item_is_lost_over_reloads(svc, start, source, sink):
    start()
    for first in range(0, 500, 100):
        put(source, map(example, range(first, first + 100)))
        svc.load_model("squarer", {"max_batch_size": first // 100})
    source.close()
    assert take_all(sink) == list(range(500))


def test_a_pipe_waits_for_an_unloaded_model_and_says_so(svc, start, source, sink):
    p = start()
    svc.unload_model("squarer")
    put(source, map(example, range(5)))
    eventually(lambda: "not loaded" in str(p.stats()), timeout=3, describe=p.stats)
    assert (p.stats()["state"], sink.size()) == ("running", 0)
    svc.load_model("squarer")
    assert take(sink, 5) == list(range(5))


def test_an_overloaded_model_slows_its_pipes_and_fails_no_item(svc, start, source, sink):
    m = configured(svc, "squarer", max_queue=2, timeout=0.001)
    start(through=m), start(through=m)
    put(source, map(example, range(30)))
    assert sorted(take(sink, 30)) == list(range(30))


@on_both_loops
async def test_the_async_face_opens_waits_for_and_cancels_pipes(daemon, name, loop):
    async with execsvc.aconnect(daemon.tcp) as svc:
        await svc.load_model("squarer")
        source, sink = await new_queue(svc), await new_queue(svc)
        route = {"source": source, "through": await svc.model("squarer"), "sink": sink}
        await (await svc.pipe(name, **route)).cancel()
        p = await svc.pipe(name, **route, keep=KEEP)
        assert name in await svc.pipes()
        await source.enqueue(example(3))
        await source.close()
        await p.wait()
        assert (await p.stats())["forwarded"] == 1
        assert number_of(await sink.dequeue()) == 3
