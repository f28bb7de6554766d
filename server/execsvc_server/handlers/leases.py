"""Messages about leases."""

from typing import Any

from execsvc.checks import check_delay, check_integers, check_lifetime, check_reason
from execsvc.errors import stale_lease
from execsvc.queues.entries import ItemId, Rank
from execsvc.queues.settings import BatchRule
from execsvc_server.net.bodies import WireBody
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles, handles_call
from execsvc_server.queues.leases import LeaseSet, acquire


def _leases(call: Call, id: int, count: int) -> LeaseSet:
    leases = call.connection.parties.get(id)
    if not isinstance(leases, LeaseSet):
        raise stale_lease(count, count)
    return leases


@handles_call("lease")
def lease(
    call: Call, queue_id: int, ttl: float | None, count: int | None, within: float | None
) -> None:
    ttl = check_lifetime("ttl", ttl)
    batch = None if count is None else BatchRule.checked(count, within, False, for_leases=True)
    queue = call.connection.daemon.queues.find(queue_id)

    def deliver(payloads: Any) -> None:
        LeaseSet(call.connection, call.id, queue, payloads, ttl)

    call.run(
        f"lease on queue {queue.settings.name!r}", acquire(queue, batch), deliver, queue.subject
    )


@handles_call("lease.ack")
def ack(call: Call, lease: int, indexes: tuple[Any, ...]) -> None:
    call.run("the ack", _leases(call, lease, len(indexes)).ack(check_integers("indexes", indexes)))


@handles_call("lease.nack")
def nack(
    call: Call, lease: int, indexes: tuple[Any, ...], error: str | None, delay: float | None
) -> None:
    steps = _leases(call, lease, len(indexes)).nack(
        check_integers("indexes", indexes), check_reason(error), check_delay(delay)
    )
    call.run("the nack", steps)


@handles_call("lease.extend")
def extend(call: Call, lease: int, indexes: tuple[Any, ...], ttl: float | None) -> None:
    leases = _leases(call, lease, len(indexes))
    call.answer(leases.extend(check_integers("indexes", indexes), check_lifetime("ttl", ttl)))


@handles("lease.forward")
def forward(
    connection: Connection,
    id: int,
    timeout: float | None,
    token: WireToken,
    queue_id: int,
    layout: bytes,
    body: WireBody,
    lease: int,
    index: int,
    item_id: ItemId | None,
    priority: Rank | None,
) -> None:
    # The body comes first, so that its slot or transfer is freed whatever else is wrong.
    result = connection.bodies.receive_item(layout, body)
    call = Call(connection, id, timeout, token)
    target = connection.daemon.queues.find(queue_id)
    target.settings.check_item(result.layout, result.nbytes)
    result.tags = target.settings.tags_for(item_id, priority)
    steps = _leases(call, lease, 1).forward(index, target, result)
    call.run(
        f"forwarding to queue {target.settings.name!r}", steps, on=target.subject, concludes=True
    )
