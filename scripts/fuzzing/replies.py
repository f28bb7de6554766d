"""A valid answer to each thing that the mock daemon's clients ask."""

from collections import Counter
from typing import Any

import msgpack
import numpy as np

from execsvc.queues.settings import QueueSettings
from execsvc.wire.frames import Message
from execsvc.wire.limits import slot_size
from scripts.fuzzing.samples import SPECS, packed_item

SHARED_BYTES = 2**20
NAMED = {"x": np.ones((2, 3), "f4"), "y": np.ones(2)}

_ITEM = packed_item(NAMED)
_ARRAY = packed_item(NAMED["x"])
_DESCRIBED = [*_ITEM, 1, "id", 0.5, "why"]
_CAUSE = {"code": "NOT_FOUND", "message": "why"}
_ERROR = {"code": "ABORTED", "message": "why", "enqueued": 1, "cause": _CAUSE}
_FACTS = {
    "protocol": 1,
    "version": "0",
    "incarnation": 1,
    "pid": 1,
    "key": 1,
    "max_memory": 2**30,
    "shared_memory": SHARED_BYTES,
    "max_frame_bytes": 2**22,
    "max_nesting": 32,
}
_SETTINGS = QueueSettings("q", spec=SPECS[1], order="priority", writers=1).as_dict()
_MODEL = {"version": 1, "platform": "python", "inputs": [["x", SPECS[0]]], "outputs": []}
_VALUES: dict[str, Any] = {
    "queue.open": {"id": 1, "settings": _SETTINGS},
    "queue.stats": {"size": 1, "closed": False},
    "model.open": _MODEL | {"config": {"max_queue": 1}},
    "describe": _ARRAY[0],
    **{name: {"count": 1} for name in ("model.stats", "pipe.stats", "inspect")},
    **dict.fromkeys(("queue.list", "model.list", "pipe.list"), ("a", "b")),
    **dict.fromkeys(("lease.ack", "lease.nack", "lease.extend"), ()),
    **dict.fromkeys(("queue.redrive", "cell.set", "writer.withdraw"), 1),
}
_ITEMS = {
    "lease": [_DESCRIBED, _ITEM],
    "queue.peek": [_DESCRIBED, _ITEM],
    "cell.get": [[*_ITEM, 1]],
    "fetch": [[_ARRAY[0], [2**16, 24, 1, True]]],
    "infer": [_ITEM],
    "stats": [packed_item(msgpack.packb({"queues": {name: {}}})) for name in "ab"],
}
_TASKS = [
    packed_item((kind, 1, NAMED, msgpack.packb({}))) for kind in ("run", "start", "next", "close")
]
_UNANSWERED = (
    *("cancel", "free", "slot.return", "burst", "unpin", "token.create", "ack", "give_back"),
    *("stream.open", "stream.join", "stream.cancel", "stream.resume"),
)

STOCK: list[list[Any]] = [
    *(["ok", 1, None], ["error", 1, _ERROR], ["fatal", 0, _ERROR], ["items", 1, 0, [_ITEM], True]),
    *(["items", 1, 0, [], True], ["items", 1, 0, [[b"", b"damaged"]], False], ["revoke", 1]),
    *(["stop", 1, 1], ["confirm", 1, 1, 24], ["progress", 1, 1, 1, 0, 0], ["transfer", 1, 24]),
    ["items.run", 1, 0, _ITEM[0], 2, 2 * _ITEM[1], True],
    *(["slot", 0, 2**16, [0], []], ["challenge", 0, bytes(32)], ["welcome", 0, _FACTS]),
]
"""One of each message, to send where it does not belong."""


def replies_to(message: Message, seen: Counter[object]) -> list[list[Any]]:
    name, id = message[:2]
    seen[id] += 1
    match name:
        case "hello":
            return [["challenge", 0, bytes(32)]]
        case "proof":
            return [["welcome", 0, _FACTS]]
        case "slot.request":
            return [["slot", 0, slot_size(message[4]), [2**18], [2**19]], ["ok", id, True]]
        case "dequeue" if message[5]:
            chunked = [["transfer", id, len(_ITEM[1])], ["chunk", id, len(_ITEM[1])]]
            last = ["items", id, 1, [[_ITEM[0], id]], True]
            return [["items", id, 0, [_ITEM], False], *chunked, last]
        case "dequeue":
            return [["items", id, 0, [_ITEM], True]]
        case "queue.join":
            return [["error", id, _ERROR]]
        case "generate.next" if not seen[name]:
            seen[name] += 1
            return [["items", id, 0, [_ITEM], True]]
    return _session_replies(message, seen) or _plain_replies(name, id)


def _session_replies(message: Message, seen: Counter[object]) -> list[list[Any]] | None:
    name, id = message[:2]
    before = seen[id] - 2
    """How many messages had this id, after the one that opened it."""
    if name == "reader.open":
        return [["ok", id, [0, 16, id]]]
    if name == "reader.want":
        return [["items", id, 2 * before, [_ITEM, _ITEM], False]]
    if name in ("put", "put.tagged"):
        return [["confirm", id, before + 1, 2**20]]
    if name.startswith("node."):
        return [["progress", id, before + 1, before + 1, 0, None]]
    if name == "stream.sync" and message[5] == 1:
        return [["progress", message[4], 1, 1, 0, 0], ["ok", id, _ERROR]]
    if name in ("model.serve", "model.result"):
        if (number := before + 1) >= len(_TASKS):
            return [["error", id, _ERROR]]
        return [["stop", id, 9], ["items", id, number, [_TASKS[number]], False]]
    return None


def _plain_replies(name: str, id: int) -> list[list[Any]]:
    if name in _ITEMS:
        return [["items", id, 0, _ITEMS[name], True]]
    return [] if name in _UNANSWERED else [["ok", id, _VALUES.get(name)]]
