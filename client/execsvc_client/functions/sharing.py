"""One handle in two roles, which a tape inside a function must see as one value."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from execsvc.graph import nests
from execsvc.graph.graph import Graph
from execsvc_client.core.streams.handles import BaseHandle

Sharing = tuple[tuple[int, int | BaseHandle], ...]
"""Pairs of an array's place among the arguments, and the earlier place or captured handle it is."""


def sharing_of(arrays: Sequence[Any], graph: Graph) -> Sharing:
    constants: Iterable[Any] = graph.constants.values()
    captured = (each for each in constants if isinstance(each, BaseHandle))
    first: dict[object, int | BaseHandle] = {each._remote: each for each in captured}
    pairs = []
    for place, array in enumerate(arrays):
        if isinstance(array, BaseHandle):
            if array._remote in first:
                pairs.append((place, first[array._remote]))
            else:
                first[array._remote] = place
    return tuple(pairs)


def key_of(sharing: Sharing) -> object:
    """Without handles, whose `==` is an op."""
    return tuple((at, same if isinstance(same, int) else same._remote) for at, same in sharing)


def with_sharing(python: Callable[..., Any], sharing: Sharing) -> Callable[..., Any]:
    def shared(*args: Any, **kwargs: Any) -> Any:
        leaves: list[Any] = []
        structure = nests.flatten((args, kwargs), leaves, sort_keys=True)
        for place, same in sharing:
            leaves[place] = (leaves[same] if isinstance(same, int) else same)._snapshot()
        args, kwargs = nests.replace_leaves((args, kwargs), structure, iter(leaves))
        return python(*args, **kwargs)

    return shared
