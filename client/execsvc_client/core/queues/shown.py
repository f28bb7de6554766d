"""An item that is shown rather than handed over, with what its queue knows of it."""

from collections.abc import Callable
from itertools import repeat
from typing import Any

import numpy as np

from execsvc.errors import DataLossError
from execsvc.items.codec import decode_read_only
from execsvc.items.layout import bare_type
from execsvc.queues.entries import ItemId, Rank
from execsvc.wire.limits import DAMAGED_LAYOUT
from execsvc_client.core.answers import DESCRIBED_ITEM, fits
from execsvc_client.core.link import Link

Described = tuple[Any, ...]
"""A layout and a body. Then, if it has any: its failed attempts, id, priority and last error."""

_NO_DESCRIPTION = (0, None, None, None)

_UNDECODED = object()


def damage_in(body: Any) -> DataLossError:
    return DataLossError(bytes(body).decode(errors="replace"))


def checked_descriptions(link: Link, items: list[Any]) -> list[Described]:
    any_described = max(map(len, items), default=0) > 2
    if any_described and not all(len(item) == 2 or fits(item, DESCRIBED_ITEM) for item in items):
        raise link.garbled("description of an item")
    return items


def ready_items(items: list[Described]) -> list[Any]:
    """Return each one's item where that is cheap, since they are small arrays alike."""
    layout = items[0][0]
    if len(items) > 1 and (bare := bare_type(layout)) is not None:
        bodies = [item[1] for item in items if item[0] == layout and type(item[1]) is bytes]
        if list(map(len, bodies)).count(bare.nbytes) == len(items):
            view: Callable[..., Any] = np.ndarray
            return list(map(view, repeat(bare.shape), repeat(bare.dtype), bodies))
    return [_UNDECODED] * len(items)


class Shown:
    _described: Described
    _item: Any = _UNDECODED

    @property
    def item(self) -> Any:
        """Its arrays are read-only."""
        if (item := self._item) is _UNDECODED:
            described = self._described
            if described[0] == DAMAGED_LAYOUT:
                raise damage_in(described[1])
            item = self._item = decode_read_only(described[0], described[1])
        return item

    @property
    def _description(self) -> tuple[Any, ...]:
        return self._described[2:] or _NO_DESCRIPTION

    @property
    def id(self) -> ItemId | None:
        id: ItemId | None = self._description[1]
        return id

    @property
    def priority(self) -> Rank | None:
        priority: Rank | None = self._description[2]
        return priority

    @property
    def error(self) -> str | None:
        """Why the last attempt failed."""
        error: str | None = self._description[3]
        return error


class Peeked(Shown):
    """An item that is still in its queue."""

    def __init__(self, described: Described) -> None:
        self._described = described

    @property
    def attempts(self) -> int:
        return int(self._description[0])

    def __repr__(self) -> str:
        return f"<execsvc item, id={self.id!r}, attempts={self.attempts}, error={self.error!r}>"
