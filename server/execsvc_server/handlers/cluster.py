"""Messages about keys, barriers and members. A worker passes most of them on to its leader."""

import functools
from collections.abc import Callable
from typing import Any

from execsvc.address import parse_address
from execsvc.checks import check_count, check_name
from execsvc.cluster.barriers import check_parties
from execsvc.cluster.store import Stored, check_key, check_value
from execsvc.cluster.view import Worker, check_worker_name
from execsvc.errors import DeadlineExceededError, FailedPreconditionError, NotFoundError
from execsvc_server.cluster.cluster import PROBE_SECONDS
from execsvc_server.cluster.leader import Leader
from execsvc_server.net.calls import Call
from execsvc_server.net.long_answers import answer_with_names
from execsvc_server.net.router import handles_call
from execsvc_server.runtime.jobs import Steps

# A timeout of 0 asks for no waiting, but these answers still take a round trip.
_ROUND_TRIP_SECONDS = 0.5
# Once begun they happen, so a stopping daemon must not say that they failed.
_CHANGES = ("kv.set", "kv.delete", "cluster.update")
_MOST_BARRIERS_ASKED = 200


def _on_the_leader(
    call: Call,
    what: str,
    message: tuple[Any, ...],
    steps: Callable[[Leader], Steps[Any]],
    then: Callable[[Any], None] | None = None,
) -> None:
    cluster = call.connection.daemon.cluster
    if cluster.leader is not None:
        work = steps(cluster.leader)
    else:
        # The leader decides the race with the deadline, as this daemon would for its own calls.
        work, call.timeout = cluster.ask_leader(*message, timeout=call.timeout), None
    on = message[:2] if message[0] in ("kv.get", "barrier") else ("cluster", message[0])
    call.run(what, work, then, on=on, expendable=message[0] not in _CHANGES)


def _answer_with_view(call: Call, view: dict[str, Any]) -> None:
    """A worker must not know less than it has told its client."""
    call.connection.daemon.cluster.catch_up(view)
    call.answer(view)


@handles_call("kv.set")
def set_key(call: Call, key: str, value: Stored) -> None:
    check_value(check_key(key), value)
    what = f"setting key {key!r:.200}"
    _on_the_leader(call, what, ("kv.set", key, value), lambda on: on.coordination.set(key, value))


@handles_call("kv.get")
def get_key(call: Call, key: str) -> None:
    what = f"waiting for key {check_key(key)!r:.200}"
    _on_the_leader(call, what, ("kv.get", key), lambda on: on.coordination.get(key))


@handles_call("kv.delete")
def delete_key(call: Call, key: str) -> None:
    what = f"deleting key {check_key(key)!r:.200}"
    _on_the_leader(call, what, ("kv.delete", key), lambda on: on.coordination.delete(key))


@handles_call("kv.list")
def list_keys(call: Call, prefix: str) -> None:
    def keys(leader: Leader) -> Steps[list[str]]:
        yield from ()
        return leader.coordination.store.keys(prefix)

    def answer(found: Any) -> None:
        answer_with_names(call, list(found))

    _on_the_leader(call, "listing keys", ("kv.list", prefix), keys, answer)


@handles_call("barrier")
def barrier(call: Call, name: str, given: Any, party: str | None) -> None:
    name, parties = check_name("barrier", name), check_parties(given)
    cluster = call.connection.daemon.cluster
    if party is None:
        by_count = isinstance(parties, int)
        party = f"{call.connection.client.label} of {cluster.name}" if by_count else cluster.name
    who = check_name("party", party)

    def arrive(leader: Leader) -> Steps[None]:
        return leader.coordination.barrier(name, parties, who, cluster.view)

    _on_the_leader(call, f"barrier {name!r}", ("barrier", name, parties, who), arrive)


@handles_call("barrier.progress")
def barrier_progress(call: Call, given: tuple[Any, ...]) -> None:
    check_count("the number of barriers", len(given), least=0, most=_MOST_BARRIERS_ASKED)
    names = [check_name("barrier", each) for each in given]

    def steps(leader: Leader) -> Steps[list[str | None]]:
        yield from ()
        return list(map(leader.coordination.barriers.progress, names))

    _on_the_leader(call, "asking about barriers", ("barrier.progress", names), steps)


