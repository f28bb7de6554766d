"""A reference to a cell, and the calls on it."""

from dataclasses import dataclass
from typing import Any

from execsvc.checks import check_count, check_name
from execsvc.items.codec import decode_read_only, encode
from execsvc_client.core.answers import CELL_ITEM, fits
from execsvc_client.core.calls import request_items
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.source import LinkSource, ask, open_link
from execsvc_client.core.staging import request_with_body
from execsvc_client.core.tokens import BaseToken


@dataclass(frozen=True, slots=True)
class CellCore:
    source: LinkSource
    name: str

    @classmethod
    def open(cls, source: LinkSource, name: str) -> Steps["CellCore"]:
        cell = cls(source, check_name("cell", name))
        yield from open_link(source, UNLIMITED)
        return cell


class BaseCell:
    def __init__(self, cell: CellCore) -> None:
        self._cell = cell

    @property
    def name(self) -> str:
        return self._cell.name

    def __repr__(self) -> str:
        return f"<execsvc cell {self.name!r}>"

    def _set(
        self, item: Any, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[int]:
        """Replace the item with a snapshot of `item`, and return its version."""
        limits, body = Limits(timeout, cancel), encode(item)
        link = yield from open_link(self._cell.source, limits)
        version = (yield from request_with_body(link, "cell.set", limits, self.name, body)).value
        if type(version) is not int:
            raise link.garbled("answer to cell.set")
        return version

    def _get(
        self, newer_than: int = 0, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[tuple[int, Any]]:
        """Wait for a version above `newer_than`. Return it, and the item with read-only arrays."""
        limits = Limits(timeout, cancel)
        newer_than = check_count("newer_than", newer_than, least=0)
        link = yield from open_link(self._cell.source, limits)
        found = yield from request_items(link, "cell.get", limits, self.name, newer_than)
        if not (found and fits(found[0], CELL_ITEM)):
            raise link.garbled("answer to cell.get")
        layout, body, version = found[0][:3]
        return version, decode_read_only(layout, body)

    def _delete(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Drop the item. Readers keep what they have, and `get` waits for the next `set`."""
        yield from ask(self._cell.source, "cell.delete", Limits(timeout, cancel), self.name)
