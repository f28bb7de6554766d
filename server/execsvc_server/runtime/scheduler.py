"""What the daemon's logic needs from its event loop, so that tests can drive it without one."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from execsvc_server.runtime.timers import Callback, Timer

if TYPE_CHECKING:
    from execsvc_server.tracing.recorder import Recorder


class Workers(Protocol):
    def in_thread(self, work: Callback, then: Callback) -> None:
        """Run `work` on a thread, and after it `then` on the loop."""


class Scheduler(Workers, Protocol):
    @property
    def now(self) -> Callable[[], float]:
        """The clock of `later`."""

    @property
    def trace(self) -> "Recorder | None":
        """Set while a timeline is being recorded."""

    def soon(self, callback: Callback) -> None:
        """Run `callback` once the present one has returned."""

    def later(self, seconds: float, callback: Callback) -> Timer: ...

    def post(self, callback: Callback) -> None:
        """Like `soon`, but from another thread or Trio task."""