@handles_call("cluster.view")
def view(call: Call, newer_than: int) -> None:
    def steps(leader: Leader) -> Steps[dict[str, Any]]:
        yield from call.connection.daemon.cluster.view_after(newer_than)
        return (yield from leader.wire_view())

    message, answer = ("cluster.view", newer_than), functools.partial(_answer_with_view, call)
    _on_the_leader(call, "waiting for the cluster's view", message, steps, answer)


@handles_call("cluster.update")
def update(call: Call, remove: tuple[Any, ...], reset: bool) -> None:
    names = list(map(check_worker_name, remove))

    def steps(leader: Leader) -> Steps[dict[str, Any]]:
        yield from leader.update(names, reset, call.timeout)
        return (yield from leader.wire_view())

    answer = functools.partial(_answer_with_view, call)
    _on_the_leader(call, "updating the cluster", ("cluster.update", names, reset), steps, answer)


@handles_call("cluster.join")
def join(
    call: Call, name: str, address: str, incarnation: int, seen_version: int, leader_address: str
) -> None:
    cluster = call.connection.daemon.cluster
    if (leader := cluster.leader) is None:
        leaders = ",".join(map(str, cluster.settings.join))
        raise FailedPreconditionError(f"{cluster.name!r} is not the leader; use --join {leaders}")
    worker = Worker(check_worker_name(name), str(parse_address(address)), incarnation)
    parse_address(leader_address)
    check_count("seen_version", seen_version, least=0, most=2**62)

    def steps() -> Steps[dict[str, Any]]:
        yield from leader.join(call.connection, worker, seen_version)
        cluster.learn_own_address(leader_address)
        return (yield from leader.wire_view()) | {"keep_alive": cluster.settings.keep_alive}

    call.run(f"the join of {name!r}", steps(), expendable=True)


@handles_call("cluster.leave")
def leave(call: Call) -> None:
    if (leader := call.connection.daemon.cluster.leader) is not None:
        leader.leave(call.connection)
    call.answer()


@handles_call("cluster.find")
def find(call: Call, name: str) -> None:
    cluster, waits = call.connection.daemon.cluster, bool(call.timeout)

    def steps() -> Steps[tuple[Any, ...]]:
        yield from cluster.refresh()
        try:
            while waits and not (name in cluster.view.workers and cluster.view.find(name).alive):
                yield from cluster.view_after(cluster.view.version)
        except DeadlineExceededError:
            pass  # What the view has says more.
        return tuple(cluster.known_as(name))

    call.timeout = _ROUND_TRIP_SECONDS if call.timeout == 0 else call.timeout
    call.run(f"finding worker {name!r:.80}", steps(), on=("cluster", "find"), expendable=True)


@handles_call("cluster.members")
def members(call: Call) -> None:
    cluster = call.connection.daemon.cluster

    def steps() -> Steps[list[tuple[Any, ...]]]:
        yield from cluster.refresh()
        return list(map(tuple, cluster.view.workers.values()))

    call.timeout = _ROUND_TRIP_SECONDS if call.timeout == 0 else call.timeout
    call.run("listing the workers", steps(), on=("cluster", "members"), expendable=True)


@handles_call("cluster.probe")
def probe(call: Call, name: str) -> None:
    cluster = call.connection.daemon.cluster
    call.timeout = _ROUND_TRIP_SECONDS if call.timeout == 0 else call.timeout
    seconds = call.timeout or min(PROBE_SECONDS, cluster.settings.keep_alive * 7 / 8)

    def steps() -> Steps[bool]:
        try:
            yield from cluster.refresh()
            return (yield from cluster.answers(cluster.view.find(name), seconds))
        except (NotFoundError, DeadlineExceededError):
            return False

    call.run(f"probing worker {name!r:.80}", steps(), on=("cluster", "probe"), expendable=True)
