"""Stopping in good order: refuse new work, end the waits, and let what is in flight finish."""

import functools
import logging
import os
import signal
import threading
from collections import Counter
from collections.abc import AsyncIterator
from typing import NoReturn

import trio

from execsvc.errors import Error, UnavailableError
from execsvc_server.daemon import Daemon
from execsvc_server.net.access import STOPPING

logger = logging.getLogger("execsvc")

_POLL_SECONDS = 0.02
_KINDS_IN_THE_LOG = 10
# The call that completes a piece of work, such as the fetch after a sync, is still on its way.
_LINGER_SECONDS = 0.1
# After a second signal, for the last commit. A disk or a load that hangs must not keep us.
_LAST_SECONDS = 2.0


class Stop:
    def __init__(self) -> None:
        self.asked = trio.Event()
        self.patience = trio.CancelScope()
        """Around the drain."""

    def at_once(self) -> None:
        self.asked.set()
        self.patience.cancel()

    async def on_signals(self, signals: AsyncIterator[int]) -> None:
        logger.info("stopping on %s", signal.Signals(await anext(signals)).name)
        self.asked.set()
        number = await anext(signals)
        logger.warning("stopping at once on a second signal")
        self.at_once()
        backstop = threading.Timer(_LAST_SECONDS, exit_now, (128 + number,))
        backstop.daemon = True
        backstop.start()


def stop_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM] + ([] if under_nohup else [signal.SIGHUP])


def exit_now(status: int) -> NoReturn:
    logging.shutdown()
    os._exit(status)


async def drain(daemon: Daemon) -> None:
    """Return once nothing is in flight, or when the grace time has run out."""
    await trio.lowlevel.checkpoint_if_cancelled()
    refused = trio.Event()

    def refuse() -> None:
        try:
            _refuse_new_work(daemon)
        finally:
            daemon.reactor.at_end_of_turn(lambda: daemon.reactor.soon(refused.set))

    daemon.reactor.post(refuse)
    await refused.wait()
    if not (work := _in_flight(daemon)):
        return
    grace = daemon.settings.grace
    logger.info("waiting up to %g s, or until a second signal, for %s", grace, _listed(work))
    with trio.move_on_after(grace):
        last_seen = trio.current_time()
        while trio.current_time() - last_seen < _LINGER_SECONDS:
            await trio.sleep(_POLL_SECONDS)
            if _in_flight(daemon):
                last_seen = trio.current_time()
    if work := _in_flight(daemon):
        logger.warning("the grace of %g s ran out, cutting short %s", grace, _listed(work))


async def shut_down(daemon: Daemon, failure: Error | None) -> None:
    daemon.stopping = True
    daemon.cluster.close()
    reason = "" if failure is None else f": {failure}"
    for connection in list(daemon.connections):
        connection.close(UnavailableError(f"{STOPPING}{reason}"))
    daemon.pipes.close()
    daemon.models.close()
    dropped = daemon.queues.items_in_memory()
    level = logging.WARNING if dropped else logging.INFO
    items = "item that was" if dropped == 1 else "items that were"
    logger.log(level, "dropped %d %s not durable", dropped, items)
    if (journal := daemon.queues.journal) is not None:
        closed = trio.Event()
        daemon.reactor.post(functools.partial(journal.close, closed.set))
        await closed.wait()


def _refuse_new_work(daemon: Daemon) -> None:
    daemon.stopping = daemon.cluster.stopping = True
    daemon.pipes.drain()
    for connection in list(daemon.connections):
        connection.refuse_new_work()
        for party in list(connection.parties.values()):
            party.on_drain(STOPPING)
    daemon.queues.interrupt(STOPPING)
    daemon.cluster.rendezvous.drain()


def _in_flight(daemon: Daemon) -> Counter[str]:
    work: Counter[str] = Counter()
    for connection in daemon.connections:
        if connection.worker is None:
            of = f" of {connection.client.label}"
            kinds = filter(None, (party.work() for party in connection.parties.values()))
            work.update(kind + of for kind in kinds)
            work["unread replies" + of] += connection.outbox.busy
    work["HTTP or gRPC requests"] = sum(count() for count in daemon.in_flight)
    work["items in pipes"] = daemon.pipes.in_flight()
    return +work


def _listed(work: Counter[str]) -> str:
    shown = [f"{kind}: {count}" for kind, count in work.most_common(_KINDS_IN_THE_LOG)]
    return "; ".join(shown) + ("; and more" if len(work) > len(shown) else "")
