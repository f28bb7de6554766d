"""The nodes about checkpoints. What reads the formats is imported with the first of them."""

from collections.abc import Sequence
from typing import Any

from execsvc_server.handlers.nodes import handles_node
from execsvc_server.net.connection import Connection
from execsvc_server.streams.nodes import Node
from execsvc_server.streams.values import Value


@handles_node("node.save")
def save(
    connection: Connection,
    carried: Value,
    outputs: list[Value],
    path: str,
    handles: Sequence[Any],
    variables: Sequence[Any],
    metadata: dict[Any, Any] | None,
    compress: bool | None,
) -> Node:
    from execsvc_server.checkpoints import fields, nodes

    scene = fields.scene(
        connection, path, True, metadata=metadata is not None, compress=bool(compress)
    )
    parts = fields.parts(connection, carried, handles)
    texts = None if metadata is None else nodes.checked_metadata(metadata)
    return nodes.SaveNode(parts, outputs, scene, fields.bindings(variables), texts, bool(compress))


@handles_node("node.load")
def load(
    connection: Connection,
    _carried: Value,
    outputs: list[Value],
    path: str,
    names: Sequence[Any] | None,
    metadata: bool | None,
) -> Node:
    from execsvc_server.checkpoints import fields, nodes

    scene = fields.scene(connection, path, False, names=names is not None, metadata=bool(metadata))
    return nodes.LoadNode(outputs, scene, fields.names(names), bool(metadata))


@handles_node("node.restore")
def restore(
    connection: Connection,
    _carried: Value,
    outputs: list[Value],
    path: str,
    variables: Sequence[Any],
) -> Node:
    from execsvc_server.checkpoints import fields, nodes

    scene = fields.scene(connection, path, False)
    return nodes.RestoreNode(outputs, scene, fields.bindings(variables))
