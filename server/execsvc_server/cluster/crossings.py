"""What a client does on one worker with its handles and streams on another.

A client has a connection to each worker, and names the other by its key. Messages on two
connections overtake each other, so the handle or stream that is named may have yet to arrive.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from execsvc.errors import CancelledError, Error, UnavailableError, error_from_wire
from execsvc.items.codec import decode
from execsvc_server.devices.leaving import wait_for_item
from execsvc_server.memory.budget import Charge, ShareCharge
from execsvc_server.net.connection import Connection
from execsvc_server.runtime.jobs import Steps, sleep
from execsvc_server.streams.stream import Stream
from execsvc_server.streams.values import Value

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

T = TypeVar("T")

# Looking again is rare, whereas announcing each new handle would cost every node.
_FIRST_LOOK_SECONDS = 0.0002
_LONGEST_LOOK_SECONDS = 0.05
_RETRY_SECONDS = 0.5


class Elsewhere(NamedTuple):
    """A handle or a stream of the connection with this key."""

    worker: str
    incarnation: int
    key: int
    id: int


def value_of(daemon: "Daemon", key: int, handle: int) -> Steps[Value]:
    def look(owner: Connection) -> Value | None:
        if (refusal := owner.handle_room.why_missing(handle)) and handle not in owner.handles:
            raise refusal.copy()
        return owner.handles.get(handle)

    return _once_arrived(daemon, key, look)


def stream_of(daemon: "Daemon", key: int, id: int) -> Steps[Stream]:
    def look(owner: Connection) -> Stream | None:
        return owner.find(id, Stream) if id in owner.parties else None

    return _once_arrived(daemon, key, look)


def pull(connection: Connection, source: Elsewhere) -> Steps[tuple[Any, object]]:
    """Return a handle's item, and what that lives on."""
    from execsvc_client.core.calls import Call
    from execsvc_client.core.limits import UNLIMITED

    daemon = connection.daemon
    if source.worker == daemon.cluster.name:
        daemon.cluster.me.check(source.incarnation)
        value = yield from value_of(daemon, source.key, source.id)
        return (yield from wait_for_item(value, connection.threads)), value.owner
    link = yield from daemon.cluster.link_to(source.worker, source.incarnation)
    call = Call(link)
    yield from link.drive(call.make("handle.pull", UNLIMITED, (source.key, source.id)))
    layout, body = call.first_item()
    # The link has charged a large body to the daemon, for as long as it lives.
    charge = Charge if type(body) is bytes else ShareCharge
    return decode(layout, body), charge(connection.client.memory, len(body), "a copied handle")


def follow(daemon: "Daemon", stream: Stream, other: Elsewhere) -> Steps[None]:
    """Fail `stream` whenever the other's group fails, or cannot be heard. Ends with the other."""
    seen = 0
    while True:
        try:
            link = yield from daemon.cluster.link_to(other.worker, other.incarnation)
            failure = yield from link.ask("stream.watch", other.key, other.id, seen)
        except CancelledError:
            raise
        except Error as error:
            if stream.executor.nodes:
                stream.fail_in_step(stream.executor.finished, error.with_traceback(None))
            if not isinstance(error, UnavailableError):
                return
            yield from sleep(daemon.reactor, _RETRY_SECONDS)
            continue
        if failure is None:
            return
        seen, index, fields = failure[:3]
        stream.fail_in_step(index, error_from_wire(fields))


def _once_arrived(daemon: "Daemon", key: int, look: Callable[[Connection], T | None]) -> Steps[T]:
    pause = _FIRST_LOOK_SECONDS
    while (owner := daemon.connections_by_key.get(key)) is not None:
        if (found := look(owner)) is not None:
            return found
        yield from sleep(daemon.reactor, pause)
        pause = min(2 * pause, _LONGEST_LOOK_SECONDS)
    raise UnavailableError(f"the client's connection to worker {daemon.cluster.name!r} has ended")
