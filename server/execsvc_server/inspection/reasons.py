"""Says why something waits, in plain words."""

from execsvc_server.inspection.cluster import ClusterReasons
from execsvc_server.inspection.shapes import Cause
from execsvc_server.inspection.sightings import UNDER_WAY, Crowd, QueueUse, QueueUses, Reason, age
from execsvc_server.models.deployment import Deployment
from execsvc_server.models.model import Model
from execsvc_server.pipes.pipe import Pipe
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.streams.executor import Executor
from execsvc_server.streams.nodes import RendezvousNode
from execsvc_server.streams.purposes import describe_node, enqueues, subject_of

ON_DISK = Reason("disk", "it waits for the disk")
NOT_READING = Reason("not_reading", "the client does not read its replies; it may be stopped")

_LONGEST_CHAIN = 16


class Reasons:
    def __init__(self, uses: QueueUses, cluster: ClusterReasons) -> None:
        self._uses = uses
        self.cluster = cluster

    def taking(self, queue: HostedQueue) -> Reason:
        stats, use = queue.core.stats(), self._uses[queue]
        if stats["size"] > stats["delayed"]:
            return _in_passing(queue)
        if stats["leased"]:
            return Reason("leased", f"no item is ready: {_holders(stats['leased'], use)}")
        if stats["delayed"]:
            return Reason("delayed", f"no item is ready: {stats['delayed']:,} wait out a delay")
        supply = "nobody is writing to it"
        if use.writers.sessions:
            supply = f"nothing more has come from {_names(use.writers)}"
        if not queue.core.is_drained():
            return Reason("batch", f"the queue has too few items for a batch, and {supply}")
        cause: Cause = "empty" if use.writers.sessions else "empty_unwritten"
        return Reason(cause, f"the queue is empty, and {supply}")

    def putting(self, queue: HostedQueue) -> Reason:
        stats, use = queue.core.stats(), self._uses[queue]
        if not stats["waiting_enqueues"]:
            return _in_passing(queue)
        full = f"the queue is full ({stats['size']:,} of {stats['capacity']:,} items)"
        if stats["size"] < stats["capacity"]:
            full = f"the queue is full ({stats['bytes']:,} of {stats['max_bytes']:,} bytes)"
        if stats["leased"]:
            return Reason("full", f"{full}, and {_holders(stats['leased'], use)}")
        if use.readers.sessions:
            return Reason("full", f"{full}, and no more has been taken by {_names(use.readers)}")
        return Reason("full_unread", f"{full}, and nobody is reading it")

    def joining(self, queue: HostedQueue) -> Reason:
        stats, use = queue.core.stats(), self._uses[queue]
        if stats["leased"]:
            return Reason("leased", _holders(stats["leased"], use))
        if not stats["size"]:
            return _in_passing(queue)
        unread = "" if use.readers.sessions else ", and nobody is reading it"
        return Reason("undrained", f"the queue still has {_items(stats['size'])}{unread}")

    def model(self, model: Model) -> Reason:
        if not model.versions:
            return Reason("loading", f"the model is {model.state}")
        return self.deployment(model.deployment())

    def deployment(self, deployment: Deployment) -> Reason:
        if not deployment.ready:
            return Reason("loading", "the model has lost its instances, and is restarting")
        if not (deployment.waiting or len(deployment.idle) < len(deployment.runners)):
            return UNDER_WAY
        busy = [runner.since for runner in deployment.runners if runner not in deployment.idle]
        if not busy:
            return Reason("batch", "the model waits up to its max_delay for a batch to fill")
        running = f"the model has been running one call for {_lasting(age(min(busy)))}"
        return Reason("model_busy", f"{running}, with {deployment.waiting:,} more in line")

    def pipe(self, pipe: Pipe, model: Model | None) -> Reason:
        route, moving, sending_to = pipe.route, pipe.forwarder.moving, pipe.forwarder.sending_to
        if moving is not None:
            return _about(moving.queue, self.putting(moving.queue))
        if pipe.waiting_for is not None:
            away = model is None or model.state != "ready"
            cause: Cause = "loading" if away else "model_busy"
            return Reason("memory" if pipe.hand.lacks_memory else cause, pipe.waiting_for)
        if sending_to is not None:
            return Reason(UNDER_WAY.cause, f"{sending_to} has yet to take its items")
        if not pipe.in_flight:
            return _about(route.source, self.taking(route.source))
        return UNDER_WAY if model is None else self.model(model)

    def stream(self, executor: Executor) -> Reason:
        """What holds up its first node, traced back to the stream that needs no other."""
        source = executor
        for _ in range(_LONGEST_CHAIN):
            if source.blocker is None or not isinstance(source.blocker.stream, Executor):
                break
            source = source.blocker.stream
        if source is executor:
            return self._head(executor)
        text = _at_head(source, self._head(source)).text
        return Reason("other_stream", f"it waits for a node of another stream; {text}")

    def result(self, executor: Executor) -> Reason:
        """For a caller who waits on any of its nodes."""
        return _at_head(executor, self.stream(executor))

    def _head(self, executor: Executor) -> Reason:
        if executor.blocker is not None:
            return Reason("other_stream", "it waits for a node of another stream")
        if executor.on_thread:
            return Reason("computing", "it is being computed, or waits for a thread")
        if executor.nodes and isinstance(head := executor.nodes[0], RendezvousNode):
            return self.cluster.node(head)[2]()
        subject = subject_of(executor.nodes[0]) if executor.nodes else None
        if isinstance(subject, HostedQueue):
            return self.putting(subject) if enqueues(executor.nodes[0]) else self.taking(subject)
        return UNDER_WAY if subject is None else self.model(subject)


def _at_head(executor: Executor, reason: Reason) -> Reason:
    if not executor.nodes:
        return UNDER_WAY
    head = describe_node(executor.nodes[0])
    return Reason(reason.cause, f"{executor.name} is at {head}: {reason.text}")


def _about(queue: HostedQueue, reason: Reason) -> Reason:
    return Reason(reason.cause, f"at queue {queue.settings.name!r}, {reason.text}")


def _in_passing(queue: HostedQueue) -> Reason:
    return UNDER_WAY if queue.ledger is None else ON_DISK


def _holders(leased: int, use: QueueUse) -> str:
    held = use.oldest_holding
    if held is None:
        return f"{_items(leased)} are on their way out"
    others = f", and others hold {leased - held['items']:,}" if leased > held["items"] else ""
    return (
        f"{held['who']} has held {_items(held['items'])} ({held['how']}) "
        f"for {_lasting(held['seconds'])}{others}"
    )


def _names(crowd: Crowd) -> str:
    names = ", ".join(actor.who for actor in crowd.some)
    return names if crowd.sessions == len(crowd.some) else f"{names} ({crowd.sessions:,} sessions)"


def _items(count: int) -> str:
    return "1 item" if count == 1 else f"{count:,} items"


def _lasting(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:,.0f} s"
