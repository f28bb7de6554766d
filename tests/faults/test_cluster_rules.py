"""The cluster's rules, on small made-up histories: each lets some pass, and fails others."""

import itertools
import math

import pytest

from scripts.faults.cluster import judge, plan_rounds
from scripts.faults.cluster.layout import DAEMONS, PARTIES, PIPED, actor
from scripts.faults.cluster.plan import OUTAGE_SECONDS
from scripts.faults.cluster.rules.recovery import check_recovery
from scripts.faults.history import HUNG, KILLED, OK, Call, Fault, History, QueuePlan

TAKEN = {"outcome": "AlreadyExistsError"}
LATE = {"outcome": "DeadlineExceededError", "timeout": 0}
CUT_OFF = {"outcome": "UnavailableError"}
UNKNOWN = {**CUT_OFF, "outcome_unknown": True}


class Story:
    """Calls and faults, one after another."""

    def __init__(self):
        self.calls, self.faults = [], []
        self.clock = itertools.count(step=0.01)

    def call(self, op, *keys, who="any:one", name="x", outcome=OK, lasts=0.005, **fields):
        start, queue = next(self.clock), who.partition(":")[0]
        self.calls.append(
            Call(who, op, queue, start, start + lasts, outcome, keys, name=name, **fields)
        )
        return self

    def fault(self, kind, target, lasts=0.005):
        start = next(self.clock)
        self.faults.append(Fault(kind, target, start, start + lasts))
        return self

    def key(self, op, *keys, **fields):
        return self.call(f"kv.{op}", *keys, name="7", **fields)

    def arrive(self, *parties, **fields):
        for party in parties:
            self.call("barrier", who=PARTIES[party], **{"lasts": 1, **fields})
        return self

    def each(self, op, who, keys, fields):
        for key in keys:
            self.call(op, key, who=who, **fields)
        return self

    def send(self, *keys, **fields):
        return self.each("send", "sends:sender@leader", keys, fields)

    def recv(self, *keys, **fields):
        return self.each("recv", "sends:receiver@worker-1", keys, fields)

    def fail_to_recv(self, **fields):
        return self.call("recv", who="sends:receiver@worker-1", **fields)

    def enqueue(self, *keys):
        return self.each("enqueue", "piped:producer@leader", keys, {})

    def dequeue(self, *keys):
        return self.each("dequeue", "piped:consumer@worker-1", keys, {})

    def view(self, version, members="a 1", **fields):
        return self.call("view", version=version, members=members, **fields)

    def vigil(self, lasts, needs="leader"):
        return self.call("vigil", lasts=lasts, needs=[needs], **CUT_OFF)

    def broken_rules(self):
        queues = {PIPED: QueuePlan(PIPED, durable=True, sole_consumer=True)}
        return {each.rule for each in judge(History(queues, self.calls, self.faults)).violations}


