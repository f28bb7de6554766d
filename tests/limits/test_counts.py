"""Each counted thing has a limit for one client and one for the daemon."""

import contextlib
import gc
import resource

import numpy as np
import pytest

import execsvc
from execsvc import ResourceExhaustedError
from support.daemons import DaemonProcess
from support.gates import Gate
from support.processes import Child
from support.waiting import blocked, eventually

EACH, WHOLE = 3, 5


@pytest.fixture(scope="module")
def tight():
    flags = []
    for kind in ("streams", "handles", "queues", "tokens"):
        flags += [f"--max-client-{kind}={EACH}", f"--max-{kind}={WHOLE}"]
    with DaemonProcess(*flags) as daemon:
        yield daemon


class Maker:
    """Makes things of one kind on a client of its own, and proves that each works."""

    def __init__(self, target, kind):
        self.svc = execsvc.connect(target)
        self.kind = kind
        self.made = []
        self._stream = self.svc.stream() if kind == "handles" else None
        self._serial = 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        while self.made:
            self.drop()
        self.svc.close()

    def make(self):
        self.made.append(getattr(self, f"_make_{self.kind}")())

    def drop(self):
        thing = self.made.pop()
        if self.kind == "queues":
            thing.delete()
        del thing
        self.svc.ping()

    def _make_streams(self):
        stream = self.svc.stream()
        stream.tensor(np.arange(3))
        stream.sync()
        return stream

    def _make_handles(self):
        handle = self._stream.tensor(np.arange(3))
        self._stream.sync()
        return handle

    def _make_queues(self):
        self._serial += 1
        return self.svc.queue(f"q{id(self)}-{self._serial}")

    def _make_tokens(self):
        token = self.svc.cancel_token()
        self.svc.ping(cancel=token)
        return token


@pytest.mark.parametrize("kind", ["streams", "handles", "queues", "tokens"])
def test_a_greedy_client_stops_at_its_share_and_two_at_the_daemons_limit(tight, kind):
    with Maker(tight.unix, kind) as greedy, Maker(tight.tcp, kind) as other:
        for _ in range(EACH):
            greedy.make()
        with pytest.raises(ResourceExhaustedError, match=f"max_client_{kind} of {EACH}"):
            greedy.make()
        for _ in range(WHOLE - EACH):
            other.make()
        with pytest.raises(ResourceExhaustedError, match=f"daemon's max_{kind} of {WHOLE}"):
            other.make()

        greedy.drop()
        other.make()
    with execsvc.connect(tight.unix) as svc:
        eventually(lambda: not svc.stats()[kind])


def test_fetching_a_refused_handle_gives_the_reason_and_frees_what_it_carried(tight):
    with execsvc.connect(tight.tcp) as svc:
        s = svc.stream()
        held = [s.tensor(np.float32(each)) for each in range(EACH)]
        s.sync()
        used = svc.stats()["memory"]["used"]
        refused = s.tensor(np.ones(2**18))

        with pytest.raises(ResourceExhaustedError, match="max_client_handles"):
            refused.result()
        assert [each.result() for each in held] == [0, 1, 2]
        assert svc.stats()["memory"]["used"] == used


def test_cells_and_dead_letter_queues_count_as_queues(tight):
    with execsvc.connect(tight.unix) as svc:
        jobs, cell = svc.queue("jobs", max_attempts=1), svc.latest("cell")
        cell.set(1)
        cell.set(2)
        with pytest.raises(ResourceExhaustedError, match=r"cell 'more'.*max_client_queues"):
            svc.latest("more").set(1)

        cell.delete()
        jobs.delete()
        svc.queue("jobs.dead").delete()
        assert svc.queues() == []


@pytest.mark.slow
def test_durable_queues_come_back_whole_under_a_lower_limit(start_daemon, tmp_path):
    first = start_daemon("--data-dir", tmp_path)
    with execsvc.connect(first.unix) as svc:
        for name in "abc":
            svc.queue(name, durable=True).enqueue(name)
    first.stop()

    with execsvc.connect(start_daemon("--data-dir", tmp_path, "--max-queues=2").unix) as svc:
        assert [svc.queue(name).dequeue() for name in "abc"] == list("abc")
        with pytest.raises(ResourceExhaustedError, match="max_queues of 2"):
            svc.queue("d")


@pytest.mark.slow
def test_waiting_calls_are_limited_and_leases_can_still_be_ended(start_daemon):
    daemon = start_daemon("--max-client-calls=2")
    with execsvc.connect(daemon.unix) as svc, execsvc.connect(daemon.unix) as other:
        jobs, empty = svc.queue("jobs"), svc.queue("empty")
        jobs.enqueue("job")
        lease = jobs.lease()
        waiting = blocked(empty, empty.dequeue)

        for call in (
            empty.dequeue,
            lambda: empty.writer().close(),
            lambda: empty.reader().get(),
            svc.latest("cell").get,
        ):
            with pytest.raises(ResourceExhaustedError, match="max_client_calls is 2"):
                call()
        with pytest.raises(ResourceExhaustedError) as refused:
            jobs.enqueue("more")
        assert refused.value.enqueued == 0

        lease.ack(forward=(jobs, "result"))
        other.queue("empty").enqueue("item")
        assert waiting.result() == "item"


