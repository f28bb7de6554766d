"""The batcher, against a plain list of what waits."""

import math
from collections import defaultdict

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from execsvc.serving.batcher import Batcher, Form, Waiter

ROWS = st.integers(1, 3) | st.integers(1, 10)
FORMS = st.one_of(
    st.just(Form(None, 1, 0)),
    st.builds(Form, st.sampled_from(["narrow", "wide"]), ROWS, st.just(0), st.just(())),
    st.builds(Form, st.just("padded"), ROWS, st.sampled_from([1, 5, 50, 52, 55, 400]), st.just(())),
)


class Request(Waiter):
    def __init__(self, form, priority, arrived, number):
        self.form, self.arrived = form, arrived
        self.urgency = (priority, number)

    def __repr__(self):
        return f"<{self.urgency} {self.form} at {self.arrived}>"


def rows_of(requests):
    return sum(request.form.rows for request in requests)


def by_urgency(requests):
    return sorted(requests, key=lambda request: request.urgency)


class Batching(RuleBasedStateMachine):
    @initialize(max_rows=st.integers(1, 8), max_delay=st.sampled_from([0, 0, 1, 5]))
    def start(self, max_rows, max_delay):
        self.batcher = Batcher(max_rows, max_delay)
        self.max_rows, self.max_delay = max_rows, max_delay
        self.now = 0
        self.all, self.fresh, self.retries, self.running = [], [], [], []

    @property
    def waiting(self):
        return self.fresh + [request for batch in self.retries for request in batch]

    def due_times(self):
        groups = defaultdict(list)
        for request in self.fresh:
            groups[request.form.group].append(request)
        return {
            name: -math.inf
            if name is None or not self.max_delay or rows_of(group) >= self.max_rows
            else group[0].arrived + self.max_delay
            for name, group in groups.items()
        }

    @rule(arrivals=st.lists(st.tuples(FORMS, st.sampled_from([0, 0, 0, -1, 1])), max_size=8))
    def add(self, arrivals):
        for form, priority in arrivals:
            request = Request(form, priority, self.now, len(self.all))
            self.all.append(request)
            self.fresh.append(request)
            self.batcher.add(request, priority)

    @rule(seconds=st.integers(1, 3))
    def let_time_pass(self, seconds):
        self.now += seconds

    @precondition(lambda self: self.waiting)
    @rule(data=st.data())
    def remove(self, data):
        request = data.draw(st.sampled_from(self.waiting))
        self.batcher.remove(request)
        for place in (self.fresh, *self.retries):
            if request in place:
                place.remove(request)

    @precondition(lambda self: self.running)
    @rule(cut=st.integers(0, 4))
    def fail_a_batch(self, cut):
        batch = self.running.pop()
        self.batcher.run_again([batch[:cut], batch[cut:]])
        self.retries[:0] = [batch[:cut], batch[cut:]]

    @rule(flush=st.sampled_from([False, False, False, True]))
    def take(self, flush):
        now = math.inf if flush else self.now
        batch = self.batcher.take(now)
        self.retries = [retry for retry in self.retries if retry]
        if self.retries:
            assert batch == self.retries.pop(0)
        else:
            self.check_fresh(batch, now)
            self.fresh = [request for request in self.fresh if request not in batch]
        if batch:
            self.running.append(batch)

    def check_fresh(self, batch, now):
        times = self.due_times()
        due = by_urgency(each for each in self.fresh if times[each.form.group] <= now)
        assert batch[:1] == due[:1], "the most urgent of those that are due leads"
        if not batch:
            return
        leader = batch[0].form
        group = [request for request in due if request.form.group == leader.group]
        assert len(set(batch)) == len(batch) and set(batch) <= set(group)
        assert len(batch) == 1 or rows_of(batch) <= self.max_rows
        if leader.group is None:
            assert len(batch) == 1
        elif leader.length:
            real = sum(request.form.rows * request.form.length for request in batch)
            longest = max(request.form.length for request in batch)
            assert rows_of(batch) * longest <= real * 1.15 + 16
        else:
            assert batch == group[: len(batch)]
            assert batch == group or rows_of(group[: len(batch) + 1]) > self.max_rows

    @invariant()
    def it_knows_what_waits(self):
        assert self.batcher.count == len(self.waiting)
        assert {request for request in self.all if request.waiting} == set(self.waiting)

    @invariant()
    def it_knows_when_the_next_is_due(self):
        assert self.batcher.next_due() == min(self.due_times().values(), default=math.inf)

    def teardown(self):
        """After max_delay, everything that is left comes out."""
        if hasattr(self, "batcher"):
            self.now += self.max_delay
            for _ in self.waiting:
                self.take(flush=False)
            assert not self.waiting


TestBatching = Batching.TestCase


def test_shapes_of_equal_size_that_would_pad_to_a_huge_one_do_not_share_a_batch():
    batcher = Batcher(8, 0)
    for number, extents in enumerate([(3000, 1), (1, 3000), (2990, 1)]):
        batcher.add(Request(Form("padded", 1, math.prod(extents), extents), 0, 0, number), 0)
    assert [request.form.extents for request in batcher.take(0)] == [(3000, 1), (2990, 1)]


def filled(batcher, lengths):
    for number, length in enumerate(lengths):
        batcher.add(Request(Form("padded", 1, length), 0, 0, number), 0)
    return batcher


def lengths_of(batch):
    return [request.form.length for request in batch]


def test_similar_lengths_share_a_batch():
    batcher = filled(Batcher(8, 0), [100, 10, 104, 11, 98, 9])
    assert sorted(lengths_of(batcher.take(0))) == [98, 100, 104]
    assert sorted(lengths_of(batcher.take(0))) == [9, 10, 11]


def test_an_odd_length_is_not_starved_by_a_flood_of_common_ones():
    batcher = filled(Batcher(4, 0), [10, 500])
    batches = [lengths_of(filled(batcher, [10] * 8).take(0)) for _ in range(2)]
    assert batches == [[10] * 4, [500]]
