"""TokenTable and Scope against a model in which each token is a record with a parent."""

from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule

from execsvc.cancellation import Scope
from execsvc.errors import CancelledError, InvalidArgumentError
from execsvc_server.tokens import TokenTable
from support.stepped_scheduler import SteppedScheduler


@dataclass(eq=False)
class Token:
    name: tuple
    parent: "Token | None"
    deadline: int | None
    code: str | None = None


@dataclass(eq=False)
class Watcher:
    token: Token
    scope: Scope
    watching: bool = True
    expected: list = field(default_factory=list)
    heard: list = field(default_factory=list)

    def __call__(self, error):
        self.heard.append(error.code)


class TokenMachine(RuleBasedStateMachine):
    made = Bundle("made")

    def __init__(self):
        super().__init__()
        self.scheduler = SteppedScheduler()
        self.table = TokenTable(self.scheduler)
        self.keys = [0, 1]
        self.owners = {key: self.table.add_owner(key) for key in self.keys}
        self.tokens, self.watchers = [], []

    def end(self, token, code):
        if token.code is None:
            token.code = code
            for watcher in self.watchers:
                if watcher.token is token and watcher.watching:
                    watcher.expected.append(code)
            for child in self.tokens:
                if child.parent is token:
                    self.end(child, code)

    @rule(
        target=made,
        client=st.integers(0, 1),
        parent=st.none() | made,
        timeout=st.none() | st.integers(1, 5),
        watched_early=st.booleans(),
    )
    def create(self, client, parent, timeout, watched_early):
        key, id = self.keys[client], len(self.tokens)
        token = Token((key, id), parent, timeout and self.scheduler.now + timeout)
        self.tokens.append(token)
        if watched_early:
            self.watch(token)
        self.owners[key].create(id, timeout, self.table.resolve(parent and parent.name))
        if parent is not None and parent.code is not None:
            self.end(token, self.code_by_name(parent))
        return token

    def code_by_name(self, token):
        return token.code if token.name[0] in self.keys else "CANCELLED"

    @rule(token=made)
    def watch(self, token):
        self.watchers.append(watcher := Watcher(token, self.table.resolve(token.name)))
        watcher.scope.watch(watcher)

    @rule(pick=st.integers(0, 9))
    def unwatch(self, pick):
        for watcher in self.watchers[pick : pick + 1]:
            watcher.scope.unwatch(watcher)
            watcher.watching = False

    @rule(token=made)
    def cancel(self, token):
        self.table.cancel(self.table.resolve(token.name), CancelledError("by the test"))
        self.end(token, "CANCELLED")

    @rule(seconds=st.integers(1, 2))
    def pass_time(self, seconds):
        self.scheduler.pass_time(seconds)
        for token in self.tokens:
            if token.deadline is not None and token.deadline <= self.scheduler.now:
                self.end(token, "DEADLINE_EXCEEDED")

    @rule(client=st.integers(0, 1))
    def reconnect(self, client):
        old, new = self.keys[client], max(self.keys) + 1
        self.table.remove_owner(old)
        del self.owners[old]
        self.keys[client], self.owners[new] = new, self.table.add_owner(new)
        for token in self.tokens:
            if token.name[0] == old:
                self.end(token, "CANCELLED")

    @invariant()
    def each_name_shows_the_first_cause(self):
        for token in self.tokens:
            error = self.table.resolve(token.name).error
            assert (error and error.code) == self.code_by_name(token)
        assert len(self.table) == sum(token.name[0] in self.keys for token in self.tokens)

    @invariant()
    def watchers_are_told_once(self):
        for watcher in self.watchers:
            assert watcher.heard == watcher.expected


TestTokensEndWithTheirAncestorsDeadlinesAndOwners = TokenMachine.TestCase
TestTokensEndWithTheirAncestorsDeadlinesAndOwners.settings = settings(stateful_step_count=25)


@pytest.fixture
def scheduler():
    return SteppedScheduler()


def test_watchers_are_told_latest_first():
    scope, first, second = Scope(), object(), object()
    scope.watch(first)
    scope.watch(second)
    assert scope.cancel(CancelledError()) == [second, first]


def test_cancellation_reaches_down_a_chain_that_only_its_end_keeps_alive():
    root = leaf = Scope()
    for _ in range(5000):
        leaf = Scope(leaf)
    root.cancel(error := CancelledError())
    assert leaf.error is error


def test_token_that_nothing_uses_takes_its_timer_with_it(scheduler):
    owner = TokenTable(scheduler).add_owner(1)
    owner.create(1, 3600, owner.create(0, None, None))
    assert scheduler.timers.live == 1
    del owner.scopes[1]
    assert scheduler.timers.live == 0


def test_token_cancelled_before_its_creation_arrives_stays_cancelled(scheduler):
    table = TokenTable(scheduler)
    owner = table.add_owner(1)
    table.cancel(table.resolve((1, 7)), error := CancelledError())
    assert owner.create(7, None, None).error is error


def test_token_ids_must_rise(scheduler):
    owner = TokenTable(scheduler).add_owner(1)
    owner.create(5, None, None)
    with pytest.raises(InvalidArgumentError, match="must rise"):
        owner.create(5, None, None)


@pytest.mark.parametrize("name", [(), (1,), (1, 2, 3), (1, "2"), (True, 2)])
def test_malformed_name_is_refused(scheduler, name):
    with pytest.raises(InvalidArgumentError, match=r"\[key, id\]"):
        TokenTable(scheduler).resolve(name)
