"""A client's way to its daemon: connecting, connecting again, closing and pickling."""

import logging
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from execsvc.address import Address, TcpAddress, default_address, parse_targets
from execsvc.checks import check_seconds
from execsvc.errors import FailedPreconditionError, InvalidArgumentError
from execsvc_client.core.calls import VERDICT_SECONDS, Call
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Party, Steps, Wait
from execsvc_client.core.source import wait_until_open
from execsvc_client.core.streams.syncing import has_unreported_nodes, lanes_of
from execsvc_client.net import forking, private_daemon
from execsvc_client.net.connection import Connection
from execsvc_client.net.credentials import Credentials
from execsvc_client.net.dial import Dialed, Route, dial
from execsvc_client.net.housekeeping import Housekeeper
from execsvc_client.on_ray.nodes import this_node

_LEAST_KEEP_ALIVE = 0.05
_LAST_WRITES_SECONDS = 30.0


class _Dialer:
    """The part of an endpoint that its housekeeping thread may keep alive."""

    def __init__(self, route: Route, wait: float | None) -> None:
        self.route = route
        self.wait = wait
        self.daemon: private_daemon.PrivateDaemon | None = None
        self.closed = False
        self.is_open_to_ray = False
        """No target was named, so in a Ray job that has a cluster, the node's daemon is meant."""

    def dial(self, connection: Connection) -> Dialed:
        if self.daemon is not None and not self.route.addresses:
            address, auth = self.daemon.wait_until_ready()
            credentials = (self.route.credentials or Credentials()).for_own_daemon(auth)
            self.route = replace(self.route, addresses=(address,), credentials=credentials)
        if self.is_open_to_ray and this_node() is not None:
            self._prefer_ray_cluster()
        self.is_open_to_ray = False
        wait, self.wait = self.wait, 0
        dialed = dial(self.route, connection.key, wait, lambda: connection.failure is not None)
        # From now on only this daemon's address: the others hold other queues.
        self.route = replace(self.route, addresses=(dialed.address,))
        return dialed

    def _prefer_ray_cluster(self) -> None:
        with forking.LOCK:  # So that no fork lands in the import.
            from execsvc_client.on_ray.directory import route_from_here
        if (found := route_from_here()) is not None:
            mine = self.route
            self.route = replace(
                found, keep_alive=mine.keep_alive, shared_memory=mine.shared_memory
            )

    def after(self, connection: Connection) -> None:
        if self.closed and self.daemon in private_daemon.RUNNING:
            assert self.daemon is not None
            self.daemon.stop()
        with forking.LOCK:
            forking.CONNECTIONS.discard(connection)


class _CloseWhenDropped(Party):
    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def on_dropped(self) -> None:
        self._connection.close()


