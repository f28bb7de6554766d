"""Refuses a traced function's changes to its arguments, which its caller would never see."""

from collections.abc import Iterator
from typing import Any

from execsvc.items.grammar import MAX_DEPTH
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.functions.tracers import TracingError


class Untouched:
    def __init__(self, arguments: Any) -> None:
        parts = list(_walk(arguments))
        self._handles = [(each, each._remote) for each in parts if isinstance(each, BaseHandle)]
        self._containers = [(each, each.copy()) for each in parts if type(each) in (dict, list)]

    def check(self, returned: Any) -> None:
        if any(handle._remote is not remote for handle, remote in self._handles):
            raise TracingError(
                "a traced function cannot change an argument in place; write x = x + 1 and "
                "return it, change xp.asarray(x, copy=True), or use a variable"
            )
        handed_back = set(map(id, _walk(returned)))
        for now, before in self._containers:
            if id(now) not in handed_back and _contents(now) != _contents(before):
                kind = type(now).__name__
                raise TracingError(
                    f"a traced function changed a {kind} among its arguments, which its caller "
                    f"would never see; return that {kind}, or change a copy of it"
                )


def _walk(nest: Any, depth: int = 0) -> Iterator[Any]:
    yield nest
    if isinstance(nest, dict | list | tuple) and depth < MAX_DEPTH:
        for part in nest.values() if isinstance(nest, dict) else nest:
            yield from _walk(part, depth + 1)


def _contents(container: Any) -> dict[Any, int]:
    pairs = container.items() if isinstance(container, dict) else enumerate(container)
    return {key: id(part) for key, part in pairs}
