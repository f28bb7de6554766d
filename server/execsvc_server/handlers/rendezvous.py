"""Messages about sending and receiving."""

from collections.abc import Sequence
from typing import Any

from execsvc.checks import check_reason
from execsvc.cluster.rendezvous import Match, check_step
from execsvc.cluster.store import check_key
from execsvc.cluster.view import check_worker_name
from execsvc_server.cluster.sending import Send
from execsvc_server.handlers.nodes import handles_node, template
from execsvc_server.net.bodies import WireBody
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles, handles_call
from execsvc_server.runtime.jobs import Steps
from execsvc_server.streams.arrivals import unpack
from execsvc_server.streams.nodes import Node, RendezvousNode
from execsvc_server.streams.values import Value


@handles_node("node.send")
def send(
    connection: Connection,
    carried: Value,
    outputs: list[Value],
    holes: Sequence[Any],
    key: str,
    given_step: int | None,
    to: str | None,
    incarnation: int | None,
) -> Node:
    cluster, budget = connection.daemon.cluster, connection.client.memory
    item, step = template(connection, carried, holes), check_step(given_step)
    receiver = cluster.name if to is None else check_worker_name(to)
    program = Send(cluster, budget, item, check_key(key), step, receiver, incarnation)
    return RendezvousNode(item.inputs, outputs, program).about(True, receiver, key, given_step)


@handles_node("node.recv")
def receive(
    connection: Connection,
    _carried: Value,
    outputs: list[Value],
    key: str,
    step: int | None,
    source: str | None,
    incarnation: int | None,
) -> Node:
    cluster = connection.daemon.cluster
    sender = cluster.name if source is None else check_worker_name(source)
    match = Match(sender, check_key(key), check_step(step))
    node = RendezvousNode((), outputs, lambda _: cluster.rendezvous.receive(match, incarnation))
    return node.about(False, sender, key, step)


@handles("rendezvous.put")
def put(
    connection: Connection,
    id: int,
    timeout: float | None,
    token: WireToken,
    key: str,
    layout: bytes,
    body: WireBody,
    step: int | None,
    sender: str,
    incarnation: int,
) -> None:
    # The body comes first, so that its slot or transfer is freed whatever else is wrong.
    payload = connection.bodies.receive_item(layout, body)
    if type(body) is int:
        connection.bodies.transfer_into_slots()
    call, cluster = Call(connection, id, timeout, token), connection.daemon.cluster
    match = Match(sender, check_key(key), check_step(step))
    parcel = unpack(payload)
    if cluster.known_alive(sender, incarnation) is not None:
        cluster.rendezvous.put(match, parcel, payload.nbytes)
        call.answer()
        return

    def steps() -> Steps[None]:
        yield from cluster.find(sender, incarnation)
        cluster.rendezvous.put(match, parcel, payload.nbytes)

    call.run("taking a tensor that was sent", steps(), on=("cluster", "put"))


@handles_call("rendezvous.abort")
def abort(call: Call, step: int, reason: str | None, everywhere: bool) -> None:
    call.connection.daemon.cluster.rendezvous.abort(check_step(step), check_reason(reason))
    _pass_on(call, everywhere, "rendezvous.abort", step, reason)


@handles_call("rendezvous.reset")
def reset(call: Call, step: int | None, everywhere: bool) -> None:
    call.connection.daemon.cluster.rendezvous.reset(check_step(step))
    _pass_on(call, everywhere, "rendezvous.reset", step)


def _pass_on(call: Call, everywhere: bool, name: str, *fields: Any) -> None:
    if everywhere:
        steps = call.connection.daemon.cluster.tell_all(name, *fields, False)
        call.run("telling every worker", steps, on=("cluster", name))
    else:
        call.answer()
