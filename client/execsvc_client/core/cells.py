"""A reference to a cell, and the calls on it."""

from dataclasses import dataclass
from typing import Any

from execsvc.checks import check_count, check_name
from execsvc.items.codec import decode_read_only, encode
from execsvc_client.core.answers import CELL_ITEM, fits
from execsvc_client.core.calls import request, request_items
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.source import LinkSource, open_link
from execsvc_client.core.staging import request_with_body


@dataclass(frozen=True, slots=True)
class CellCore:
    source: LinkSource
    name: str

    @classmethod
    def open(cls, source: LinkSource, name: str) -> Steps["CellCore"]:
        cell = cls(source, check_name("cell", name))
        yield from open_link(source, UNLIMITED)
        return cell

    def set(self, item: object, limits: Limits) -> Steps[int]:
        body = encode(item)
        link = yield from open_link(self.source, limits)
        version = (yield from request_with_body(link, "cell.set", limits, self.name, body)).value
        if type(version) is not int:
            raise link.garbled("answer to cell.set")
        return version

    def get(self, newer_than: object, limits: Limits) -> Steps[tuple[int, Any]]:
        newer_than = check_count("newer_than", newer_than, least=0)
        link = yield from open_link(self.source, limits)
        found = yield from request_items(link, "cell.get", limits, self.name, newer_than)
        if not (found and fits(found[0], CELL_ITEM)):
            raise link.garbled("answer to cell.get")
        layout, body, version = found[0][:3]
        return version, decode_read_only(layout, body)

    def delete(self, limits: Limits) -> Steps[None]:
        link = yield from open_link(self.source, limits)
        yield from request(link, "cell.delete", limits, self.name)


class BaseCell:
    def __init__(self, cell: CellCore) -> None:
        self._cell = cell

    @property
    def name(self) -> str:
        return self._cell.name

    def __repr__(self) -> str:
        return f"<execsvc cell {self.name!r}>"
