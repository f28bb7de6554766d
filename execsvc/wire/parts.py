"""An answer that may outgrow a frame travels as items: the bytes of one msgpack part each."""

from collections.abc import Iterable
from typing import Any

import msgpack

from execsvc.errors import InvalidArgumentError


def pack_part(part: object) -> bytes:
    packed: bytes = msgpack.packb(part)
    return packed


def join_parts(packed_parts: Iterable[bytes]) -> Any:
    """Arrays follow each other. The maps inside later maps add to those of the first."""
    try:
        first, *rest = [msgpack.unpackb(packed, use_list=False) for packed in packed_parts]
        if isinstance(first, tuple):
            return tuple(entry for part in (first, *rest) for entry in part)
        for part in rest:
            for key, more in part.items():
                first[key].update(more)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InvalidArgumentError("malformed answer: its parts do not fit together") from None
    return first
