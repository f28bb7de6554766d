"""What the core needs in order to reach a daemon."""

from typing import Protocol

from execsvc.errors import UnavailableError
from execsvc_client.core.calls import VERDICT_SECONDS
from execsvc_client.core.limits import Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import Steps, Wait


class LinkSource(Protocol):
    def link(self) -> Link:
        """Return the present link, or start a new one. It takes messages before it is open."""


def open_link(source: LinkSource, limits: Limits) -> Steps[Link]:
    link = source.link()
    if link.facts is None:
        yield from _wait_until_open(link, limits)
    return link


def _wait_until_open(link: Link, limits: Limits) -> Steps[None]:
    scope = limits.scope

    def over() -> bool:
        settled = link.facts is not None or link.failure is not None
        return settled or (scope is not None and scope.error is not None)

    # The extra second lets a call with timeout=0 reconnect and still get its answer.
    until = None if limits.until is None else limits.until + VERDICT_SECONDS
    yield Wait(link, link.changes, over, until, scope)
    link.check()
    if link.facts is None:
        limits.check_token()
        raise UnavailableError("the daemon did not answer the handshake before the call's deadline")
