"""Host names, as headers and the setting `allow_host` spell them."""

import re

from execsvc_server.settings import Settings

_URL = re.compile(r"https?://([^/?#]*)")
_WITH_PORT = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::[0-9]*)?")


def allowed_names(settings: Settings) -> frozenset[str]:
    return frozenset(map(name_of, settings.allow_host))


def authority_of(url: str) -> str:
    """Return HOST or HOST:PORT, or nothing if it is no web address."""
    found = _URL.match(url.lower())
    return "" if found is None else found[1]


def name_of(authority: str) -> str:
    found = _WITH_PORT.fullmatch(authority)
    name = authority if found is None else found[1] or found[2]
    return name.lower().removesuffix(".") or name
