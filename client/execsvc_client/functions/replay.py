"""Runs a definition op by op, so that a tape or an enclosing function sees each of them."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from execsvc.graph.definition import CustomGradient, Definition
from execsvc.graph.graph import Node
from execsvc.ops.table import find_op
from execsvc_client.core.limits import Limits
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.modes import declare_custom_gradient
from execsvc_client.functions import variables

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream


def replay(
    stream: "BaseStream[Any]", definition: Definition, arrays: Sequence[Any], limits: Limits
) -> list[BaseHandle]:
    graph, count = definition.graph, definition.result_count
    feeds = list(graph.feeds.items())
    values: dict[int, Any] = {**graph.constants}
    values.update((value, array) for (value, _), array in zip(feeds, arrays, strict=False))
    for name, (value, kind) in zip(definition.reads, feeds[len(arrays) :], strict=True):
        values[value] = variables.read(stream, name, kind, limits)
    customs = {max(each.outputs): each for each in definition.custom_gradients if each.outputs}
    last_use = {value: node for node in graph.nodes for value in node.inputs}
    for value in (*graph.fetches, *(v for each in customs.values() for v in _needs(each))):
        last_use.pop(value, None)
    for node in graph.nodes:
        _run(stream, node, values, limits)
        if node.outputs and (custom := customs.get(node.outputs[0])) is not None:
            _declare(stream, custom, values, limits)
        for value in node.inputs:
            if last_use.get(value) is node:
                values.pop(value, None)
    fetched = [_as_handle(stream, values[value]) for value in graph.fetches]
    for update, handle in zip(definition.updates, fetched[count:], strict=True):
        variables.update(stream, update.variable, handle, update.adds, limits)
    return fetched[:count]


def _run(stream: "BaseStream[Any]", node: Node, values: dict[int, Any], limits: Limits) -> None:
    op = find_op(node.op)
    made = stream._apply(op, [values[value] for value in node.inputs], node.attrs, limits)
    values.update(zip(node.outputs, made if op.several else (made,), strict=True))


def _as_handle(stream: "BaseStream[Any]", value: Any) -> BaseHandle:
    """A handle of its own, so that `+=` on a result leaves the argument that it was alone."""
    handle: BaseHandle = (
        value._snapshot() if isinstance(value, BaseHandle) else stream.tensor(value)
    )
    return handle


def _needs(custom: CustomGradient) -> set[int]:
    read = {value for node in custom.nodes for value in node.inputs}
    return read | {*custom.inputs, *custom.outputs, *(v for v in custom.gradients if v is not None)}


def _declare(
    stream: "BaseStream[Any]", custom: CustomGradient, values: dict[int, Any], limits: Limits
) -> None:
    kept = {value: values[value] for value in _needs(custom) if value in values}
    inputs = [_as_handle(stream, kept[value]) for value in custom.inputs]
    backward = functools.partial(_backward, stream, custom, kept, limits)
    declare_custom_gradient(inputs, [kept[value] for value in custom.outputs], backward)


def _backward(
    stream: "BaseStream[Any]",
    custom: CustomGradient,
    kept: dict[int, Any],
    limits: Limits,
    cotangents: Sequence[BaseHandle],
) -> list[BaseHandle | None]:
    values = kept | dict(zip(custom.cotangents, cotangents, strict=True))
    for node in custom.nodes:
        _run(stream, node, values, limits)
    return [None if each is None else _as_handle(stream, values[each]) for each in custom.gradients]
