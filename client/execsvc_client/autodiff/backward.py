"""The backward pass over a tape's entries."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from execsvc.autodiff.call import Array
from execsvc_client.autodiff.ops import StreamOps
from execsvc_client.autodiff.slices import dense
from execsvc_client.autodiff.values import ValueType


class Entry(NamedTuple):
    """One step that a tape saw. Values are numbered, and None is one that it does not follow."""

    inputs: Sequence[int | None]
    outputs: Sequence[int | None]
    types: Sequence[Any]
    device: str
    """Where it ran, and so where its rules run."""

    pull: Callable[[StreamOps, Sequence[Array], Sequence[bool]], Sequence[Array]]
    """From the outputs' cotangents to the wanted inputs' gradients. It holds the activations."""


def backward(
    xp: StreamOps, entries: list[Entry], cotangents: dict[int, Array], sources: set[int]
) -> None:
    """Leave the sources' gradients in `cotangents`. Emptying `entries` frees the activations."""
    needed = _prune(entries, set(cotangents), sources)
    while entries:
        _step(xp, entries.pop(), cotangents, sources, needed)


def _step(
    xp: StreamOps, entry: Entry, cotangents: dict[Any, Array], sources: set[int], needed: set[int]
) -> None:
    given = [
        dense(cotangents.get(value) if value in sources else cotangents.pop(value, None))
        for value in entry.outputs
    ]
    if all(each is None for each in given):
        return
    with xp.on(entry.device):
        gradients = entry.pull(xp, given, [value in needed for value in entry.inputs])
    for value, like, gradient in zip(entry.inputs, entry.types, gradients, strict=False):
        if value in needed and gradient is not None:
            cotangents[value] = xp.add_to(cotangents.get(value), gradient, like)


def _prune(entries: list[Entry], targets: set[Any], sources: set[int]) -> set[int]:
    """Keep only the entries between a source and a target. Return what depends on a source."""
    needed = set(sources)
    for entry in entries:
        if not needed.isdisjoint(entry.inputs):
            needed.update(value for value in entry.outputs if value is not None)
    kept = []
    for entry in reversed(entries):
        if not targets.isdisjoint(entry.outputs) and not needed.isdisjoint(entry.inputs):
            targets.update(needed.intersection(entry.inputs))
            kept.append(entry)
    entries[:] = reversed(kept)
    return needed


def filled(xp: StreamOps, given: Sequence[Array], types: Sequence[ValueType]) -> list[Array]:
    """Return handles that a user's function may change in place, with zeros for None."""
    return [
        xp.zeros_for(like) if each is None else each._snapshot()
        for each, like in zip(given, types, strict=True)
    ]
