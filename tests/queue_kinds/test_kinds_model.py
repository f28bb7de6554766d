"""QueueCore of every kind, step by step beside a simple model, through commits and crashes."""

import itertools
import math
import random
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from execsvc.errors import AbortedError, FailedPreconditionError, ResourceExhaustedError
from execsvc.queues import events
from execsvc.queues.core import QueueCore
from execsvc.queues.entries import UNTAGGED, Tags
from execsvc.queues.settings import BatchRule, QueueSettings
from queue_kinds.fake_ledger import Disk, FakeLedger, Item
from queue_kinds.queue_model import Job, QueueModel, Waiter, weight

MAX_BYTES = 12
COUNTERS = ("enqueued", "dequeued", "dropped", "expired", "duplicates", "dead_lettered")
picks = st.integers(0, 7)
offers = st.lists(
    st.tuples(
        st.sampled_from([1, 1, 0, 2, 7]),
        st.sampled_from([None, None, None, "a", "b", 1, 2]),
        st.sampled_from([None, -1, 1, 1.0, 2.5]),
    ),
    min_size=1,
    max_size=6,
)


def kinds(durable):
    every = st.builds(
        QueueSettings,
        name=st.just("q"),
        capacity=st.sampled_from([20, 1, 2, 4]),
        max_bytes=st.sampled_from([1000, MAX_BYTES]),
        durable=st.just(durable),
        order=st.sampled_from(["fifo", "priority", "shuffle"]),
        on_full=st.sampled_from(["block", "block", "drop_oldest"]),
        max_age=st.sampled_from([None, None, 3]),
        max_attempts=st.sampled_from([None, 1, 2]),
        dedupe_window=st.sampled_from([2, 0, 1, 100]),
        writers=st.sampled_from([None, None, 2]),
    )
    if not durable:
        return every
    # Paging is hardest where new items overtake a long backlog, so that comes up more often.
    overtaking = st.just(QueueSettings("q", durable=True, order="priority"))
    return every.filter(lambda each: not (each.is_ranked and each.drops_by_age)) | overtaking


class DeadLetters(events.Producer):
    waits_for_room = minds_closing = dedupes = False


def numbers_of(items):
    return [item.number for item in items]


def facts_of(item):
    tags = item.tags or UNTAGGED
    return (item.number, tags.id, tags.priority, tags.attempts, tags.error)


def expected_facts_of(job):
    return (job.number, job.id, job.priority, job.attempts, job.error)


