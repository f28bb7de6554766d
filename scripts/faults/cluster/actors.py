"""The clients of a cluster. Each keeps one client through every failure, as a program would."""

import contextlib
import itertools
import math
import threading
import time
from collections import deque
from functools import cached_property, partial
from typing import Any

import execsvc
from execsvc.cluster.view import ClusterView
from scripts.faults.cluster.layout import (
    EMPTY,
    LEADER,
    PARTIES,
    STEPS,
    ActorPlan,
    route_to,
    route_to_join,
)
from scripts.faults.crew import queue_role
from scripts.faults.items import Item, is_intact, key_of, make_item
from scripts.faults.journal import Fields
from scripts.faults.plan import WorkerPlan
from scripts.faults.worker import Worker

_TIMEOUTS = (0.002, 0.05, 0.5, 2)
_CHANNELS = tuple(itertools.product("ab", STEPS))
_NEW_KEYS_PER_SECOND = 8
_BARRIERS_PER_SECOND = 4


class Actor(Worker):
    plan: ActorPlan
    mean_pause = 0.04

    def attach(self) -> None:
        """It has no queue to open."""

    def act(self) -> None:
        time.sleep(self.random.uniform(0, 2 * self.mean_pause))
        with contextlib.suppress(execsvc.Error):
            self.step()

    def step(self) -> None:
        raise NotImplementedError

    def timed(self, op: str, method: Any, describe: Any = lambda _: {}, **fields: Any) -> Any:
        timeout = self.random.choice(_TIMEOUTS)
        step = partial(method, timeout=timeout)
        return self.journal.call(op, step, describe, timeout=timeout, **fields)

    def reach_peer(self) -> execsvc.Client:
        peer: execsvc.Client = self.timed("worker", partial(self.svc.worker, self.plan.peer))
        return peer

    def on_stream(self, node: str, *arguments: Any, **options: Any) -> Any:
        with self.svc.stream() as stream:
            return getattr(stream, node)(*arguments, **options).result()

    @property
    def way_to_peer(self) -> list[str]:
        return [self.plan.home, self.plan.peer, route_to(self.plan.peer)]


class Keys(Actor):
    """The clock names the keys, so that all who set them compete for the same few."""

    def step(self) -> None:
        kv, chance = self.svc.kv, self.random.random()
        age = self.random.randint(0, 3 if self.random.random() < 0.7 else 60)
        key = str(int(time.monotonic() * _NEW_KEYS_PER_SECOND) - age)
        if chance < 0.55:
            value = next(self.numbers)
            self.timed("kv.set", partial(kv.set, key, str(value)), name=key, keys=[value])
        elif chance < 0.85:
            self.timed("kv.get", partial(kv.get, key), lambda got: {"keys": [int(got)]}, name=key)
        else:
            self.timed("kv.list", kv.list, lambda keys: {"keys": list(map(int, keys))})


class Party(Actor):
    """The clock names the barriers too. Parties that fall out of step give up at the same tick."""

    mean_pause = 0

    def step(self) -> None:
        tick = math.floor(time.monotonic() * _BARRIERS_PER_SECOND) + 1
        start = tick / _BARRIERS_PER_SECOND
        time.sleep(max(0, start - time.monotonic()))
        timeout = max(0, math.ceil(start + 0.5) - time.monotonic())
        parties = PARTIES if tick % 2 else len(PARTIES)
        arrive = partial(self.svc.barrier, str(tick), parties, party=self.plan.name)
        self.journal.call(
            "barrier", partial(arrive, timeout=timeout), name=str(tick), timeout=timeout
        )


class Viewer(Actor):
    """Watches the view, and sends to the incarnations that have gone from it."""

    mean_pause = 0.08

    @cached_property
    def _seen(self) -> set[tuple[str, int]]:
        return set()

    _version: int | None = None

    def step(self) -> None:
        newer_than = self._version if self.random.random() < 0.3 else None
        look = partial(self.svc.cluster_view, newer_than=newer_than)
        view = self.timed("view", look, _describe_view)
        self._version = view.version
        present = {(each.name, each.incarnation) for each in view.workers.values()}
        self._seen.update(present)
        if gone := sorted(each for each in self._seen - present if each[0] in view.workers):
            name, incarnation = self.random.choice(gone)
            send = partial(self.on_stream, "send", 0, "stale", to=name, incarnation=incarnation)
            self.timed("stale send", send, name=f"{name} {incarnation}")


