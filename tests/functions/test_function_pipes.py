"""A function in a pipe."""

import numpy as np
import pytest

import execsvc
from execsvc import InvalidArgumentError, NotFoundError, Spec
from support.functions import calls_of, endless, listed, slow_input
from support.gates import new_queue
from support.pipes import put
from support.waiting import eventually, wait_for_stats

SPEC = {"x": Spec("f8", (2,)), "n": Spec("i8", ()), "label": Spec("U", ())}


def item(n):
    return {"x": np.full(2, float(n)), "n": n, "label": f"item {n}"}


def scaled(item):
    return {"y": item["x"] * item["n"]}


def take(queue, count):
    return [queue.dequeue(timeout=20)["y"][0] for _ in range(count)]


def waits_for(pipe, text):
    eventually(lambda: text in (pipe.stats()["waiting_for"] or ""), describe=pipe.stats)


def test_pipe_traces_from_the_spec_keeps_order_and_outlives_its_author(daemon, svc, name):
    source, sink = new_queue(svc, spec=SPEC), new_queue(svc, capacity=8)
    with execsvc.connect(daemon.tcp) as author:
        f = author.function(scaled, name=name)
        author.pipe(name, source=source, through=f, sink=sink, keep=("label", "n"))
    put(source, map(item, range(300)))
    source.close()
    assert [(each["y"].tolist(), each["n"], each["label"]) for each in sink] == [
        ([n * n] * 2, n, f"item {n}") for n in range(300)
    ]
    svc.pipe(name).wait()
    wait_for_stats(svc.pipe(name), through=f"function:{name}", forwarded=300, state="finished")


def test_item_of_no_signature_is_set_aside_and_others_pick_theirs(svc, other, name):
    source, sink, errors = (new_queue(svc) for _ in range(3))
    other.function(lambda x: (x + 1, "done"), name=name).trace(np.ones(1)).trace(np.ones(2))
    svc.pipe(name, source=source, through=svc.get_function(name), sink=sink, errors=errors)
    put(source, [np.ones(2), np.ones(3), {"x": b""}, np.ones(1)])
    source.close()
    assert [(y.tolist(), word) for y, word in sink] == [([2, 2], "done"), ([2], "done")]
    first, second = errors.peek(2)
    assert "the item is float64[3], which matches no signature" in first.error
    assert "it has (float64[1]), (float64[2])" in first.error
    assert "{'x': bytes}" in second.error


def test_failed_item_stops_the_pipe_and_later_ones_update_nothing(svc, s, name):
    source, sink, v = new_queue(svc), new_queue(svc), svc.variable(name, np.int64(0))
    f = svc.function(lambda i: s.assign_add(v, s.tensor(np.arange(3))[i]), name=name)
    put(source, [1, 2, 7, 1, 1])
    pipe = svc.pipe(name, source=source, through=f.trace(np.int64(0)), sink=sink)
    with pytest.raises(InvalidArgumentError, match="stays at the head"):
        pipe.wait(timeout=20)
    assert (sink.size(), source.size(), listed(s.read(v))) == (2, 3, 3)


def test_pipe_waits_for_what_is_missing_and_follows_a_redefinition(svc, s, name):
    source, sink, v = new_queue(svc, spec=SPEC), new_queue(svc), svc.variable(name, np.zeros(2))

    def running_total(item):
        s.assign_add(v, item["x"])
        return {"y": s.read(v)}

    f = svc.function(running_total, name=name)
    pipe = svc.pipe(name, source=source, through=f, sink=sink, keep="label")
    v.delete()
    put(source, map(item, range(200)))
    waits_for(pipe, "no variable named")
    assert name in str(svc.inspect()["waits"])
    svc.variable(name, np.zeros(2))
    assert take(sink, 200) == np.cumsum(range(200)).tolist()
    f.delete()
    source.enqueue(item(3))
    waits_for(pipe, "no function named")
    svc.function(scaled, name=name).trace({"x": SPEC["x"], "n": SPEC["n"]})
    assert take(sink, 1) == [9]
    pipe.cancel()


@pytest.mark.slow
def test_cancelled_pipe_stops_its_function_and_gives_the_item_back(start_daemon):
    with execsvc.connect(start_daemon().tcp) as svc:
        source, f = svc.queue("in"), svc.function(endless, name="f").trace(slow_input())
        source.enqueue(slow_input())
        pipe = svc.pipe("p", source=source, through=f, sink=svc.queue("out"))
        eventually(lambda: calls_of(svc, "f"))
        pipe.cancel()
        assert source.size() == 1
        source.delete(), f.delete()
        eventually(lambda: svc.stats()["memory"]["used"] == 0, describe=svc.stats)