class KindsMachine(RuleBasedStateMachine):
    """Plays the core's host, and gives the model the same events."""

    def create(self, queue_settings):
        self.settings, self.now = queue_settings, 1000
        self.numbers, self.offered = itertools.count(), {}
        self.model = QueueModel(queue_settings, lambda: self.now, self.shuffled_rank)

    def shuffled_rank(self, job):
        # The one thing that the model cannot know. test_orders.py checks that it is uniform.
        return self.offered[job.number].tags.rank

    def start(self, *storage):
        with mock.patch("random.Random", return_value=random.Random(self.now)):
            self.core = QueueCore(self.settings, lambda: self.now, *storage)
        self.producers = [events.Producer(), events.Producer(), DeadLetters()]
        self.waiter, self.readers, self.leases, self.exhausted = None, [], [], []
        self.alarm = math.inf

    def jobs_of(self, items):
        return [job for item in items for job in self.model.out if job.number == item.number]

    def step(self, actions, refused=()):
        """Let the model settle, and require that the core's actions say the same."""
        model = self.model
        model.settle()
        delivered, ending = [], None
        for action in actions:
            if isinstance(action, events.Delivered):
                delivered += action.entries
            elif isinstance(action, events.Ended):
                ending = "ABORTED" if isinstance(action.error, AbortedError) else "closed"
            elif isinstance(action, events.Exhausted):
                self.exhausted += action.entries
            elif isinstance(action, events.Alarm):
                self.alarm = action.at
        assert {each.producer for each in actions if isinstance(each, events.Refused)} == {*refused}
        assert list(map(facts_of, delivered)) == list(map(expected_facts_of, model.delivered))
        assert ending == model.ending
        model.delivered, model.ending = [], None
        if delivered and self.waiter not in self.readers:
            self.begin_attempts(self.core.detach(self.waiter))

    def begin_attempts(self, items):
        self.core.note_attempt(items)
        self.leases += items
        for job in self.jobs_of(items):
            job.attempts += 1

    def take_leases(self, pick, count):
        start = pick % len(self.leases)
        taken = self.leases[start : start + count]
        del self.leases[start : start + count]
        return taken

    @rule(pick=st.sampled_from([0, 0, 0, 1, 1, 2]), offered=offers)
    def offer(self, pick, offered):
        producer, items, jobs = self.producers[pick], [], []
        for nbytes, id, priority in offered:
            priority = priority if self.settings.order == "priority" else None
            tags = None if id is None and priority is None else Tags(id, priority)
            items.append(Item(next(self.numbers), nbytes, tags))
            jobs.append(Job(items[-1].number, nbytes, id, priority))
            self.offered[items[-1].number] = items[-1]
        actions = self.core.offer(producer, items)
        if self.model.closed and producer.minds_closing:
            assert [type(action) for action in actions] == [events.Refused]
        else:
            self.model.offer(producer, jobs)
            self.step(actions)

    @precondition(lambda self: self.model.line)
    @rule(pick=picks)
    def withdraw_offers(self, pick):
        producer = self.model.line[pick % len(self.model.line)].producer
        self.model.withdraw_offers([producer])
        self.step(self.core.withdraw_offers(producer))

    @precondition(lambda self: not self.model.waiter)
    @rule(kind=st.sampled_from(["reader", "reader", "batch", "exact"]), count=st.integers(1, 4))
    def read(self, kind, count):
        batch = None if kind == "reader" else BatchRule(count, exact=kind == "exact")
        self.waiter, self.model.waiter = events.Consumer(batch), Waiter(kind, count)
        self.readers.append(self.waiter)
        self.step(self.core.request(self.waiter, 1 if batch else count))

    @precondition(lambda self: not self.model.waiter)
    @rule(count=st.sampled_from([1, 1, 2, 4]))
    def lease(self, count):
        self.waiter = events.Consumer(BatchRule(count, for_leases=True))
        self.model.waiter = Waiter("leases", count)
        self.step(self.core.request(self.waiter))

    @precondition(lambda self: self.model.waiter or any(each.leases for each in self.readers))
    @rule(pick=picks, acks=st.integers(0, 4), undo_ack=st.booleans())
    def ack_some_and_leave(self, pick, acks, undo_ack):
        busy = [each for each in {*self.readers, self.waiter} if each.leases or each.wanted]
        reader = sorted(busy, key=lambda each: numbers_of(each.leases))[pick % len(busy)]
        acked = list(reader.leases)[:acks]
        jobs = self.jobs_of(acked)
        self.model.finish(jobs, "dequeued")
        self.step(self.core.ack(reader, len(acked)))
        if undo_ack:
            self.core.unack(reader, acked)
            self.model.counts["dequeued"] -= len(jobs)
            self.model.out += jobs
        if reader is self.waiter:
            self.model.ready += self.model.gathered
            self.model.waiter = None
        self.model.put_back(self.jobs_of(reader.leases))
        self.step(self.core.withdraw([reader]))

    @precondition(lambda self: self.leases)
    @rule(pick=picks, count=st.integers(1, 2), delay=st.sampled_from([0, 0, 1, 2]))
    def nack(self, pick, count, delay):
        items, error = self.take_leases(pick, count), f"error {next(self.numbers)}"
        for job in self.jobs_of(items):
            job.error, job.due = error, self.now + delay
        self.model.fail(self.jobs_of(items))
        self.step(self.core.fail(items, error, delay))

    @precondition(lambda self: self.model.ready and not self.model.waiter)
    @rule(count=st.integers(1, 2), delay=st.sampled_from([0, 0, 1]))
    def fail_an_attempt(self, count, delay):
        self.lease(count)
        if self.leases:
            self.nack(len(self.leases) - 1, 1, delay)

    @precondition(lambda self: self.leases)
    @rule(pick=picks, count=st.integers(1, 2), received=st.booleans())
    def ack_or_take_back(self, pick, count, received):
        items = self.take_leases(pick, count)
        if received:
            self.model.finish(self.jobs_of(items), "dequeued")
            self.step(self.core.finish(items))
            return
        for job in self.jobs_of(items):
            job.attempts -= 1
        self.model.put_back(self.jobs_of(items))
        self.core.note_attempt(items, under_way=False)
        self.step(self.core.release(items))

    @precondition(lambda self: self.exhausted)
    @rule()
    def store_dead_letters(self):
        items, self.exhausted = self.exhausted, []
        self.model.finish(self.model.exhausted, "dead_lettered")
        self.model.exhausted = []
        self.step(self.core.finish(items, "dead_lettered"))

    @precondition(lambda self: self.settings.max_age or self.model.delayed)
    @rule(seconds=st.integers(1, 2))
    def pass_time(self, seconds):
        # The core is woken only by its own alarm, so one that it forgot to set shows.
        self.now += seconds
        if self.alarm <= self.now or any(map(self.model.is_stale, self.model.gathered)):
            self.alarm = math.inf
            self.step(self.core.wake())
        else:
            self.step([])

    @precondition(lambda self: self.settings.writers)
    @rule()
    def open_writer(self):
        model = self.model
        try:
            self.core.open_writer()
        except FailedPreconditionError:
            assert model.writers_open + model.writers_finished >= self.settings.writers
        else:
            model.writers_open += 1
            assert model.writers_open + model.writers_finished <= self.settings.writers

    @precondition(lambda self: self.model.writers_open and len(self.offered) > 4)
    @rule(finished=st.sampled_from([True, True, False]))
    def end_writer(self, finished):
        self.model.end_writer(finished)
        self.step(self.core.end_writer(finished))

    @precondition(lambda self: len(self.offered) > 12 and not self.model.closed)
    @rule(cancel_pending=st.booleans(), error=st.sampled_from([None, "why"]))
    def close(self, cancel_pending, error):
        refused = [run.producer for run in self.model.line if cancel_pending]
        self.model.withdraw_offers(refused)
        self.model.closed, self.model.failed = True, error is not None
        self.step(self.core.close(cancel_pending, error), refused)

    @invariant()
    def core_and_model_agree(self):
        self.statistics_agree()
        self.producers_know_what_was_accepted()
        self.peek_shows_the_items_in_order()

    def statistics_agree(self):
        model, stored = self.model, self.model.ready + self.model.delayed
        expected = {counter: model.counts[counter] for counter in COUNTERS} | {
            "size": len(stored),
            "bytes": weight(stored),
            "delayed": len(model.delayed),
            "leased": len(model.out),
            "closed": model.closed,
            "writers_finished": model.writers_finished,
            "waiting_enqueues": len({run.producer for run in model.line}),
            "waiting_dequeues": int(model.waiter is not None),
        }
        stats = self.core.stats()
        assert {key: stats[key] for key in expected} == expected
        assert self.core.is_drained() == (
            not (stored or model.out or model.gathered or model.staged)
        )
        assert sorted(numbers_of(self.exhausted)) == sorted(numbers_of(model.exhausted))

    def producers_know_what_was_accepted(self):
        for producer in self.producers:
            runs = [run for run in self.model.line + self.model.staged if run.producer is producer]
            assert producer.waiting == sum(len(run.jobs) + run.duplicates for run in runs)
            assert producer.accepted == self.model.accepted[producer]

    def peek_shows_the_items_in_order(self):
        expected = list(map(expected_facts_of, self.model.in_order()))
        for count in {min(3, len(expected)), len(expected)}:
            assert list(map(facts_of, self.core.peek(count))) == expected[:count]


