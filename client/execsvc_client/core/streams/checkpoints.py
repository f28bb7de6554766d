"""The nodes that save, load and restore checkpoints."""

import os
from collections.abc import Iterable, Mapping
from types import NoneType
from typing import TYPE_CHECKING, Any

import msgpack

from execsvc.errors import InvalidArgumentError
from execsvc.items.codec import encode
from execsvc.items.layout import pack_array_type
from execsvc.wire.limits import MAX_FRAME_BYTES
from execsvc_client.core.limits import Limits
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.inputs import remote_of, to_array
from execsvc_client.core.streams.lane import Node, Remote
from execsvc_client.functions.variables import BaseVariable

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream

_MAX_FIELD_BYTES = MAX_FRAME_BYTES // 2


def save(
    stream: "BaseStream[Any]",
    path: Any,
    tensors: Any,
    limits: Limits,
    metadata: Mapping[str, str] | None,
    compress: bool,
) -> Any:
    parts = _by_key(tensors)
    remotes: dict[str | None, Remote] = {}
    variables, arrays = [], {}
    for key, part in parts.items():
        if isinstance(part, BaseHandle):
            remotes[key] = remote_of(part, stream._link)
        elif isinstance(part, BaseVariable):
            variables.append(_binding(stream, key, part))
        else:
            arrays[key] = _carried(key, part)
    # Every key is carried, so that the file keeps their order.
    item = arrays.get(None) if None in parts else {key: arrays.get(key) for key in parts}
    handles = [(key, remote.id) for key, remote in remotes.items()]
    texts = None if metadata is None else _texts(metadata)
    fields = _sendable(path, handles, variables, texts, _flag("compress", compress))
    node = Node("node.save", fields, list(remotes.values()), limits)
    handle = stream._one(node, NoneType, None if item is None else encode(item))
    stream._lane.note_save()
    return handle


def load(
    stream: "BaseStream[Any]",
    path: Any,
    limits: Limits,
    names: Iterable[str] | None,
    metadata: bool,
) -> Any:
    fields = _sendable(path, None if names is None else _names(names), _flag("metadata", metadata))
    return stream._one(Node("node.load", fields, (), limits), None, None)


def restore(stream: "BaseStream[Any]", path: Any, variables: Any, limits: Limits) -> Any:
    bindings = [_binding(stream, key, part) for key, part in _by_key(variables).items()]
    return stream._one(Node("node.restore", _sendable(path, bindings), (), limits), NoneType, None)


def _by_key(given: Any) -> dict[str | None, Any]:
    """The key None stands for the whole."""
    if isinstance(given, Mapping):
        return {name: given[name] for name in _names(given)}
    if isinstance(given, list | tuple) and any(isinstance(each, BaseVariable) for each in given):
        return {_variable(each).name: each for each in given}
    return {None: given}


def _carried(key: str | None, part: Any) -> Any:
    if not isinstance(part, Mapping):
        return to_array(part)
    if key == "__metadata__":
        return _texts(part)
    raise InvalidArgumentError(
        f"a checkpoint is a flat dict of arrays, but {key!r:.80} is a dict; "
        "join the keys, as in 'layer.weight'"
    )


def _variable(given: Any) -> BaseVariable:
    if not isinstance(given, BaseVariable):
        raise InvalidArgumentError(f"expected a variable from svc.variable, not {given!r:.80}")
    return given


def _binding(
    stream: "BaseStream[Any]", key: str | None, given: Any
) -> tuple[str | None, str, bytes]:
    variable = _variable(given)
    variable._use_on(stream)
    return key, variable.name, pack_array_type(variable._type)


def _names(given: Any) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InvalidArgumentError(f"names must be a list of str, not {given!r:.80}")
    for name in (names := list(given)):
        if not isinstance(name, str):
            raise InvalidArgumentError(f"the name of an array must be a str, not {name!r:.80}")
    return names


def _texts(given: Any) -> dict[str, str]:
    if isinstance(given, Mapping) and all(
        isinstance(text, str) for pair in given.items() for text in pair
    ):
        return dict(given)
    raise InvalidArgumentError(f"metadata must be a dict of str to str, not {given!r:.80}")


def _flag(name: str, given: Any) -> bool:
    if not isinstance(given, bool):
        raise InvalidArgumentError(f"{name} must be True or False, not {given!r:.80}")
    return given


def _sendable(path: Any, *rest: Any) -> tuple[Any, ...]:
    """Refuse now what could not be sent later, when the node has taken its place."""
    if not isinstance(text := os.fspath(path) if isinstance(path, os.PathLike) else path, str):
        raise InvalidArgumentError(f"a path must be a str, as in 'data/a.npy', not {path!r:.80}")
    try:
        nbytes = len(msgpack.packb((text, *rest)))
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"{error.object!r:.80} is not valid Unicode") from None
    if nbytes > _MAX_FIELD_BYTES:
        raise InvalidArgumentError(
            f"the path, names and metadata take {nbytes} bytes, and the most is "
            f"{_MAX_FIELD_BYTES}; split the checkpoint, or keep long data in an array"
        )
    return (text, *rest)
