"""What the daemon's messages are addressed to, and how an exchange waits for them."""

import weakref
from collections.abc import Callable, Generator, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any, TypeVar

from execsvc.cancellation import Scope
from execsvc.errors import Error
from execsvc.wire.inbox import Bytes
from execsvc.wire.runs import Run

if TYPE_CHECKING:
    from execsvc_client.core.link import Link

T = TypeVar("T")

ReceivedItem = tuple[bytes, bytes | Bytes]
"""A layout and a body. Leases, peeks and cells have more fields after these."""


class Party:
    """A call, session, stream or token.

    Ctrl-C can make a message be handled twice, so handling one again must change nothing.
    """

    __slots__ = ("waiters",)

    spin_seconds = 0.0
    """How long to poll before sleeping, which pays where a wait is usually one round trip."""

    holds_up_close = False
    """Whether it stands for written data, which the client's `close` must not cut off."""

    def __init__(self) -> None:
        self.waiters: dict[Callable[[], None], None] = {}

    def wake(self) -> None:
        for wake in self.waiters:
            wake()

    def on_ok(self, value: Any) -> None: ...

    def on_error(self, error: Error) -> None: ...

    def on_items(self, first: int, items: Sequence[ReceivedItem], last: bool) -> None: ...

    def on_run(self, first: int, layout: bytes, run: Run, last: bool) -> None:
        self.on_items(first, list(zip(repeat(layout), run.bodies())), last)

    def on_counts(self, counts: tuple[Any, ...]) -> None: ...

    def on_revoked(self) -> None: ...

    def on_stopped(self, generation: int) -> None: ...

    def awaits_daemon(self) -> bool:
        """Whether somebody may be polling for news of this party, and must hear of a failure."""
        return False

    def on_dropped(self) -> None:
        """The object that the user held for this party is gone."""

    def on_closing(self) -> None:
        """The client is about to close. Only a party that holds that up is told."""

    def on_link_ended(self) -> None:
        """Let go of received items, whose shared memory could otherwise never be reused."""

    def tick(self, now: float) -> None:
        """Called every few milliseconds while the party is in `Link.ticking`."""


class Wait:
    """Asks a face to wait until `ready()`, which can change only when `party` or `scope` does."""

    __slots__ = ("link", "party", "ready", "scope", "until")

    def __init__(
        self,
        link: "Link",
        party: Party,
        ready: Callable[[], bool],
        until: float | None = None,
        scope: Scope | None = None,
    ) -> None:
        self.link = link
        self.party = party
        self.ready = ready
        self.until = until
        self.scope = scope


Steps = Generator[Wait, None, T]


class Tracker(weakref.ref[Any]):
    """Joins a list when its object goes.

    The callback is `list.append` itself: a finalizer written in Python could deadlock on the
    connection's lock, and would swallow a Ctrl-C that struck inside it.
    """

    __slots__ = ("id",)
    id: int
