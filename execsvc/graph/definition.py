"""A function as traced for one signature."""

from typing import NamedTuple

from execsvc.graph import nests
from execsvc.graph.graph import Graph, Node
from execsvc.items.arraytype import ArrayType

Signature = tuple[nests.Structure, tuple[ArrayType, ...]]
"""The structure of `(args, kwargs)`, and the type of each array in it."""


class Update(NamedTuple):
    variable: str
    adds: bool


class CustomGradient(NamedTuple):
    """Nodes that only a tape runs, when it differentiates the function."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    cotangents: tuple[int, ...]
    nodes: tuple[Node, ...]
    gradients: tuple[int | None, ...]


class Definition(NamedTuple):
    """The graph is pure: variables are its last feeds, and their updates its last fetches."""

    graph: Graph
    arguments: nests.Structure
    results: nests.Structure
    reads: tuple[str, ...] = ()
    updates: tuple[Update, ...] = ()
    custom_gradients: tuple[CustomGradient, ...] = ()

    @property
    def signature(self) -> Signature:
        types = tuple(self.graph.feeds.values())
        return self.arguments, types[: len(types) - len(self.reads)]

    @property
    def result_count(self) -> int:
        return len(self.graph.fetches) - len(self.updates)


def describe_signature(signature: Signature) -> str:
    (_, _, (args, kwargs)), types = signature[0], iter(signature[1])
    parts = [nests.describe(each, types) for each in args[2]]
    named = zip(kwargs[1], kwargs[2], strict=True)
    parts += [f"{key}={nests.describe(each, types)}" for key, each in named]
    return f"({', '.join(parts)})"


def structure_of_call(*arguments: nests.Structure) -> nests.Structure:
    """That of `(args, kwargs)`, for a call with no keywords."""
    return ("tuple", (), (("tuple", (), arguments), ("dict", (), ())))
