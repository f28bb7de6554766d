"""A connection's one thread. It dials, serves the connection while no caller does, and ends it."""

import contextlib
import math
import select
import socket
import time
from collections.abc import Callable

from execsvc.errors import Error, InternalError, UnavailableError
from execsvc_client.core.threads import start_thread
from execsvc_client.net.connection import Connection
from execsvc_client.net.dial import Dialed

_BUSY_SECONDS = 0.01
_LED_SECONDS = 0.05
_IDLE_SECONDS = 0.25
_GOODBYE_SECONDS = 1.0
# With these, a daemon that freezes just after a pong is given up within the keep-alive time.
_PING_SHARE = 0.2
_PATIENCE_SHARE = 0.65
_NAP_SHARE = 0.05


class Housekeeper:
    def __init__(
        self,
        connection: Connection,
        dial: Callable[[], Dialed],
        keep_alive: float | None,
        afterwards: Callable[[], None],
    ) -> None:
        self._connection = connection
        self._dial = dial
        self._keep_alive = keep_alive or math.inf
        self._afterwards = afterwards
        self._pinged = time.monotonic()
        self._unanswered_since = 0.0
        start_thread(self._run, "execsvc housekeeping")

    def _run(self) -> None:
        connection = self._connection
        try:
            connection.attach(self._dial())
            while connection.failure is None:
                self._nap()
                self._tidy()
            if connection.closed_on_purpose and connection.socket is not None:
                with contextlib.suppress(OSError):
                    self._say_goodbye(connection.socket)
        except Error as error:
            connection.fail(error.copy())
        except Exception as error:
            connection.fail(InternalError(f"the client's housekeeping failed: {error!r}"))
        finally:
            self._finish()

    def _nap(self) -> None:
        connection = self._connection
        poll = select.poll()
        poll.register(connection.housekeeper_bell, select.POLLIN)
        with connection.lock:
            assert connection.socket is not None
            if connection.active or connection.ticking:
                seconds = _BUSY_SECONDS
            elif connection.leader is not None:
                seconds = _LED_SECONDS
            else:
                # Only now: polling beside a caller would wake two threads for every message.
                seconds = _IDLE_SECONDS
                connection.housekeeper_dozes = True
                poll.register(connection.socket, select.POLLIN)
            if connection.wants_to_write and connection.leader is None:
                poll.register(connection.socket, select.POLLIN | select.POLLOUT)
            connection.active = False
        ready = poll.poll(1000 * min(seconds, _NAP_SHARE * self._keep_alive))
        connection.housekeeper_dozes = False
        if any(descriptor == connection.housekeeper_bell.fileno() for descriptor, _ in ready):
            connection.housekeeper_bell.recv(4096)

    def _tidy(self) -> None:
        connection = self._connection
        with connection.lock:
            connection.catch_up()
            if connection.failure is not None:
                return
            now = time.monotonic()
            for party in list(connection.ticking):
                party.tick(now)
            if connection.bursts.open:
                connection.bursts.end()
            while connection.postponed:
                connection.outbox.add(connection.postponed.popleft())
            if (shared := connection.shared) is not None:
                shared.release_ended_forks()
                if offsets := shared.take_idle_slots(now):
                    connection.outbox.add(("slot.return", 0, offsets))
            connection.collect()
            self._check_daemon(now)
            if connection.outbox.busy:
                connection.flush(for_caller=False)

    def _check_daemon(self, now: float) -> None:
        """Judged from a ping, not from silence, so that a suspended client blames nobody."""
        connection = self._connection
        unanswered = self._unanswered_since > connection.heard
        overdue = now - self._unanswered_since >= _PATIENCE_SHARE * self._keep_alive
        # With nobody waiting there is no hurry, and the daemon may yet come back.
        if unanswered and overdue and self._is_anyone_waiting():
            connection.fail(
                UnavailableError(
                    f"the daemon at {connection.target} did not answer within "
                    f"keep_alive={self._keep_alive:g} s; it is frozen or cut off"
                )
            )
        elif now - self._pinged >= _PING_SHARE * self._keep_alive and not (unanswered and overdue):
            connection.outbox.add(("ping", 0, None, None))
            self._pinged = now
            if not unanswered:
                self._unanswered_since = now

    def _is_anyone_waiting(self) -> bool:
        parties = list(self._connection.parties.values())
        return bool(self._connection.waiters) or any(party.awaits_daemon() for party in parties)

    def _say_goodbye(self, sock: socket.socket) -> None:
        """Hand back slots and pins, then wait for the daemon to close its end.

        Closing at once could reset a TCP connection, and lose the last puts and acks.
        """
        connection = self._connection
        with connection.lock:
            connection.parties.clear()
            connection.outbox.transfers.clear()
            connection.collect()
            if connection.shared is not None:
                connection.outbox.add(
                    ("slot.return", 0, connection.shared.take_idle_slots(math.inf))
                )
        poll = select.poll()
        poll.register(sock, select.POLLIN | select.POLLOUT)
        writing = True
        while poll.poll(1000 * _GOODBYE_SECONDS):
            if writing and connection.outbox.flush(connection.tls or sock):
                writing = False
                sock.shutdown(socket.SHUT_WR)
                poll.register(sock, select.POLLIN)
            with contextlib.suppress(BlockingIOError):
                if not sock.recv(2**16):
                    return

    def _finish(self) -> None:
        connection = self._connection
        try:
            if connection.socket is not None:
                with contextlib.suppress(OSError):
                    connection.socket.shutdown(socket.SHUT_RDWR)
            self._afterwards()
        finally:
            with connection.lock:
                if connection.tls is not None:
                    connection.tls.stop_helper()
                connection.outbox.clear()
                connection.shared = None
                connection.housekeeper_done = True
                connection.close_if_unused()
                connection.changes.wake()
