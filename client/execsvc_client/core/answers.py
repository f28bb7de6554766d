"""The shape that each call's answer must have, so that a garbled one never reaches the caller.

A shape is a type, a dict of the keys that matter, a tuple for an array's first elements, or a
list with the one shape of all its elements. Whatever a later daemon adds is ignored.
"""

from typing import Any

_QUEUE_SETTINGS = {
    "name": str,
    "capacity": int,
    "max_bytes": int,
    "spec": bytes | None,
    "durable": bool,
    "order": str,
    "on_full": str,
    "max_age": int | float | None,
    "max_attempts": int | None,
    "dead_letter": str | None,
    "dedupe_window": int,
    "exclusive": bool,
    "writers": int | None,
}
_WORKER = (str, str, int, bool)
_VIEW = {"version": int, "leader": str, "workers": [_WORKER], "resets": int}
_SPECS = [(str, bytes)]

ANSWERS: dict[str, Any] = {
    **dict.fromkeys(("stats", "cache.stats", "inspect", "model.stats", "pipe.stats"), dict),
    **{name: [str] for name in ("queue.list", "model.list", "pipe.list")},
    **{name: [str] for name in ("function.list", "variable.list")},
    **{name: [int] for name in ("lease.ack", "lease.nack", "lease.extend")},
    **dict.fromkeys(("cache.clear", "queue.redrive", "writer.withdraw"), int),
    "device.list": [
        {"name": str, "kind": str, "memory_bytes": int, "incarnation": int, "backend": str}
    ],
    **dict.fromkeys(("file.open", "file.size"), int),
    **{name: [str] for name in ("path.list", "path.glob")},
    "path.stat": (str, int, int | float | None),
    "path.exists": bool,
    "path.delete_tree": (int, int),
    "backend.open": dict,
    "backend.reset": int,
    "kv.get": bytes | str,
    "kv.list": [str],
    "barrier.progress": [str | None],
    **dict.fromkeys(("cluster.view", "cluster.update"), _VIEW),
    "cluster.join": {**_VIEW, "keep_alive": int | float},
    "cluster.find": _WORKER,
    "cluster.members": [_WORKER],
    "cluster.probe": bool,
    "queue.open": {"id": int, "settings": _QUEUE_SETTINGS},
    "queue.stats": {"size": int, "closed": bool},
    "model.open": {
        "version": int,
        "platform": str,
        "inputs": _SPECS,
        "outputs": _SPECS,
        "config": dict,
    },
}

DESCRIBED_ITEM = (bytes, object, int, int | str | None, int | float | None, str | None)
CELL_ITEM = (bytes, object, int)


def fits(value: Any, shape: Any) -> bool:
    kind = type(shape)
    if kind is list:
        return type(value) is tuple and (not value or all(fits(each, shape[0]) for each in value))
    if kind is tuple:
        return type(value) is tuple and len(value) >= len(shape) and all(map(fits, value, shape))
    if kind is dict:
        return type(value) is dict and all(fits(value.get(key), shape[key]) for key in shape)
    return isinstance(value, shape)
