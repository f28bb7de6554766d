"""Checks a graph that nobody vouches for, and works out the type of each value."""

from collections import ChainMap
from collections.abc import Iterable, Sequence
from typing import Any

from execsvc.errors import InvalidArgumentError, ResourceExhaustedError
from execsvc.graph.definition import CustomGradient, Definition
from execsvc.graph.graph import MAX_GRAPH_NODES, Graph, Node, Types, operand_of
from execsvc.ops.op import Operand
from execsvc.ops.plan import Plan, plan
from execsvc.ops.table import find_op


def check_size(node_count: int) -> None:
    if node_count > MAX_GRAPH_NODES:
        raise ResourceExhaustedError(
            f"the graph has more than the limit of {MAX_GRAPH_NODES} nodes; a Python loop is "
            "unrolled when it is traced, so trace its body and loop outside"
        )


def checked(graph: Graph) -> Graph:
    """Return the graph with its nodes in an order that can run, or raise."""
    graph = _ordered(graph)
    infer_types(graph)
    return graph


def checked_definition(definition: Definition) -> Definition:
    graph = _ordered(definition.graph)
    types = infer_types(graph)
    for custom in definition.custom_gradients:
        _check_custom_gradient(custom, types)
    return definition._replace(graph=graph)


def _ordered(graph: Graph) -> Graph:
    check_size(len(graph.nodes))
    given = _numbered_once([*graph.feeds, *graph.constants], set())
    made = _numbered_once((value for node in graph.nodes for value in node.outputs), set(given))
    for value in (*graph.fetches, *(value for node in graph.nodes for value in node.inputs)):
        if value not in made:
            raise InvalidArgumentError(f"the graph uses value {value}, which nothing makes")
    return graph._replace(nodes=_in_order(graph.nodes, given))


def infer_types(graph: Graph) -> Types:
    types: Types = {**graph.feeds}
    types.update({value: operand_of(constant) for value, constant in graph.constants.items()})
    for position, node in enumerate(graph.nodes):
        try:
            types.update(zip(node.outputs, _output_types(node, types), strict=True))
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"node {position} of the graph: {error}") from None
    return types


def plan_of(node: Node, types: Types) -> Plan | None:
    """Return None if an input's shape depends on the data."""
    operands: tuple[Any, ...] = tuple(types[value] for value in node.inputs)
    return None if None in operands else plan(node.op, operands, node.attrs)


def check_output_count(node: Node, count: int | None) -> None:
    if count is not None and count != len(node.outputs):
        raise InvalidArgumentError(f"{node.op} has {count} outputs here, not {len(node.outputs)}")


def _output_types(node: Node, types: Types) -> Sequence[Operand | None]:
    planned = plan_of(node, types)
    if planned is None:
        op = find_op(node.op)
        op.check_input_count(len(node.inputs), op.parse_attrs(node.attrs))
        check_output_count(node, op.count_outputs(len(node.inputs)))
    else:
        check_output_count(node, len(planned.outputs))
    return planned.outputs if planned and planned.exact else [None] * len(node.outputs)


def _check_custom_gradient(custom: CustomGradient, forward: Types) -> None:
    if len(custom.cotangents) != len(custom.outputs) or len(custom.gradients) != len(custom.inputs):
        raise InvalidArgumentError(
            "a custom gradient needs a cotangent for each output, and a gradient for each input"
        )
    types: Any = ChainMap({}, forward)

    def require(values: Iterable[int | None], made: bool) -> None:
        for value in values:
            if value is not None and (value in types) != made:
                fault = "uses value {}, which nothing makes" if made else "makes value {} twice"
                raise InvalidArgumentError(f"a custom gradient {fault.format(value)}")

    require((*custom.inputs, *custom.outputs), made=True)
    require(custom.cotangents, made=False)
    types.update(zip(custom.cotangents, [types[value] for value in custom.outputs], strict=True))
    for node in custom.nodes:
        require(node.inputs, made=True)
        require(node.outputs, made=False)
        types.update(zip(node.outputs, _output_types(node, types), strict=True))
    require(custom.gradients, made=True)


def _numbered_once(values: Iterable[int], seen: set[int]) -> set[int]:
    for value in values:
        if value in seen:
            raise InvalidArgumentError(f"the graph makes value {value} twice")
        seen.add(value)
    return seen


def _in_order(nodes: Sequence[Node], given: set[int]) -> tuple[Node, ...]:
    """Keep the order that they have, as far as it can be kept: it decides the peak of memory."""
    ready, ordered = set(given), []
    waiting: dict[int, list[tuple[Node, set[int]]]] = {}
    for node in nodes:
        missing = set(node.inputs) - ready
        entry = (node, missing)
        for value in missing:
            waiting.setdefault(value, []).append(entry)
        runnable = [] if missing else [node]
        while runnable:
            ordered.append(runnable.pop())
            for value in ordered[-1].outputs:
                ready.add(value)
                for waiter, needs in waiting.pop(value, ()):
                    needs.remove(value)
                    if not needs:
                        runnable.append(waiter)
    if waiting:
        value = min(waiting)
        raise InvalidArgumentError(
            f"the graph has a cycle: {waiting[value][0][0].op!r:.40} waits for value {value}, "
            "which can never be made"
        )
    return tuple(ordered)
