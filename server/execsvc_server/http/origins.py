"""Keeps web pages out. A browser lets any page send requests to loopback, but says who asked."""

import ipaddress
import re

from execsvc.address import TcpAddress
from execsvc_server.http.heads import Head
from execsvc_server.http.responses import Refusal
from execsvc_server.inference_protocol.hosts import allowed_names, authority_of, name_of
from execsvc_server.settings import Settings

_LOCALHOST = re.compile(r"([a-z0-9-]+\.)*localhost")
_OWN_SITES = ("same-origin", "none")


class Origins:
    def __init__(self, settings: Settings) -> None:
        self._allowed = allowed_names(settings)
        self._listened = {
            name_of(each.host) for each in settings.http if isinstance(each, TcpAddress)
        }
        self._has_secret = settings.auth is not None

    def check(self, head: Head, is_tcp: bool = True) -> None:
        # A page that rebinds its name to our address still lacks the secret, so with a secret
        # proxies and load balancers may use any name.
        if is_tcp and not self._has_secret and not self._is_ours(name_of(head.host)):
            raise Refusal(
                f"the daemon does not answer to the Host {head.host!r:.100}, which a web page "
                "could have pointed here; if the name is yours, add it to allow_host",
                403,
            )
        # The page's files hold no data, and a link to them may be anywhere.
        if not head.is_public and self._is_from_elsewhere(head):
            raise Refusal(
                f"the request comes from another site's web page ({head.origin or head.site!r:.100}"
                "); if that page is yours, add its host to allow_host",
                403,
            )

    def _is_ours(self, name: str) -> bool:
        """No browser leaves Host out, and an address cannot be rebound."""
        if not name or name in self._allowed or name in self._listened:
            return True
        return _LOCALHOST.fullmatch(name) is not None or _is_address(name)

    def _is_from_elsewhere(self, head: Head) -> bool:
        if not head.origin:
            return bool(head.site) and head.site not in _OWN_SITES
        if not (authority := authority_of(head.origin)):
            return True  # Such as "null", from a sandboxed frame or a file.
        if name_of(authority) in self._allowed:
            return False
        # The browser's own verdict holds even behind a proxy that rewrites Host.
        return head.site not in _OWN_SITES if head.site else authority != head.host


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
