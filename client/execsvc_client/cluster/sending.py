"""The nodes that send and receive."""

from types import NoneType
from typing import TYPE_CHECKING, Any

from execsvc.checks import check_count
from execsvc.cluster.rendezvous import check_step
from execsvc.cluster.store import check_key
from execsvc.cluster.view import check_worker_name
from execsvc.items.codec import encode
from execsvc_client.core.limits import Limits
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.inputs import cut_holes
from execsvc_client.core.streams.lane import Node

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream

Route = tuple[str, int | None, str | None, int | None]
"""The key, the step, and the other worker with its incarnation."""


def route(key: Any, step: Any, worker: Any, incarnation: Any) -> Route:
    return (
        check_key(key),
        None if step is None else check_step(step),
        None if worker is None else check_worker_name(worker),
        None if incarnation is None else check_count("incarnation", incarnation, least=0),
    )


def send(stream: "BaseStream[Any]", item: Any, to: Route, limits: Limits) -> Any:
    carried, holes, remotes = cut_holes(item, stream._link)
    body = None if isinstance(item, BaseHandle) else encode(carried)
    return stream._one(Node("node.send", (holes, *to), remotes, limits), NoneType, body)


def receive(stream: "BaseStream[Any]", source: Route, limits: Limits) -> Any:
    return stream._one(Node("node.recv", source, (), limits), None, None)
