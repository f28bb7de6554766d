"""Traced functions and variables."""

from typing import Any, Self

from execsvc_client.blocking.driver import run
from execsvc_client.core.limits import Limits
from execsvc_client.core.tokens import BaseToken
from execsvc_client.functions.function import BaseFunction
from execsvc_client.functions.variables import BaseVariable


class Function(BaseFunction):
    """Python that is traced for each signature, and runs in the daemon as one node."""

    def trace(
        self,
        *args: Any,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
        **kwargs: Any,
    ) -> Self:
        """Define it in the daemon for these arguments without running it. A Spec is as an array."""
        run(self._register(args, kwargs, Limits(timeout, cancel)))
        return self

    def delete(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Forget its traces, and take its name out of the daemon's library."""
        run(self._delete(Limits(timeout, cancel)))


class Variable(BaseVariable):
    """A named array in the daemon. A stream reads and updates it."""

    __slots__ = ()

    def delete(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        run(self._delete(Limits(timeout, cancel)))
