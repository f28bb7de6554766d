"""A function of the library as plain data, which a durable pipe keeps for its next start."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from execsvc.items.codec import decode, encode
from execsvc_server.functions.library import Library, Source
from execsvc_server.functions.running import Functions
from execsvc_server.memory.budget import Budget, Charge

MAX_STORED_BYTES = 16 * 2**20


def stored_form(library: Library, name: str) -> dict[str, Any] | None:
    """Return None if there is no such function, or it is too large."""
    if name not in library:
        return None
    origin, entries = library.origin_of(name), library.find(name)
    if sum(each.packed.nbytes for each in entries) > MAX_STORED_BYTES:
        return None
    bodies = [
        encode(({"id": each.id, **each.options._asdict()}, each.packed.item)) for each in entries
    ]
    stored = [(body.layout, body.tobytes()) for body in bodies]
    return {"name": name, "origin": origin, "entries": stored}


def restore(
    functions: Functions, name: str, stored: Mapping[str, Any], memory: Budget, names: Budget
) -> None:
    for layout, body in stored["entries"]:
        charge = Charge(memory, len(body), f"function {name!r}")
        facts, item = decode(layout, np.frombuffer(body, np.uint8).copy())
        entry = functions.entry_of(item, facts | {"name": name}, charge, memory)
        functions.library.add(entry, Source(name, stored["origin"]), names)