class Endpoint:
    def __init__(self, route: Route, wait: float | None = 0) -> None:
        self._dialer = _Dialer(route, wait)
        self._connection: Connection | None = None
        self._lost_nodes: Connection | None = None
        self.facts: dict[str, Any] = {}
        """From the latest handshake."""
        self.workers: dict[tuple[str, str], Endpoint] = {}
        """By name and address, those that were reached through this one, and close with it."""

    @classmethod
    def to(
        cls,
        target: str | None,
        given: Credentials,
        keep_alive: float | None,
        wait: float | None,
        shared_memory: bool,
        settings: Mapping[str, Any],
    ) -> "Endpoint":
        if target is None:
            target = os.environ.get("EXECSVC_TARGET", "").strip() or None
        if not isinstance(target, str | None):
            raise InvalidArgumentError(f'the target must be a str like "unix:PATH", not {target!r}')
        keep_alive = check_seconds("keep_alive", keep_alive)
        if keep_alive is not None and keep_alive < _LEAST_KEEP_ALIVE:
            raise InvalidArgumentError(f"keep_alive must be None, or {_LEAST_KEEP_ALIVE} s or more")
        wait = check_seconds("wait", wait)
        route = Route((), given.with_environment(), keep_alive, shared_memory)
        if target == "local":
            endpoint = cls(route)
            among_daemons = {"keep_alive": keep_alive} if keep_alive and "name" in settings else {}
            endpoint._dialer.daemon = private_daemon.PrivateDaemon(
                {**settings, **given.daemon_settings(), **among_daemons}
            )
            return endpoint
        if settings:
            raise InvalidArgumentError(
                f"connect() has no option {next(iter(settings))!r}; a daemon's settings can only "
                'be given to connect("local"), or to `execsvc serve`'
            )
        addresses = (default_address(),) if target is None else tuple(parse_targets(target))
        if given.asks_for_tls:
            _refuse_plain_tcp(addresses)
        endpoint = cls(replace(route, addresses=addresses, is_default=target is None), wait)
        endpoint._dialer.is_open_to_ray = target is None
        return endpoint

    @property
    def route(self) -> Route:
        return self._dialer.route

    def link(self) -> Connection:
        connection = self._connection
        if connection is not None and connection.failure is None:
            return connection
        with forking.LOCK:
            self.check_open()
            self._note_ended_connection()
            return self._connection or self._start_connection()

    def check_open(self) -> None:
        if self._dialer.closed:
            raise FailedPreconditionError("the client is closed")

    def to_worker(self, name: str, address: str) -> "Endpoint":
        with forking.LOCK:
            endpoint = self.workers.get((name, address))
            if endpoint is None or endpoint._dialer.closed:
                addresses = tuple(parse_targets(address))
                route = replace(self.route, addresses=addresses, is_default=False)
                endpoint = self.workers[name, address] = Endpoint(route)
            return endpoint

    def fact(self, name: str) -> Any:
        return self.latest_facts()[name]

    def latest_facts(self) -> dict[str, Any]:
        """Return what the daemon said of itself, the last time that it was reached."""
        if self._connection is not None and self._connection.facts is not None:
            self.facts = self._connection.facts
        return self.facts

    def with_workers(self) -> list["Endpoint"]:
        """Return this one, and all that were reached through it and are not closed."""
        workers = [each for each in list(self.workers.values()) if not each._dialer.closed]
        return [self, *(each for worker in workers for each in worker.with_workers())]

    def live_link(self) -> Connection | None:
        """Unlike `link`, this never connects."""
        connection = self._connection
        return None if connection is None or connection.failure else connection

    def has_loss(self) -> bool:
        """Whether a connection ended with nodes that were not known to have succeeded."""
        with forking.LOCK:
            self._note_ended_connection()
            return self._lost_nodes is not None

    def take_loss(self) -> Connection | None:
        """Return such a connection, once."""
        with forking.LOCK:
            self._note_ended_connection()
            lost, self._lost_nodes = self._lost_nodes, None
        return lost

    def open(self, limits: Limits) -> Steps[None]:
        try:
            link = self.link()
            # timeout=0 asks for the present state, and only a handshake can tell that.
            until = time.monotonic() + VERDICT_SECONDS if limits.timeout == 0 else limits.until
            if not (yield from wait_until_open(link, limits, until)):
                where = ",".join(map(str, self.route.addresses)) or "a local daemon"
                raise limits.timed_out(f"connecting to {where}")
        except BaseException:
            self.start_closing()
            raise
        assert link.facts is not None
        self.facts = link.facts

    def finish_writes(self) -> Steps[None]:
        """Wait for what was written to files that nobody closed, and for unfinished saves."""
        for worker in list(self.workers.values()):
            yield from worker.finish_writes()
        if (lost := self.take_loss()) is not None and _owes_a_save(lost):
            _warn_of_write(lost.failure)
        if (link := self._connection) is None or link.failure is not None:
            return
        with link.lock:
            if link.failure is not None or not _holding_up_close(link):
                return
            link.collect()
            for party in _holding_up_close(link):
                party.on_closing()
            calls = [party for party in _holding_up_close(link) if isinstance(party, Call)]
            link.flush()
        until = time.monotonic() + _LAST_WRITES_SECONDS
        for call in calls:
            yield Wait(link, call, call.is_over, until)
        for call in calls:
            if call.error is not None or not call.done:
                late = f"it is unfinished after {_LAST_WRITES_SECONDS:g} s"
                _warn_of_write(call.error or link.failure or late)

    def start_closing(self) -> Connection | None:
        """Returns the connection whose housekeeper finishes the job."""
        dialer = self._dialer
        with forking.LOCK:
            connection = self._connection
            owns_daemon = dialer.daemon in private_daemon.RUNNING
            dialer.closed = True
        for worker in list(self.workers.values()):
            worker.start_closing()
        if connection is not None:
            connection.close()
        if owns_daemon and (connection is None or connection.facts is None):
            assert dialer.daemon is not None
            dialer.daemon.ask_to_stop()
        return connection

    def close(self) -> Steps[None]:
        if (connection := self.start_closing()) is not None:
            # A dial cannot be broken off, and has nothing to hand back if it ever ends.
            dials = connection.socket is None and self._dialer.daemon is None
            until = time.monotonic() + VERDICT_SECONDS if dials else None
            yield Wait(connection, connection.changes, lambda: connection.housekeeper_done, until)
        for worker in list(self.workers.values()):
            yield from worker.close()
        # Only if the connection had ended earlier, so that no housekeeper was left to do it.
        if (daemon := self._dialer.daemon) is not None and daemon in private_daemon.RUNNING:
            daemon.stop()

    def __reduce__(self) -> tuple[Any, ...]:
        return (shared_endpoint, (self.route,))

    def _note_ended_connection(self) -> None:
        connection = self._connection
        if connection is None or connection.failure is None or self._dialer.closed:
            return
        self.facts = connection.facts or self.facts
        self._connection = None
        # Only one is kept, and `close` must still be able to warn of a save.
        earlier = self._lost_nodes
        if has_unreported_nodes(connection) and not (earlier and _owes_a_save(earlier)):
            self._lost_nodes = connection

    def _start_connection(self) -> Connection:
        connection, dialer = Connection(), self._dialer
        id = connection.new_ids()
        connection.parties[id] = _CloseWhenDropped(connection)
        connection.track(self, id)
        forking.CONNECTIONS.add(connection)
        try:
            Housekeeper(
                connection,
                lambda: dialer.dial(connection),
                dialer.route.keep_alive,
                lambda: dialer.after(connection),
            )
        except BaseException:
            connection.close()  # After Ctrl-C its thread may be running, and nobody else knows it.
            raise
        self._connection = connection
        return connection


def _owes_a_save(link: Connection) -> bool:
    return any(lane.owes_a_save() for lane in lanes_of(link))


def _holding_up_close(link: Connection) -> list[Party]:
    return [party for party in list(link.parties.values()) if party.holds_up_close]


def _warn_of_write(why: object) -> None:
    logging.getLogger("execsvc").warning("a last write or save may be lost: %s", why)


def _refuse_plain_tcp(addresses: tuple[Address, ...]) -> None:
    """Whoever names a certificate believes that the connection is encrypted."""
    for address in addresses:
        if isinstance(address, TcpAddress) and not address.tls:
            raise InvalidArgumentError(
                f"tls_ca, tls_cert and tls_key need a TLS target: write tls://{address}"
            )


_SHARED: dict[Route, Endpoint] = {}


def shared_endpoint(route: Route) -> Endpoint:
    """Unpickled queues, models and tokens share one connection, made when first used."""
    return _SHARED.setdefault(route, Endpoint(route))