@pytest.mark.slow
def test_results_that_wait_for_the_sink_take_only_a_share_of_memory(start_daemon):
    with execsvc.connect(start_daemon("--max-memory=128MiB").tcp) as svc:
        source, sink = svc.queue("in"), svc.queue("out", capacity=1)
        f = svc.function(lambda x: x.__array_namespace__().ones(2**18) * x, name="f")
        put(source, map(np.float64, range(70)))
        svc.pipe("p", source=source, through=f.trace(np.float64(1)), sink=sink)
        for n in range(70):
            assert sink.dequeue(timeout=20)[0] == n
            assert svc.pipe("p").stats()["in_flight"] <= 8  # Of 2 MiB each.


@pytest.mark.slow
def test_item_that_can_never_fit_is_set_aside_and_one_that_can_waits(start_daemon):
    daemon = start_daemon("--max-memory=64MiB")
    with execsvc.connect(daemon.tcp) as svc:
        source, sink, errors = (new_queue(svc) for _ in range(3))
        f = svc.function(lambda x: x.__array_namespace__().sum(x[:, None] * x), name="f")
        f.trace(np.ones(8000)).trace(np.ones(2000))
        ballast = svc.stream().xp.ones(5 * 2**20)
        ballast[0].result()
        put(source, [np.ones(8000), np.ones(2000)])
        pipe = svc.pipe("p", source=source, through=f, sink=sink, errors=errors)
        eventually(errors.size)
        assert "can never fit in the daemon's max_memory" in errors.peek(1)[0].error
        waits_for(pipe, "max_memory")
        del ballast
        assert sink.dequeue(timeout=20) == 2000**2


def test_function_that_a_pipe_cannot_use_is_refused(svc, name):
    queues = {"source": new_queue(svc), "sink": new_queue(svc)}
    with pytest.raises(InvalidArgumentError, match="name="):
        svc.pipe(name, through=svc.function(abs), **queues)
    f = svc.function(abs, name=name)
    with pytest.raises(InvalidArgumentError, match="has not been traced"):
        svc.pipe(name, through=f, **queues)
    copy = svc.get_function(f.trace(np.ones(1)).name)
    f.delete()
    with pytest.raises(NotFoundError, match="no function named"):
        svc.pipe(name, through=copy, **queues)


@pytest.mark.parametrize(
    ("python", "complaint"),
    [(lambda item: item["x"], "must return a dict"), (lambda item: item, "also an output")],
)
def test_kept_field_needs_a_place_in_the_result(svc, name, python, complaint):
    source, f = new_queue(svc, spec=SPEC), svc.function(python, name=name)
    source.enqueue(item(1))
    pipe = svc.pipe(name, source=source, through=f, sink=new_queue(svc), keep=("n", "label"))
    with pytest.raises(InvalidArgumentError, match=complaint):
        pipe.wait(timeout=20)


@pytest.mark.slow
def test_durable_pipe_resumes_with_the_latest_definition(start_daemon, tmp_path):
    daemon = start_daemon("--data-dir", tmp_path / "data")
    with execsvc.connect(daemon.unix) as svc:
        source = svc.queue("in", durable=True, spec=SPEC)
        sink = svc.queue("out", durable=True, capacity=4)
        svc.pipe("p", source=source, through=svc.function(scaled, "f"), sink=sink, keep="label")
        bias = np.full(2, 0.5)
        svc.function(lambda item: {"y": item["x"] + bias}, name="f").trace({"x": SPEC["x"]})
        put(source, map(item, range(40)))
        assert take(sink, 5) == [n + 0.5 for n in range(5)]
    daemon.restart()
    with execsvc.connect(daemon.unix) as svc:
        svc.queue("in").close()
        assert [each["y"][0] for each in svc.queue("out")] == [n + 0.5 for n in range(5, 40)]
        svc.pipe("p").wait()
    daemon.restart()
    with execsvc.connect(daemon.unix) as svc:
        assert (svc.pipes(), svc.functions()) == ([], [])


@pytest.mark.slow
def test_declared_pipe_waits_for_its_function(start_daemon):
    table = 'p={source="in", through="function:f", sink="out"}'
    daemon = start_daemon("--queue", "in", "--queue", "out", "--pipe", table)
    with execsvc.connect(daemon.unix) as svc:
        svc.queue("in").enqueue(item(4))
        waits_for(svc.pipe("p"), "no function named 'f'")
        svc.function(scaled, name="f").trace({"x": SPEC["x"], "n": SPEC["n"]})
        assert take(svc.queue("out"), 1) == [16]