def _describe_view(view: ClusterView) -> Fields:
    members = (
        f"{each.name} {each.incarnation}{' lost' * (not each.alive)}"
        for each in view.workers.values()
    )
    return {"version": view.version, "members": ", ".join(sorted(members))}


class Sender(Actor):
    mean_pause = 0.06

    def step(self) -> None:
        (name, step), key = self.random.choice(_CHANNELS), next(self.numbers)
        item = make_item(key, self.draw_words())
        send = partial(self.on_stream, "send", item, name, to=self.plan.peer, step=step)
        self.timed("send", send, name=f"{name}/{step}", keys=[key])


class Receiver(Actor):
    mean_pause = 0.01

    def step(self) -> None:
        name, step = self.random.choice(_CHANNELS)
        timeout = self.random.choice((0.002, 0.02, 0.2))
        receive = partial(self.on_stream, "recv", name, source=self.plan.peer, step=step)
        self.journal.call(
            "recv",
            partial(receive, timeout=timeout),
            lambda item: _describe_item(item, key_of(item)),
            name=f"{name}/{step}",
            timeout=timeout,
        )


def _describe_item(item: Item, key: int) -> Fields:
    return {"keys": [key], "torn": [] if is_intact(item, key) else [key]}


class Handles(Actor):
    """Computes at home with handles of its peer, of which some are from before a fault."""

    @cached_property
    def _kept(self) -> deque[tuple[int, execsvc.Handle]]:
        return deque(maxlen=8)

    def step(self) -> None:
        if not self._kept or self.random.random() < 0.8:
            key = next(self.numbers)
            make = partial(_negated, self.reach_peer(), make_item(key, self.draw_words()))
            self._kept.append((key, self.journal.call("make handle", make, needs=self.way_to_peer)))
        key, handle = self._kept[-1] if self.random.random() < 0.6 else self._kept.popleft()
        self.journal.call(
            "use handle",
            partial(self.on_stream, "run", "negative", handle),
            partial(_describe_item, key=key),
            needs=self.way_to_peer,
        )


def _negated(svc: execsvc.Client, item: Item) -> Any:
    with svc.stream() as stream:
        return stream.run("negative", stream.tensor(item))


class Tokens(Actor):
    """Waits at its peer for what never comes, under a token from home."""

    def step(self) -> None:
        queue = self.timed("open", partial(self.reach_peer().queue, EMPTY.name, create=False))
        seconds = self.random.choice((0.01, 0.1, 0.3))
        op, wait = self.random.choice((("expire", self._expire), ("cancel", self._cancel)))
        self.journal.call(op, partial(wait, queue, seconds), timeout=seconds)

    def _expire(self, queue: execsvc.Queue, seconds: float) -> None:
        queue.dequeue(cancel=self.svc.cancel_token(timeout=seconds))

    def _cancel(self, queue: execsvc.Queue, seconds: float) -> None:
        parent = self.svc.cancel_token()

        def cancel() -> None:
            with contextlib.suppress(execsvc.Error):
                parent.cancel()

        threading.Timer(seconds, cancel).start()
        queue.dequeue(cancel=parent.child())


class Getter(Actor):
    """Like the listener, it waits with no deadline, so that only a failure can end its call."""

    def step(self) -> None:
        needs = [self.plan.home, LEADER, route_to_join(self.plan.home)]
        self.journal.call("vigil", partial(self.svc.kv.get, "never"), needs=needs)


class Listener(Actor):
    def step(self) -> None:
        receive = partial(self.on_stream, "recv", "never", source=self.plan.peer)
        self.journal.call("vigil", receive, needs=self.way_to_peer)


_ROLES: dict[str, type[Worker]] = {
    "keys": Keys,
    "barrier": Party,
    "view": Viewer,
    "sender": Sender,
    "receiver": Receiver,
    "handles": Handles,
    "tokens": Tokens,
    "getter": Getter,
    "listener": Listener,
}


def role_of(plan: WorkerPlan) -> type[Worker]:
    assert isinstance(plan, ActorPlan)
    return _ROLES.get(plan.role) or queue_role(plan)
