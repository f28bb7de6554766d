"""What a node is for. It is worked out only when asked, so that making a node costs no more."""

import functools

from execsvc_server.models.model import Model
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.streams import programs
from execsvc_server.streams.nodes import JobNode, Node, RendezvousNode


def subject_of(node: Node) -> HostedQueue | Model | None:
    if isinstance(node, JobNode) and isinstance(node.program, functools.partial):
        subject: HostedQueue | Model = node.program.args[0]
        return subject
    return None


def enqueues(node: Node) -> bool:
    return (
        isinstance(node, JobNode) and getattr(node.program, "func", None) is programs.enqueue_node
    )


def describe_node(node: Node) -> str:
    subject = subject_of(node)
    if isinstance(subject, HostedQueue):
        return f"{'enqueue' if enqueues(node) else 'dequeue'} on queue {subject.settings.name!r}"
    if subject is not None:
        return f"inference on model {subject.name!r}"
    if isinstance(node, RendezvousNode):
        verb, way = ("send", "to") if node.sends else ("recv", "from")
        step = "" if node.step is None else f" of step {node.step}"
        return f"{verb} of key {node.key!r:.200}{step} {way} {node.worker!r}"
    return str(getattr(node, "op", "tensor"))