S = Story
ALLOWED = {
    "a key is set once": S().key("set", 1).key("set", 2, **TAKEN).key("get", 1).key("list", 7),
    "a set in doubt took effect": S().key("set", 1, **UNKNOWN).key("list").key("get", 1),
    "a set in doubt had none": S().key("set", 1, **UNKNOWN).key("set", 2).key("get", 2),
    "all pass a barrier": S().arrive(0, 1, 2),
    "a party dies as it opens": S().arrive(0, 1).arrive(2, outcome=KILLED),
    "a party hears no verdict": S().arrive(0, 1).arrive(2, **UNKNOWN),
    "it fails by name": S().arrive(0, 1, **LATE, message=f"barrier: {PARTIES[2]} is late"),
    "sends arrive in order": S().send(1, 2, 3).recv(1, 2),
    "a send that failed arrives late": S().send(1, **LATE).send(2).recv(2, 1),
    "a restart drops a tensor": S().send(1).fault("kill", "leader").send(2).recv(2),
    "a receiver dies with one": S().send(1, 2).fail_to_recv(outcome=KILLED).recv(2),
    "the pipe passes items on": S().enqueue(1, 2).fault("kill", "leader").dequeue(1, 2),
    "the version rises": S().view(1).view(1).view(3, "a 2"),
    "views overtake each other": S().view(1, lasts=1).view(2, "a 2").view(2, "a 2"),
    "an old incarnation is refused": S().call("stale send", outcome="FailedPreconditionError"),
    "a busy machine is late": S().call("view", lasts=3, **LATE),
    "an outage ends a wait": S().vigil(2).fault("freeze", "leader", OUTAGE_SECONDS),
    "another's outage does not": S().vigil(99).fault("down", "worker-2", OUTAGE_SECONDS),
    "a token expires": S().call("expire", **LATE),
}
FORBIDDEN = {
    "a key is set twice": ("key", S().key("set", 1).key("set", 2)),
    "a key changes": ("key", S().key("set", 1).key("set", 2, **UNKNOWN).key("get", 2)),
    "a restart loses a key": ("key", S().key("set", 1).fault("kill", "leader").key("list")),
    "a refused set took effect": ("key", S().key("set", 1, **CUT_OFF).key("get", 1)),
    "a key is taken by nobody": ("key", S().key("set", 1, **TAKEN)),
    "a key comes from nowhere": ("key", S().key("list", 7)),
    "a barrier opens for two": ("barrier", S().arrive(0, 1)),
    "it opens early": ("barrier", S().arrive(0, lasts=0.001).arrive(1, 2)),
    "it opens for some": ("barrier", S().arrive(0, 1).arrive(2, **LATE, message=PARTIES[0])),
    "a party is wrongly told that it failed": ("barrier", S().arrive(0, 1).arrive(2, **CUT_OFF)),
    "it names nobody": ("barrier", S().arrive(0, outcome="AbortedError", message="it failed")),
    "its timeout names nobody": ("barrier", S().arrive(0, **LATE, message="barrier timed out")),
    "a tensor comes twice": ("send", S().send(1).recv(1, 1)),
    "it comes on another key": ("send", S().send(1).recv(1, name="y")),
    "it is overtaken": ("send", S().send(1, 2).recv(2, 1)),
    "it is skipped": ("send", S().send(1, 2).fault("kill", "worker-2").recv(2)),
    "a timeout swallows it": ("send", S().send(1, 2).fail_to_recv(**LATE).recv(2)),
    "it is damaged": ("torn", S().send(1).recv(1, torn=[1])),
    "a handle is wrong": ("torn", S().call("use handle", 1, torn=[1])),
    "the pipe loses an item": ("lost", S().enqueue(1, 2).fault("down", "leader").dequeue(1)),
    "it doubles one": ("duplicate", S().enqueue(1).dequeue(1).fault("kill", "leader").dequeue(1)),
    "it swaps two": ("order", S().enqueue(1, 2).fault("cut", "to-worker-1").dequeue(2, 1)),
    "the version falls": ("view", S().view(2).fault("kill", "leader").view(1)),
    "it is used again": ("view", S().view(2).view(2, "a 2")),
    "an old incarnation is served": ("incarnation", S().call("stale send")),
    "a deadline is missed": ("hang", S().call("view", lasts=5, **LATE)),
    "a call never ends": ("hang", S().call("vigil", outcome=HUNG, lasts=math.inf)),
    "a wait sits out an outage": ("hang", S().vigil(99).fault("freeze", "leader", OUTAGE_SECONDS)),
    "a token is ignored": ("hang", S().call("cancel", timeout=0.1, lasts=9, outcome=KILLED)),
    "it expires early": ("token", S().call("expire", **LATE | {"timeout": 1})),
    "a daemon has a bug": (
        "error",
        S().fault("kill", "leader").key("get", outcome="InternalError"),
    ),
    "what nobody sent arrives": ("error", S().call("vigil")),
}


@pytest.mark.parametrize("story", ALLOWED.values(), ids=ALLOWED)
def test_what_is_allowed_passes(story):
    assert story.broken_rules() == set()


@pytest.mark.parametrize(("rule", "story"), FORBIDDEN.values(), ids=FORBIDDEN)
def test_what_is_forbidden_breaks_its_rule(rule, story):
    assert story.broken_rules() == {rule}


def test_only_right_answers_after_the_faults_are_a_recovery():
    viewer = actor(QueuePlan("view"), "view", "leader")
    story, who = Story().fault("kill", "worker-1"), {"who": viewer.name}

    def missed(since=0):
        return [each.what for each in check_recovery([viewer], story.calls, story.faults, since)]

    story.view(1, "a 1, b 1 lost, c 1", **who).call("stale send", **who, **CUT_OFF)
    assert "view or stale send" in missed()[0]
    story.view(2, "a 1, b 2, c 1", **who)
    story.call("stale send", outcome="FailedPreconditionError", **who)
    assert not missed()
    assert missed(since=1)


def test_a_plan_strikes_every_daemon_in_every_way_and_ends_each_round_with_an_outage():
    plans = list(plan_rounds(1, 601))
    assert plans == list(plan_rounds(1, 601)) != list(plan_rounds(2, 601))
    faults = [fault for plan in plans for fault in plan.faults]
    assert len(faults) == 601
    for daemon in DAEMONS:
        assert {"kill", "terminate", "freeze"} <= {f.kind for f in faults if f.target == daemon}
    assert {fault.kind for fault in faults if "to-" in fault.target} == {"cut", "stall", "delay"}
    outages = {(plan.faults[-1].kind, plan.faults[-1].seconds) for plan in plans}
    assert outages == {(kind, OUTAGE_SECONDS) for kind in ("freeze", "stall", "down")}
