"""Set up many of one thing, use each, and tear them all down."""

import time
from collections.abc import Callable
from contextlib import closing

import numpy as np

import execsvc
from benchmarks.trials.measuring import Effort, Figures, Missing, WrongResult
from benchmarks.trials.procfs import available_bytes, megabytes_held
from benchmarks.trials.scale.costs import PATIENCE_SECONDS, Costs, expect
from benchmarks.trials.scale.crowd import Crowd, Member

CONNECTION_ROUNDS = 3
STREAM_ROUNDS = 10
WARM_UP_SIZE = 10
POLL_SECONDS = 0.5
MIB = 2**20
ONE = np.ones(16, np.int64)


def measure(effort: Effort, subject: str, size: int) -> Figures:
    work = SUBJECTS[subject]
    with execsvc.connect("local") as svc:
        work(svc, Costs(svc), WARM_UP_SIZE)
        costs = Costs(svc)
        work(svc, costs, round(size * effort.share_of_scale))
    return costs.figures


def connections(svc: execsvc.Client, costs: Costs, count: int) -> None:
    with closing(Crowd(svc.target, count)) as crowd:
        with costs.phase("set-up", count, crowd.seconds_at_work):
            crowd.each(Member.connect)
        expect("the number of clients", svc.stats()["clients"], count + 1)
        costs.idle("idle", count, crowd.seconds_in_all)
        with costs.phase("use", count * CONNECTION_ROUNDS, crowd.seconds_at_work):
            for _ in range(CONNECTION_ROUNDS):
                crowd.each(Member.use)
        with costs.phase("tear-down", count, crowd.seconds_at_work):
            crowd.each(Member.close)
        expect("the number of clients", svc.stats()["clients"], 1)


def queues(svc: execsvc.Client, costs: Costs, count: int) -> None:
    with costs.phase("set-up", count):
        made = [svc.queue(f"queue-{number}") for number in range(count)]
    expect("the number of queues", len(svc.queues()), count)
    with costs.phase("use", count):
        for number, queue in enumerate(made):
            queue.enqueue(ONE * number)
        for number, queue in enumerate(made):
            expect("an item", queue.dequeue()[0], number)
    with costs.phase("tear-down", count):
        for queue in made:
            queue.delete()
    expect("the number of queues", len(svc.queues()), 0)


def streams(svc: execsvc.Client, costs: Costs, count: int) -> None:
    with costs.phase("set-up", count):
        made = [svc.stream() for _ in range(count)]
        totals = [stream.tensor(ONE * number) for number, stream in enumerate(made)]
        svc.sync()
    expect("the number of streams", svc.stats()["streams"], count)
    with costs.phase("use", count * STREAM_ROUNDS):
        for _ in range(STREAM_ROUNDS):
            totals = [total + 1 for total in totals]
        firsts = [total.result()[0] for total in totals]
    expect("the totals", firsts, list(range(STREAM_ROUNDS, STREAM_ROUNDS + count)))
    with costs.phase("tear-down", count):
        made.clear()
        totals.clear()
    expect("the number of streams", svc.stats()["streams"], 0)


def waiting_nodes(svc: execsvc.Client, costs: Costs, count: int) -> None:
    """A chain waits behind a dequeue. One is let through, and a second is cancelled."""
    gate, stream = svc.queue("gate"), svc.stream(in_flight=count + 2)
    one = stream.tensor(ONE)

    def chain() -> execsvc.Handle:
        total = stream.dequeue(gate)
        for _ in range(count):
            total = stream.run("add", total, one)
        return total

    with costs.phase("set-up", count):
        total = chain()
    with costs.phase("use", count):
        gate.enqueue(ONE)
        expect("the total", total.result()[0], count + 1)
    total = chain()
    svc.ping()
    with costs.phase("tear-down", count):
        stream.cancel()
        try:
            stream.sync()
        except execsvc.CancelledError:
            return
        finally:
            del total
        raise WrongResult("the cancelled nodes ran")


def queued_items(svc: execsvc.Client, costs: Costs, count: int) -> None:
    """Fill a queue, send a tenth of it round while it is full, and delete it."""
    queue, turned = svc.queue("backlog", capacity=count), count // 10
    with costs.phase("set-up", count), queue.writer() as writer:
        for number in range(count):
            writer.put(ONE * number)
    with costs.phase("use", turned), queue.writer() as writer, queue.reader() as reader:
        for number in range(turned):
            item = reader.get()
            expect("an item", item[0], number)
            writer.put(item)
    expect("the size of the queue", queue.size(), count)
    with costs.phase("tear-down", count):
        queue.delete()
        _wait_for("the items to be freed", lambda: not svc.stats()["memory"]["used"])


def tensor(svc: execsvc.Client, costs: Costs, mebibytes: int) -> None:
    """Enqueue it, take it on a stream, sum and fetch it, and wait until its pages have gone."""
    nbytes, idle_megabytes = mebibytes * MIB, megabytes_held(svc.pid)
    if available_bytes() < 3 * nbytes:
        raise Missing(f"it needs {3 * mebibytes:,} MiB of free memory")
    queue, stream = svc.queue("tensor", max_bytes=2 * nbytes), svc.stream()
    words = np.arange(nbytes // 8, dtype=np.int64)
    total = words.sum()
    with costs.phase("set-up", mebibytes):
        queue.enqueue(words)
    del words
    with costs.phase("use", mebibytes):
        handle = stream.dequeue(queue)
        expect("the daemon's sum", stream.run("sum", handle).result(), total)
        fetched = handle.result()
        expect("the client's sum", fetched.sum(), total)
    with costs.phase("tear-down", mebibytes):
        del handle, fetched
        queue.delete()
        allowed = idle_megabytes + max(mebibytes / 20, 20)
        _wait_for("the pages to go back", lambda: megabytes_held(svc.pid) < allowed)


def _wait_for(what: str, has_happened: Callable[[], bool]) -> None:
    """Asks seldom, since asking is counted too."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        time.sleep(POLL_SECONDS)
        if has_happened():
            return
        if time.monotonic() > deadline:
            raise WrongResult(f"waited {PATIENCE_SECONDS} s for {what}")


SUBJECTS: dict[str, Callable[[execsvc.Client, Costs, int], None]] = {
    "connections": connections,
    "queues": queues,
    "streams": streams,
    "nodes": waiting_nodes,
    "items": queued_items,
    "tensor": tensor,
}
