"""Cancellation tokens."""

from collections.abc import Callable
from typing import Any

from execsvc_client.blocking.driver import run
from execsvc_client.core.calls import confirm
from execsvc_client.core.source import LinkSource
from execsvc_client.core.tokens import BaseToken, TokenCore, TokenName, check_callback


class Token(BaseToken):
    """Pass it as `cancel=`, in this process or, pickled or inherited, in any other."""

    def child(self, timeout: float | None = None) -> "Token":
        """Return a token that is cancelled with this one, and can also be cancelled alone."""
        return Token(run(TokenCore.create_connected(self._token.source, timeout, self)))

    def cancel(self) -> None:
        """Cancel all work that uses this token or its children. Safe in a signal handler."""
        run(confirm(self._token.cancel()))

    def cancelled(self) -> bool:
        return run(self._token.ask_if_cancelled())

    def on_cancel(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback()` once, on some thread. Returns a function that undoes this."""
        check_callback(callback)
        return self._token.on_cancel(callback)

    def __reduce__(self) -> tuple[Any, ...]:
        self._token.share()
        return (_unpickle, (self._token.source, self._token.name))


def _unpickle(source: LinkSource, name: TokenName) -> Token:
    return Token(TokenCore(source, name))
