"""What the leader makes sure of before it lets a worker in."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

from execsvc.address import TcpAddress, parse_address
from execsvc.cluster.view import Worker
from execsvc.errors import (
    AlreadyExistsError,
    FailedPreconditionError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
)
from execsvc_server.runtime.jobs import Steps, sleep, within

if TYPE_CHECKING:
    from execsvc_server.cluster.cluster import Cluster
    from execsvc_server.net.connection import Connection

logger = logging.getLogger("execsvc")

_CALL_BACK_SECONDS = 2.0
_LOOKS_PER_KEEP_ALIVE = 32
# The first may have been on its way when the worker died.
_HEARTBEATS_THAT_PROVE_LIFE = 2


def check_encryption(cluster: "Cluster", worker: Worker) -> None:
    address = parse_address(worker.address)
    if cluster.settings.tls_cert and isinstance(address, TcpAddress) and not address.tls:
        raise FailedPreconditionError(
            f"the leader speaks TLS, and tensors for {address} would travel in the clear; "
            "give this worker tls_cert and tls_key too"
        )


def check_name_is_free(
    cluster: "Cluster", worker: Worker, connections: "Mapping[str, Connection]"
) -> Steps[None]:
    """The name's holder may have died unnoticed, so it is asked."""
    asked = None
    while (holder := cluster.view.workers.get(worker.name)) not in (None, asked):
        assert holder is not None
        if not holder.alive or holder.incarnation == worker.incarnation:
            return
        connection = connections.get(holder.name)
        if (yield from cluster.answers(holder)) or (yield from _beats(cluster, connection)):
            raise AlreadyExistsError(
                f"the cluster has a worker named {worker.name!r} already, at {holder.address}; "
                "give this one another --name"
            )
        asked = holder


def call_back(cluster: "Cluster", worker: Worker) -> Steps[None]:
    """Refuse now what would refuse every send later. Mere silence may pass, and only warns."""
    link = cluster.peers.dial([parse_address(worker.address)], f"worker {worker.name!r}")
    silent = UnavailableError(f"worker {worker.name!r} is silent at {worker.address}")
    try:
        facts = yield from within(cluster.reactor, _CALL_BACK_SECONDS, silent, link.opened())
    except (UnavailableError, ResourceExhaustedError) as error:
        logger.warning("%s; if this lasts, check its --listen and --advertise", error)
        return
    except (UnauthenticatedError, FailedPreconditionError) as error:
        raise type(error)(f"the leader {error}") from None
    finally:
        link.close()
    if facts["incarnation"] != worker.incarnation:
        raise FailedPreconditionError(
            f"from the leader, {worker.address} leads to another daemon; correct --advertise"
        )


def _beats(cluster: "Cluster", connection: "Connection | None") -> Steps[bool]:
    """Else two workers that the leader cannot dial would take the name from each other for ever."""
    heartbeats = 0
    while connection is not None and not connection.closed:
        if heartbeats == _HEARTBEATS_THAT_PROVE_LIFE:
            return True
        before = connection.signs_of_life
        yield from sleep(cluster.reactor, cluster.settings.keep_alive / _LOOKS_PER_KEEP_ALIVE)
        heartbeats += connection.signs_of_life != before
    return False
