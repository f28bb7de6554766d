"""Keeps one of each set of equal constants, and of nodes that do the same to the same values."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from execsvc.graph.checking import infer_types
from execsvc.graph.graph import Constant, Graph, Node
from execsvc.graph.passes.memory import address_sensitive
from execsvc.graph.passes.substitution import Substitutes


def merge_common_subexpressions(graph: Graph) -> Graph:
    apart = address_sensitive(graph, infer_types(graph))
    constants = {value: each for value, each in graph.constants.items() if value not in apart}
    substitutes = Substitutes(_repeated(constants))
    firsts: dict[Hashable, Node] = {}
    kept = []
    for node in map(substitutes.in_node, graph.nodes):
        # The order of the inputs counts even for add, where it decides which of two NaNs survives.
        key = (node.op, node.inputs, node.attrs, len(node.outputs))
        first = firsts.setdefault(key, node) if apart.isdisjoint(node.outputs) else node
        if first is node:
            kept.append(node)
        else:
            substitutes.update(zip(node.outputs, first.outputs, strict=True))
    return substitutes.in_graph(graph, kept)


def _repeated(constants: Mapping[int, Constant]) -> Iterator[tuple[int, int]]:
    """Yield each repeat with its first. The elements are read only if all else is equal."""
    alike = defaultdict(list)
    for value, constant in constants.items():
        alike[_form(constant)].append(value)
    for values in alike.values():
        firsts: dict[Hashable, int] = {}
        for value in values if len(values) > 1 else ():
            if (first := firsts.setdefault(_content(constants[value]), value)) != value:
                yield value, first


def _form(constant: Constant) -> Hashable:
    if isinstance(constant, np.ndarray):
        return constant.dtype, constant.shape, constant.strides, constant.flags.aligned
    return type(constant).__name__


def _content(constant: Any) -> Hashable:
    """By bits, since 0.0 equals -0.0 and NaN equals nothing."""
    if isinstance(constant, int):
        return constant
    array = np.asarray(constant)
    if array.dtype.hasobject or not array.itemsize or not array.flags.forc:
        return id(constant)
    return hashlib.sha256(array.ravel("K").view(np.uint8).data).digest()
