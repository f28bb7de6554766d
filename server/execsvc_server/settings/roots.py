"""Reads the roots that the operator declares. A URL may hold a key, so no error quotes one."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc_server.settings.values import absolute_path, one_or_many, split_pairs

_NAME = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+._-]*://")
_LOCAL = re.compile(r"(file|local):(//)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class DeclaredRoot:
    location: str = field(repr=False)
    """An absolute path, or a URL."""
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The storage options of a URL's file system."""

    @property
    def is_url(self) -> bool:
        return not self.location.startswith("/")

    @property
    def shown(self) -> str:
        """The location, without a URL's user, password or query."""
        if not self.is_url:
            return self.location
        return re.sub(r"\?.*", "?<hidden>", re.sub(r"://.*@", "://<hidden>@", self.location))


def parse_roots(value: object, folder: str) -> dict[str, DeclaredRoot]:
    roots = {}
    for name, given in _pairs(value):
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InvalidArgumentError(
                "write NAME=PATH or NAME=URL, with a name of letters, digits, _, . and -"
            )
        if name in roots:
            raise InvalidArgumentError(f"the root {name!r} is named twice")
        roots[name] = _root(name, given, folder)
    return roots


def _pairs(value: object) -> Iterator[tuple[object, object]]:
    for entry in one_or_many(value):
        if isinstance(entry, Mapping):
            yield from entry.items()
        elif not isinstance(entry, str) or "=" not in entry:
            raise InvalidArgumentError("each root is NAME=PATH or NAME=URL")
        elif re.match(r"[^=]*=\s*\{", entry):
            yield entry.partition("=")[0].strip(), _inline_table(entry.partition("=")[2])
        else:
            yield from split_pairs(entry)


def _inline_table(text: str) -> object:
    import tomllib

    try:
        return tomllib.loads(f"table = {text}")["table"]
    except (ValueError, RecursionError):
        raise InvalidArgumentError(
            'a table is written NAME={url="URL", options={KEY=VALUE}}, with values as in TOML'
        ) from None


def _root(name: str, given: object, folder: str) -> DeclaredRoot:
    if not isinstance(given, Mapping):
        return DeclaredRoot(_location(name, given, folder))
    options = given.get("options", {})
    if given.keys() - {"options"} != {"url"} or not isinstance(options, Mapping):
        raise InvalidArgumentError(
            f"the table of the root {name!r} takes url, and a table named options"
        )
    root = DeclaredRoot(_location(name, given["url"], folder), dict(options))
    if options and not root.is_url:
        raise InvalidArgumentError(f"the root {name!r} is a local folder, which takes no options")
    return root


def _location(name: str, given: object, folder: str) -> str:
    text = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(text, str) or not text.strip():
        raise InvalidArgumentError(f"the root {name!r} needs the path of a folder, or a URL")
    if re.match(r"[\w+-]+::|.*::[\w+-]+://", text):
        raise InvalidArgumentError(f"the root {name!r} is a chained URL; name one file system")
    # fsspec's own local file system would follow links out of the root.
    if local := _LOCAL.match(text):
        return absolute_path(text[local.end() :], folder)
    return text.strip() if _URL.match(text) else absolute_path(text, folder)
