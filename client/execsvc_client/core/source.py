"""What the core needs in order to reach a daemon."""

from typing import Any, Protocol

from execsvc.errors import Error, UnavailableError
from execsvc_client.core.calls import VERDICT_SECONDS, request
from execsvc_client.core.limits import Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import Steps, Wait


class LinkSource(Protocol):
    facts: dict[str, Any]
    """From an earlier handshake, if there was one."""

    def link(self) -> Link:
        """Return the present link, or start a new one. It takes messages before it is open."""


def open_link(source: LinkSource, limits: Limits) -> Steps[Link]:
    link = source.link()
    if link.facts is None:
        # The extra second lets a call with little time connect again and still get its answer.
        until = None if limits.until is None else limits.until + VERDICT_SECONDS
        if not (yield from wait_until_open(link, limits, until)):
            raise UnavailableError("the daemon did not answer before the call's deadline")
    if limits.token is not None and limits.token.home is not None:
        yield from limits.token.introduce(link, limits)
    return link


def ask(source: LinkSource, message: str, limits: Limits, *fields: Any) -> Steps[Any]:
    link = yield from open_link(source, limits)
    return (yield from request(link, message, limits, *fields))


def wait_until_open(link: Link, limits: Limits, until: float | None) -> Steps[bool]:
    """Returns whether it opened in time."""
    scope = limits.scope

    def over() -> bool:
        settled = link.facts is not None or link.failure is not None
        return settled or (scope is not None and is_meant(scope.error))

    yield Wait(link, link.changes, over, until, scope)
    if link.facts is None and is_meant(limits.cancellation):
        limits.check_token()  # First, so that a loop which retries still hears it with no daemon.
    link.check()
    return link.facts is not None


def is_meant(ending: Error | None) -> bool:
    """A token also ends when its client fails to connect, and then that failure says more."""
    return ending is not None and ending.__cause__ is None
