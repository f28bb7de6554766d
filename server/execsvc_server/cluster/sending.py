"""What a send node does: hands its item to this daemon's rendezvous, or to another's."""

import contextlib
from typing import TYPE_CHECKING

from execsvc.cluster.rendezvous import GLOBAL_STEP, Match
from execsvc.errors import Error
from execsvc.items.codec import Body, encode
from execsvc.wire.limits import INLINE_BYTES
from execsvc_server.devices.leaving import is_at_hand
from execsvc_server.memory.budget import Budget
from execsvc_server.memory.packing import COPY_ON_LOOP_BYTES, pack_on_heap
from execsvc_server.runtime.jobs import Steps
from execsvc_server.runtime.scheduler import Workers
from execsvc_server.streams.executor import Executor
from execsvc_server.streams.programs import Template

if TYPE_CHECKING:
    from execsvc_server.cluster.cluster import Cluster
    from execsvc_server.cluster.link import PeerLink, Posting


class Send:
    """The program of one node.

    A large body may leave before the node's turn, so that the link is not idle while the send
    ahead is confirmed. That has no effect: only the message that follows a body delivers it, and
    a body whose node fails is abandoned when this object goes.
    """

    __slots__ = ("_budget", "_cluster", "_early", "_incarnation", "_item", "_key", "_step", "_to")

    def __init__(
        self,
        cluster: "Cluster",
        budget: Budget,
        item: Template,
        key: str,
        step: int,
        to: str,
        incarnation: int | None,
    ) -> None:
        self._cluster, self._budget, self._item = cluster, budget, item
        self._key, self._step, self._to, self._incarnation = key, step, to, incarnation
        self._early: tuple[PeerLink, Posting] | None = None

    def __call__(self, workers: Workers) -> Steps[tuple[None, None]]:
        cluster, to = self._cluster, self._to
        item = yield from self._item.filled(workers)
        body = encode(item)
        if to == cluster.name:
            cluster.me.check(self._incarnation)
            parcel = (item, [value.owner for value in self._item.inputs])
            cluster.rendezvous.put(Match(to, self._key, self._step), parcel, body.nbytes)
            return None, None
        link = yield from cluster.link_to(to, self._incarnation)
        if body.nbytes > COPY_ON_LOOP_BYTES and not body.is_contiguous:
            body = encode((yield from pack_on_heap(body, self._budget, workers)).decode())
        early, self._early = self._early, None
        posting = early[1] if early and early[0] is link else self._post(link, body)
        call = yield from link.drive(posting)
        if body.nbytes >= INLINE_BYTES and (behind := _send_behind(workers)) is not None:
            behind._start_early()
        yield from link.wait_for(call)
        return None, None

    def _start_early(self) -> None:
        inputs = self._item.inputs
        if self._to == self._cluster.name or not all(
            value.happened and value.error is None and is_at_hand(value) for value in inputs
        ):
            return
        with contextlib.suppress(Error):  # It fails again, and is reported, in its turn.
            link = self._cluster.link_at_hand(self._to, self._incarnation)
            body = encode(self._item.fill())
            if link is not None and body.nbytes >= INLINE_BYTES and body.is_contiguous:
                posting = self._post(link, body)
                next(posting)  # As far as its wait for the transfer.
                self._early = link, posting

    def _post(self, link: "PeerLink", body: Body) -> "Posting":
        step, cluster = None if self._step == GLOBAL_STEP else self._step, self._cluster
        return link.post("rendezvous.put", self._key, body, step, cluster.name, cluster.incarnation)


def _send_behind(workers: Workers) -> Send | None:
    if not isinstance(workers, Executor) or len(workers.nodes) < 2:
        return None
    program = getattr(workers.nodes[1], "program", None)
    return program if isinstance(program, Send) else None