def hold_a_connection(target):
    with execsvc.connect(target):
        print("connected")
        input()


@pytest.mark.slow
def test_connections_are_limited_for_a_process_and_for_the_daemon(start_daemon):
    daemon = start_daemon("--max-client-connections=2", "--max-connections=3")
    with execsvc.connect(daemon.unix) as first, execsvc.connect(daemon.unix):
        with pytest.raises(ResourceExhaustedError, match="max_client_connections is 2"):
            execsvc.connect(daemon.unix)
        with Child(hold_a_connection, daemon.unix) as other:
            assert other.line() == "connected"
            with pytest.raises(ResourceExhaustedError, match="max_connections of 3"):
                execsvc.connect(daemon.tcp)
        eventually(lambda: first.stats()["clients"] == 2)
        execsvc.connect(daemon.tcp).close()


@pytest.mark.slow
def test_few_descriptors_lower_the_connections_so_that_none_runs_out(start_daemon):
    daemon = start_daemon(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    clients = []
    with pytest.raises(ResourceExhaustedError, match="ulimit -n"):
        for target in [daemon.unix, daemon.tcp] * 32:
            clients.append(execsvc.connect(target))

    for number, svc in enumerate(clients):
        with svc:
            svc.queue("q").enqueue(np.full(2**16, number))
            assert svc.queue("q").dequeue()[0] == number
    assert len(clients) == 10


@pytest.mark.slow
def test_nesting_past_the_setting_is_refused_on_every_way_in(start_daemon):
    with execsvc.connect(start_daemon("--max-nesting=2").unix) as svc:
        q, deep = svc.queue("q"), [[[1]]]

        def put():
            with q.writer() as writer:
                writer.put(deep)

        for call in (
            put,
            lambda: q.enqueue(deep),
            lambda: q.enqueue_batch([[[np.arange(2)]]]),
            lambda: svc.latest("cell").set(deep),
            lambda: svc.stream().enqueue(q, deep).result(),
        ):
            with pytest.raises(ResourceExhaustedError, match="max_nesting"):
                call()
        q.enqueue([[1]])
        assert q.size() == 1


def test_a_refused_stream_leaves_the_clients_others_working(tight):
    with execsvc.connect(tight.unix) as svc:
        *streams, refused = [svc.stream() for _ in range(EACH + 1)]

        with pytest.raises(ResourceExhaustedError, match="max_client_streams"):
            refused.tensor(np.float32(1)).result()
        assert [s.tensor(np.float32(1)).result() for s in streams] == [1] * EACH


@pytest.mark.slow
def test_streams_past_the_limit_on_threads_take_turns(start_daemon):
    with execsvc.connect(start_daemon("--max-client-threads=1").unix) as svc:
        streams = [svc.stream() for _ in range(6)]
        gate = Gate(svc, svc.stream())
        totals = [s.run("sum", gate.node @ gate.node) for s in streams]
        gate.open(np.ones((400, 400)))

        assert [total.result() for total in totals] == [400**3] * 6


@pytest.mark.slow
def test_names_and_statistics_outgrow_one_frame(start_daemon):
    names = [f"{number:04}".ljust(255, "\N{GRINNING FACE}") for number in range(4200)]
    with execsvc.connect(start_daemon().tcp) as svc:
        for name in names:
            svc.queue(name)
        svc.queue(names[-1]).enqueue(1)
        svc.latest("cell").set(1)

        stats = svc.stats()
        assert svc.queues() == list(stats["queues"]) == names
        assert stats["queues"][names[-1]]["size"] == 1
        assert list(stats["cells"]) == ["cell"]


def test_catching_a_refusal_frees_the_handles_without_a_collection(tight):
    def overrun(svc):
        with svc.stream() as s:
            return [s.tensor(np.ones(1)) for _ in range(2 * EACH)]

    gc.disable()
    try:
        with execsvc.connect(tight.unix) as svc:
            with contextlib.suppress(ResourceExhaustedError):
                overrun(svc)
            eventually(lambda: svc.stats()["handles"] == 0)
    finally:
        gc.enable()


def test_a_token_counts_while_a_child_keeps_it(tight):
    with execsvc.connect(tight.unix) as svc:
        token = svc.cancel_token()
        with pytest.raises(ResourceExhaustedError, match="max_client_tokens"):
            for _ in range(EACH):
                token = token.child()
                svc.ping(cancel=token)


@pytest.mark.parametrize("is_killed", [False, True])
def test_tokens_with_time_left_go_with_their_client(tight, is_killed):
    def make_tokens(target, count):
        with execsvc.connect(target) as svc:
            tokens = [svc.cancel_token(timeout=10**6) for _ in range(count)]
            for token in tokens:
                svc.ping(cancel=token)
            input("made\n")

    with execsvc.connect(tight.unix) as svc:
        for _ in range(2):  # Together they are over the daemon's limit.
            eventually(lambda: svc.stats()["tokens"] == 0)
            with Child(make_tokens, tight.unix, EACH) as child:
                child.expect("made")
                assert svc.stats()["tokens"] == EACH
                if not is_killed:
                    child.tell()
                    child.finish()
