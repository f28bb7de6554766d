"""One call's `timeout=` and `cancel=`."""

import copy
import time
from typing import TYPE_CHECKING, Any

from execsvc.cancellation import Scope
from execsvc.checks import check_seconds
from execsvc.errors import DeadlineExceededError, Error, InvalidArgumentError

if TYPE_CHECKING:
    from execsvc_client.core.tokens import BaseToken, TokenCore, TokenName


class Limits:
    __slots__ = ("deadline", "scope", "timeout", "token", "token_name")

    def __init__(self, timeout: Any = None, cancel: "BaseToken | None" = None) -> None:
        self.timeout = None if timeout is None else check_seconds("timeout", timeout)
        self.deadline = None if self.timeout is None else time.monotonic() + self.timeout
        self.token: TokenCore | None = None
        self.token_name: TokenName | None = None
        self.scope: Scope | None = None
        if cancel is not None:
            self.token = token = getattr(cancel, "_token", None)
            if token is None:
                raise InvalidArgumentError(
                    f"cancel must be a token from svc.cancel_token(), not {type(cancel).__name__}"
                )
            self.token_name, self.scope = token.name, token.scope

    @property
    def until(self) -> float | None:
        """The earlier of the call's deadline and its token's."""
        if self.token is None or self.token.deadline is None:
            return self.deadline
        return min(self.token.deadline, self.deadline or self.token.deadline)

    @property
    def cancellation(self) -> Error | None:
        return None if self.token is None else self.token.error

    def remaining(self) -> float | None:
        return None if self.deadline is None else max(0.0, self.deadline - time.monotonic())

    def restarted(self) -> "Limits":
        if self.timeout is None:
            return self
        limits = copy.copy(self)
        limits.deadline = time.monotonic() + self.timeout
        return limits

    def expired(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    def check_token(self) -> None:
        if self.token is not None and (error := self.token.error) is not None:
            raise error.copy()

    def timed_out(self, what: str) -> DeadlineExceededError:
        return DeadlineExceededError(f"{what} timed out after {self.timeout:g} s")


UNLIMITED = Limits()


def limits_of(timeout: Any, cancel: "BaseToken | None") -> Limits:
    """Return `UNLIMITED` itself where it applies, which the fast paths know by identity."""
    return UNLIMITED if timeout is None and cancel is None else Limits(timeout, cancel)
