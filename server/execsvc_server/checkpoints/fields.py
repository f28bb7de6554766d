"""Checks the fields of the messages about checkpoints."""

from collections.abc import Sequence
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.items.layout import parse_layout
from execsvc_server.checkpoints.formats import format_of
from execsvc_server.checkpoints.nodes import Binding, Key, Scene
from execsvc_server.checkpoints.stored import Checkpoint
from execsvc_server.net.connection import Connection
from execsvc_server.streams.values import Value


def scene(connection: Connection, path: str, write: bool, **options_given: bool) -> Scene:
    daemon = connection.daemon
    root, relative = daemon.files.resolve(path, write)
    checkpoint = Checkpoint(path, root, relative, format_of(path, **options_given))
    return Scene(checkpoint, daemon.functions.variables, connection.client.memory)


def names(given: Sequence[Any] | None) -> Sequence[str] | None:
    if given is not None and not set(map(type, given)) <= {str}:
        raise InvalidArgumentError("names must all be str")
    return given


def parts(
    connection: Connection, carried: Value, handles: Sequence[Any]
) -> list[tuple[Key, Value]]:
    found: list[tuple[Key, Value]] = [] if carried.data is None else [(None, carried)]
    for each in handles:
        match each:
            case (None | str() as key, int(handle)):
                found.append((key, connection.value_of(handle)))
            case _:
                raise InvalidArgumentError(f"a handle to save is [key, handle], not {each!r:.80}")
    return found


def bindings(variables: Sequence[Any]) -> list[Binding]:
    return [_binding(each) for each in variables]


def _binding(given: Any) -> Binding:
    match given:
        case (None | str() as key, str(name), bytes(layout)):
            if isinstance(kind := parse_layout(layout).tree, ArrayType):
                return Binding(key, name, kind)
    raise InvalidArgumentError(f"a variable is [key, name, an array's layout], not {given!r:.80}")