class MemoryMachine(KindsMachine):
    @initialize(queue_settings=kinds(durable=False))
    def create_in_memory(self, queue_settings):
        self.create(queue_settings)
        self.start()


class DurableMachine(KindsMachine):
    @initialize(queue_settings=kinds(durable=True), head_items=st.sampled_from([2, 0, 1, 4]))
    def create_on_disk(self, queue_settings, head_items):
        self.create(queue_settings)
        self.disk, self.head_items = Disk(), head_items
        self.committed = self.model.snapshot()
        self.boot()

    def boot(self):
        self.ledger = FakeLedger(self.disk, self.head_items)
        backlog = self.disk.backlog(self.settings, self.now)
        self.start(self.ledger, backlog)
        self.step(self.core.recover(backlog.troubled))

    @precondition(lambda self: self.ledger.unheard)
    @rule()
    def hear_of_the_commit(self):
        self.announce()

    def announce(self):
        for _ in range(self.ledger.announce()):
            actions = self.core.confirm_staged()
            self.model.confirm()
            self.step(actions)

    @rule(heard_at_once=st.sampled_from([True, True, False]))
    def commit(self, heard_at_once):
        self.announce()
        self.ledger.commit()
        self.committed = self.model.snapshot()
        assert sorted(numbers_of(self.disk.items.values())) == sorted(numbers_of(self.committed[0]))
        if heard_at_once:
            self.announce()

    @rule(pick=st.integers(0, 1), offered=offers, meanwhile=st.booleans())
    def offer_and_commit(self, pick, offered, meanwhile):
        self.offer(pick, offered)
        self.commit(heard_at_once=False)
        if meanwhile and not self.model.waiter:
            self.fail_an_attempt(count=1, delay=0)
        self.announce()

    @precondition(lambda self: self.ledger.staged and not self.ledger.committed)
    @rule()
    def run_out_of_space(self):
        refused = [run.producer for run in self.model.staged]
        self.model.staged = []
        self.model.withdraw_offers(refused)
        count = self.ledger.run_out_of_space()
        self.step(self.core.refuse_staged(count, ResourceExhaustedError("full")), refused)

    @precondition(lambda self: self.model.counts["enqueued"] > 2)
    @rule(commit_first=st.booleans(), seconds_down=st.integers(0, 1))
    def crash(self, commit_first, seconds_down):
        if commit_first:
            self.commit(heard_at_once=False)
        self.now += seconds_down
        self.model = self.model.restarted(self.committed)
        self.boot()


TestEveryKindInMemory = MemoryMachine.TestCase
TestEveryDurableKind = DurableMachine.TestCase
TestEveryKindInMemory.settings = TestEveryDurableKind.settings = settings(stateful_step_count=50)
