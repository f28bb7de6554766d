"""Notices connections whose replies go unread. It compares snapshots, so sending costs no more."""

import itertools
import time
import weakref

from execsvc_server.net.connection import Connection
from execsvc_server.net.delivery import Delivery
from execsvc_server.net.party import Party

_STALLED_SECONDS = 0.5

_last_moved: weakref.WeakKeyDictionary[Connection, tuple[int, float]] = weakref.WeakKeyDictionary()


def unsent_bytes(connection: Connection) -> int:
    """A transfer counts in full until its last chunk has left."""
    outbox = connection.outbox
    transfers = filter(None, (*outbox.transfers, outbox._finishing))
    return len(outbox.frames) + sum(transfer.nbytes for transfer in transfers)


def bytes_in_line(party: Party | None) -> int:
    """Of the items that wait for their turn in the outbox."""
    delivery = getattr(party, "delivery", party)
    if not isinstance(delivery, Delivery):
        return 0
    behind = itertools.islice(delivery._unsent, int(delivery.transferring), None)
    return sum(payload.nbytes for payload in behind)


def unread_since(connection: Connection) -> float | None:
    """Return when a snapshot first saw its replies stand still, if they do."""
    if not connection.outbox.busy:
        _last_moved.pop(connection, None)
        return None
    outbox, now = connection.outbox, time.monotonic()
    mark = outbox.frame_bytes_sent
    seen, since = _last_moved.get(connection, (None, now))
    if seen != mark:
        _last_moved[connection] = mark, (since := now)
    return since if connection.congested or now - since >= _STALLED_SECONDS else None
