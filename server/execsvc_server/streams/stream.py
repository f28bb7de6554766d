"""A client's stream: an executor, its windows, and the progress that the client is told."""

from collections.abc import Callable
from typing import Any

from execsvc.cancellation import Scope
from execsvc.cluster.view import MAX_WORKERS
from execsvc.errors import CancelledError, Error, InvalidArgumentError, ResourceExhaustedError
from execsvc.wire.limits import MAX_COUNT
from execsvc_server.limits.blocks import BlockCharges
from execsvc_server.memory.budget import Charge
from execsvc_server.net.connection import Connection
from execsvc_server.net.party import Party
from execsvc_server.runtime.jobs import Job
from execsvc_server.streams.executor import Executor, Poison
from execsvc_server.streams.groups import Group
from execsvc_server.streams.nodes import Node
from execsvc_server.streams.small_ops import compute_small_ops

_NODE_BYTES = 1024


class Stream(Party):
    def __init__(
        self,
        connection: Connection,
        id: int,
        in_flight: int,
        in_flight_bytes: int,
        scope: Scope | None,
    ) -> None:
        self._charge: Charge | None = None
        try:
            if connection.node_refusal is not None:
                raise connection.node_refusal.copy()
            self._charge = Charge(connection.client.streams, 1, "a new stream")
        except Error as refusal:
            # Nobody waits for word of the opening, so each of its nodes brings the news.
            connection.check_room("a stream past the limit")
            scope = _cancelled_by(refusal.with_traceback(None))
        name = f"stream {id} of {connection.client.label}"
        self.executor = Executor(connection.threads, self._on_progress, name)
        self._node_charges = BlockCharges(_NODE_BYTES, "keeping more nodes waiting")
        self._connection = connection
        self._id = id
        self._in_flight = in_flight
        self._in_flight_bytes = in_flight_bytes
        self._accepted_bytes = 0
        self._reported = 0
        self._reported_bytes = 0
        self._reported_poison: Poison | None = None
        """A failure is told at once, since the client may be about to use what has failed."""
        self._scope = scope
        self._group: Group | None = None
        self._following: dict[str, Job] = {}
        self._resumed_at = 0
        self._ended = self._report_due = False
        if scope is not None:
            scope.watch(self._cancel_all)

    def submit(self, node: Node, nbytes: int, timeout: float | None, scope: Scope | None) -> None:
        executor = self.executor
        unguarded = timeout is None and scope is None and self._scope is None
        if unguarded and not nbytes and executor.run_at_once(node):
            return
        unfinished = executor.accepted - executor.finished if executor.nodes else 0
        node.nbytes = nbytes
        self._accepted_bytes += nbytes
        if unfinished and (
            unfinished >= self._in_flight
            or (nbytes and self._accepted_bytes - executor.finished_bytes > self._in_flight_bytes)
        ):
            scope = _cancelled_by(
                ResourceExhaustedError(
                    f"the stream got more than its in_flight of {self._in_flight} nodes or its "
                    f"in_flight_bytes of {self._in_flight_bytes}; wait for `progress`"
                )
            )
        elif self._scope is not None and self._scope.error is not None:
            scope = self._scope
        elif unfinished >= self._node_charges.covered:
            try:
                self._node_charges.grow_to(unfinished + 1, self._connection.client.memory)
            except Error as refusal:
                scope = _cancelled_by(refusal.with_traceback(None))
        executor.submit(node, timeout, scope)

    def run_small_ops(self, ops: tuple[Any, ...], kept: tuple[Any, ...]) -> bool:
        """Run those of a `node.ops` on the spot. With False, nothing was done."""
        executor, connection = self.executor, self._connection
        if self._scope or connection.reactor.trace or not executor.is_idle():
            return False
        handles = connection.handles
        if len(handles) + len(kept) >= connection.handle_room.size:
            return False
        try:
            values = compute_small_ops(ops, kept, handles, executor, connection.client.memory)
        except Exception:
            return False  # It fails again, and is reported, the ordinary way.
        if values is None:
            return False
        handles.update(values)
        executor.accepted += len(ops)
        if not self._report_due or 2 * (executor.accepted - self._reported) >= self._in_flight:
            self._on_progress()
        return True

    def refuse(self, node: Node, nbytes: int, error: Error) -> None:
        """A node that cannot be built still takes its place, and fails like any other."""
        self.submit(node, nbytes, None, _cancelled_by(error))

    def join(self, other: "Stream") -> None:
        if self._group is not None or other is self:
            raise InvalidArgumentError("a stream can join only one group, that of another stream")
        self._group = other.group()
        self._group.add(self.executor)

    def group(self) -> Group:
        if self._group is None:
            self._group = Group()
            self._group.add(self.executor)
        return self._group

    def follow(self, worker: str, start: Callable[[], Job]) -> None:
        """Keep the job that brings another worker's failures, for as long as this stream lasts."""
        if worker in self._following or len(self._following) >= MAX_WORKERS:
            raise InvalidArgumentError(f"a stream follows each of up to {MAX_WORKERS} workers once")
        self._following[worker] = start()

    def fail_in_step(self, index: int, error: Error) -> None:
        """News from another worker may come after the client has seen and cleared the failure."""
        if index >= self._resumed_at:
            self.group().spread(index, error)

    def resume(self, reported: int, upto: int) -> None:
        self._resumed_at = upto
        self.executor.resume(reported, upto)

    def end(self) -> None:
        while self._following:
            self._following.popitem()[1].cancel(CancelledError("the stream has ended"))
        if self._group is not None:
            self._group.remove(self.executor)
            self._group = None
        self._ended = True
        self._charge = None
        self._node_charges.shrink_to(0)
        if self._scope is not None:
            self._scope.unwatch(self._cancel_all)
        self.executor.cancel(MAX_COUNT, CancelledError("the stream has ended"))
        self.executor.stop_reporting()

    def work(self) -> str | None:
        return "streams" if self.executor.nodes else None

    def report(self) -> None:
        self._report_due = False
        if self._ended:
            return
        executor = self.executor
        self._reported, self._reported_bytes = executor.finished, executor.finished_bytes
        self._node_charges.shrink_to(len(executor.nodes))
        self._reported_poison = poison = executor.poison
        failed = None if poison is None else poison.first_node
        self._connection.send(
            ("progress", self._id, executor.accepted, self._reported, self._reported_bytes, failed)
        )

    def _cancel_all(self, error: Error) -> None:
        self.executor.cancel(self.executor.accepted, error)

    def _on_progress(self) -> None:
        executor = self.executor
        finished = executor.finished if executor.nodes else executor.accepted
        urgent = (
            executor.poison is not self._reported_poison
            or 2 * (finished - self._reported) >= self._in_flight
            or 2 * (executor.finished_bytes - self._reported_bytes) >= self._in_flight_bytes
        )
        if urgent or not self._report_due:
            self._report_due = True
            self._connection.report(self, urgent)


def _cancelled_by(error: Error) -> Scope:
    scope = Scope()
    scope.cancel(error)
    return scope
