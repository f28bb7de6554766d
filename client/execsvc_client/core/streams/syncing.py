"""Waits for streams, and reports and clears their failures."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from execsvc.errors import Error
from execsvc_client.core.limits import Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import Steps
from execsvc_client.core.streams.lane import Lane

if TYPE_CHECKING:
    from execsvc_client.net.endpoint import Endpoint

_ERRORS_IN_A_MESSAGE = 5


def sync_lanes(lanes: Sequence[Lane], limits: Limits, nodes: Limits | None = None) -> Steps[None]:
    """Wait for the streams, then raise and clear their errors. A timeout clears nothing.

    With `nodes`, those limits are the nodes' own, and the daemon already enforces them.
    """
    failed, lost = yield from _wait_and_clear(lanes, limits, nodes or limits)
    if failed or lost:
        # Never in a variable: its traceback would keep the caller's handles until a collection.
        raise _combined((*lost.values(), *failed))


def sync_clients(endpoints: Sequence["Endpoint"], limits: Limits) -> Steps[None]:
    """Like `sync_lanes`, for all their streams. A lost connection is reported only once."""
    links = [link for each in endpoints if (link := each.live_link()) is not None]
    lanes = [lane for link in links for lane in lanes_of(link) if not lane.private]
    failed, lost = yield from _wait_and_clear(lanes, limits, limits)
    for endpoint in endpoints:
        if (ended := endpoint.take_loss()) is not None:
            lost[ended] = ended.ending(outcome_unknown=True)
    if failed or lost:
        raise _combined((*lost.values(), *failed))


@contextlib.contextmanager
def leaving(link: Link, error: BaseException | None, abort: Callable[[], object]) -> Iterator[bool]:
    """Ends a block of nodes, and yields whether to sync. Any exception, even that one's, aborts."""
    if link.inherited:
        yield False
        return
    try:
        yield error is None
    except BaseException:
        abort()
        raise
    if error is not None:
        abort()


def join_lanes(in_step: Sequence[Lane], others: Sequence[Lane]) -> None:
    """Have a failure that they share reported once. Those `in_step` fail together in the daemon."""
    group = object()
    leaders: dict[Link, Lane] = {}
    for lane in (*in_step, *others):
        lane.group = group
    for lane in in_step:
        lane.in_step = True
        if (leader := leaders.setdefault(lane.link, lane)) is not lane:
            lane.link.send(("stream.join", lane.id, leader.id))
    for lane, other in itertools.permutations(leaders.values(), 2):
        lane.link.send(("stream.follow", lane.id, *other.link.whereabouts(), other.id))


def lanes_of(link: Link) -> list[Lane]:
    return [party for party in list(link.parties.values()) if isinstance(party, Lane)]


def has_unreported_nodes(link: Link) -> bool:
    return any(lane.finished < lane.submitted or lane.failed is not None for lane in lanes_of(link))


def _wait_and_clear(
    lanes: Sequence[Lane], limits: Limits, verdict_limits: Limits
) -> Steps[tuple[Sequence[Error], dict[Link, Error]]]:
    """Return the errors of the streams, and those of the connections that have ended."""
    failed: list[tuple[Lane, int, Error]] = []
    lost: dict[Link, Error] = {}
    for lane in lanes:
        link, upto = lane.link, lane.submitted
        if link.custom_devices:
            for host in list(link.custom_devices.values()):
                host.release_dropped()
        try:
            if (error := (yield from lane.sync(upto, limits, verdict_limits))) is not None:
                failed.append((lane, upto, error))
        except Error as ending:
            if link.failure is None or type(ending) is not type(link.failure):
                raise
            lost.setdefault(link, ending.copy())
    if failed:
        _resume(lanes, failed)
    return _distinct(failed), lost


def _resume(lanes: Sequence[Lane], failed: Sequence[tuple[Lane, int, Error]]) -> None:
    groups = {lane.group for lane, _, _ in failed if lane.in_step}
    for lane, upto, _ in failed:
        if not lane.in_step:
            lane.resume(upto)
    for lane in lanes:
        if lane.in_step and lane.group in groups and lane.id in lane.link.parties:
            # One that had finished all its nodes holds the failure for the next.
            lane.resume(lane.submitted + 1)


def _distinct(failed: Sequence[tuple[Lane, int, Error]]) -> tuple[Error, ...]:
    errors: dict[object, Error] = {}
    for lane, _, error in failed:
        cause = error.__cause__ or error
        key = lane if lane.group is None else (lane.group, type(cause), str(cause))
        if key not in errors or cause is error:
            errors[key] = error
    return tuple(errors.values())


def _combined(errors: tuple[Error, ...]) -> Error:
    if len(errors) == 1:
        combined = errors[0].copy()
    else:
        shown = "; ".join(map(str, errors[:_ERRORS_IN_A_MESSAGE]))
        combined = type(errors[0])(f"{len(errors)} streams failed: {shown}")
        combined.__cause__ = errors[0]
    combined.errors = errors
    return combined
