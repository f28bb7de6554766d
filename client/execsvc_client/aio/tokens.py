"""Cancellation tokens."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from execsvc_client.aio.driver import Sent
from execsvc_client.aio.loops import current_loop
from execsvc_client.blocking.tokens import Token
from execsvc_client.core.calls import confirm
from execsvc_client.core.tokens import BaseToken, TokenCore, check_callback


class AsyncToken(BaseToken):
    """Pass it as `cancel=`. None of its methods waits. It unpickles as a blocking `Token`."""

    def child(self, timeout: float | None = None) -> "AsyncToken":
        """Return a token that is cancelled with this one, and can also be cancelled alone."""
        return AsyncToken(TokenCore.create(self._token.source, timeout, self._token))

    def cancel(self) -> Sent:
        """Cancel all work that uses this token or its children. Awaiting the result is optional."""
        link = self._token.cancel()
        return Sent(lambda: confirm(link))

    def cancelled(self) -> bool:
        """Return what the client has heard so far."""
        if self._token.error is None:
            link = self._token.source.link()
            self._token.watch_on_own(link)
            link.catch_up()
        return self._token.error is not None

    def on_cancel(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback()` once, on this event loop. Returns a function that undoes this."""
        check_callback(callback)
        loop, thread = current_loop(), threading.get_ident()
        undone = False

        def call() -> None:
            try:
                if not undone:
                    callback()
            except Exception:
                logging.getLogger("execsvc").exception("a token's on_cancel callback failed")

        def call_on_loop() -> None:
            if threading.get_ident() == thread:
                call()
            else:
                loop.call_from_any_thread(call)

        unregister = self._token.on_cancel(call_on_loop)

        def undo() -> None:
            nonlocal undone
            undone = True
            unregister()

        return undo

    def __reduce__(self) -> tuple[Any, ...]:
        return Token(self._token).__reduce__()
