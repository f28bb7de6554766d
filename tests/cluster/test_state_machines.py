"""The cluster's state machines, each against a model that is too plain to be wrong."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from execsvc import (
    AbortedError,
    AlreadyExistsError,
    ClusterView,
    DeadlineExceededError,
    ResourceExhaustedError,
    Worker,
)
from execsvc.cluster import store
from execsvc.cluster.barriers import LATECOMER_SECONDS, Barriers
from execsvc.cluster.rendezvous import MOST_ABORTED_STEPS, OVERHEAD_BYTES, Match, Rendezvous
from execsvc.wire.frames import LENGTH, pack_frame, unpack_message

NAMES = st.sampled_from("abc")
STEPS = st.sampled_from([-1, 0])
MATCHES = st.builds(Match, st.sampled_from("ab"), st.sampled_from("kl"), STEPS)
ROOM = 4 * OVERHEAD_BYTES


class RendezvousMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.table = Rendezvous(ROOM)
        self.ids = itertools.count()
        self.tensors, self.waiters = [], []
        self.aborted, self.incarnations = set(), {}

    def drop(self, failed, applies):
        assert sorted(failed) == [id for match, id in self.waiters if applies(match)]
        self.tensors = [each for each in self.tensors if not applies(each[0])]
        self.waiters = [each for each in self.waiters if not applies(each[0])]

    @rule(match=MATCHES, size=st.sampled_from([0, 1, OVERHEAD_BYTES, ROOM]))
    def send(self, match, size):
        id, cost = next(self.ids), size + OVERHEAD_BYTES
        waiter = next((each for each in self.waiters if each[0] == match), None)
        if match.step in self.aborted:
            with pytest.raises(AbortedError):
                self.table.put(match, id, size)
        elif waiter is not None:
            assert self.table.put(match, id, size) == waiter[1]
            self.waiters.remove(waiter)
        elif cost + sum(each[2] for each in self.tensors) > ROOM:
            with pytest.raises(ResourceExhaustedError):
                self.table.put(match, id, size)
        else:
            assert self.table.put(match, id, size) is None
            self.tensors.append((match, id, cost))

    @rule(match=MATCHES)
    def receive(self, match):
        tensor = next((each for each in self.tensors if each[0] == match), None)
        if match.step in self.aborted:
            with pytest.raises(AbortedError):
                self.table.take(match)
        elif tensor is not None:
            assert self.table.take(match) == tensor[1]
            self.tensors.remove(tensor)
        else:
            assert self.table.take(match) is None
            self.waiters.append((match, next(self.ids)))
            self.table.wait(*self.waiters[-1])

    @precondition(lambda self: self.waiters)
    @rule(which=st.integers(0, 9))
    def withdraw_twice(self, which):
        waiter = self.waiters.pop(which % len(self.waiters))
        self.table.withdraw(*waiter)
        self.table.withdraw(*waiter)

    @rule()
    def abort(self):
        self.aborted.add(0)
        self.drop(self.table.abort(0, AbortedError("no")), lambda match: match.step == 0)

    @rule(step=st.none() | STEPS)
    def reset(self, step):
        self.aborted = set() if step is None else self.aborted - {step}
        self.drop(self.table.reset(step), lambda match: step in (None, match.step))

    @rule(sender=st.sampled_from("ab"), incarnation=st.integers(1, 2))
    def meet(self, sender, incarnation):
        restarted = self.incarnations.get(sender, incarnation) != incarnation
        self.incarnations[sender] = incarnation
        self.drop(self.table.meet(sender, incarnation), lambda m: restarted and m.sender == sender)

    @rule()
    def dismiss(self):
        assert sorted(self.table.dismiss()) == [id for _, id in self.waiters]
        self.waiters = []

    @invariant()
    def counts_agree(self):
        table = self.table
        assert table.nbytes == sum(each[2] for each in self.tensors) <= ROOM
        assert (table.unclaimed, table.waiting) == (len(self.tensors), len(self.waiters))
        assert table.active_steps == len({each[0].step for each in self.tensors + self.waiters})


class BarrierMachine(RuleBasedStateMachine):
    """One barrier of the parties a, b and c. All who wait get the same verdict, once."""

    def __init__(self):
        super().__init__()
        self.barriers = Barriers()
        self.ids = itertools.count()
        self.now = self.broken_at = 0.0
        self.waiting, self.untold = {}, set()

    def ends(self, verdict, kind, naming):
        assert list(verdict.waiters) == list(self.waiting.values())
        assert type(verdict.error) is kind
        assert naming in str(verdict.error)
        self.waiting = {}

    def breaks(self, verdict, party, naming):
        self.untold, self.broken_at = set("abc") - {party, *self.waiting}, self.now
        self.ends(verdict, AbortedError, naming)

    @rule(party=NAMES)
    def arrive(self, party):
        arguments = ("name", tuple("abc"), party, id := next(self.ids), self.now)
        if party in self.waiting:
            with pytest.raises(AlreadyExistsError):
                self.barriers.arrive(*arguments)
            return
        verdict = self.barriers.arrive(*arguments)
        self.waiting[party] = id
        if party in self.untold and self.now < self.broken_at + LATECOMER_SECONDS:
            self.untold.remove(party)
            self.ends(verdict, AbortedError, "failed, since")
            return
        self.untold = set()
        if len(self.waiting) == 3:
            self.ends(verdict, type(None), "")
        else:
            assert not verdict.waiters

    @rule(party=NAMES)
    def time_out(self, party):
        verdict = self.barriers.time_out("name", self.waiting.get(party, -1))
        if party in self.waiting:
            missing = ", ".join(sorted(set("abc") - set(self.waiting)))
            self.ends(verdict, DeadlineExceededError, f"for {party}; {missing} had not arrived")
        else:
            assert not verdict.waiters

    @rule(party=NAMES)
    def leave(self, party):
        verdict = self.barriers.leave("name", self.waiting.get(party, -1), self.now)
        if party in self.waiting:
            self.breaks(verdict, party, f"{party} died")
        else:
            assert not verdict.waiters

    @rule(party=NAMES)
    def lose(self, party):
        verdicts = self.barriers.lose(party, self.now)
        assert len(verdicts) == bool(self.waiting and party not in self.waiting)
        for verdict in verdicts:
            self.breaks(verdict, party, f"{party} is gone")

    @rule()
    def time_passes(self):
        self.now += LATECOMER_SECONDS / 2

    @invariant()
    def counts_agree(self):
        assert (self.barriers.waiting, len(self.barriers)) == (
            len(self.waiting),
            bool(self.waiting),
        )


class StoreMachine(RuleBasedStateMachine):
    keys = st.sampled_from(["a", "a/", "a/é", "b"])

    def __init__(self):
        super().__init__()
        self.store = store.KeyValueStore()
        self.ids = itertools.count()
        self.values, self.waiters = {}, []

    @rule(key=keys, value=st.sampled_from([b"", b"\0\1", "é"]))
    def set(self, key, value):
        if key in self.values:
            with pytest.raises(AlreadyExistsError):
                self.store.admit(key, value)
            return
        self.store.admit(key, value)
        assert self.store.set(key, value) == [id for each, id in self.waiters if each == key]
        self.values[key] = value
        self.waiters = [each for each in self.waiters if each[0] != key]

    @rule(key=keys)
    def wait(self, key):
        if key not in self.values:
            self.waiters.append((key, next(self.ids)))
            self.store.wait(*self.waiters[-1])

    @precondition(lambda self: self.waiters)
    @rule()
    def withdraw(self):
        self.store.withdraw(*self.waiters.pop(0))

    @rule(key=keys)
    def delete(self, key):
        self.store.delete(key)
        self.values.pop(key, None)

    @rule()
    def clear(self):
        self.store.clear()
        self.values.clear()

    @invariant()
    def contents_agree(self):
        texts = [*self.values, *self.values.values()]
        assert self.store.nbytes == sum(len(e.encode() if type(e) is str else e) for e in texts)
        assert (self.store.values, self.store.waiting) == (self.values, len(self.waiters))
        assert self.store.keys("a/") == sorted(self.values.keys() & {"a/", "a/é"})


TestRendezvous = RendezvousMachine.TestCase
TestBarriers = BarrierMachine.TestCase
TestStore = StoreMachine.TestCase
TestRendezvous.settings = TestBarriers.settings = TestStore.settings = settings(
    stateful_step_count=25
)


@given(st.lists(NAMES | st.builds(Worker, NAMES, st.just("h:1"), st.integers(1, 2), st.booleans())))
def test_a_view_that_differs_has_a_later_version_and_survives_the_wire(changes):
    view, expected = ClusterView(1, "leader", {}), {}
    for change in changes:
        before, had = view, dict(expected)
        if isinstance(change, Worker):
            view, expected[change.name] = view.with_worker(change), change
        else:
            view = view.without([change])
            expected.pop(change, None)
        assert (before.workers, view.workers) == (had, expected)
        assert view.version > before.version or view == before
    sent = unpack_message(pack_frame(("ok", 1, view.to_wire()))[LENGTH.size :])[2]
    assert ClusterView.from_wire(sent) == view


@pytest.mark.parametrize(
    ("value", "fit"), [(b"", store.MAX_KEYS), (bytes(2**20), 63)], ids=["keys", "bytes"]
)
def test_a_full_store_refuses_until_a_key_is_deleted(value, fit):
    keys = store.KeyValueStore()
    for number in range(fit):
        keys.admit(str(number), value)
        keys.set(str(number), value)
    with pytest.raises(ResourceExhaustedError, match="queue"):
        keys.admit("1more", value)
    keys.delete("0")
    keys.admit("1more", value)


def test_only_the_latest_aborted_steps_are_remembered():
    table = Rendezvous(ROOM)
    for step in range(MOST_ABORTED_STEPS + 1):
        table.abort(step, AbortedError("no"))
    assert table.take(Match("a", "k", 0)) is None
    with pytest.raises(AbortedError):
        table.take(Match("a", "k", 1))
