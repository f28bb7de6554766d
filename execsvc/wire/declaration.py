"""How a message is declared, and checked against its declaration."""

from dataclasses import dataclass
from types import NoneType
from typing import Any, NamedTuple

from execsvc.errors import InvalidArgumentError
from execsvc.wire.frames import Message


class Kind(NamedTuple):
    """A field's name in the protocol reference, and the msgpack types that it may have."""

    label: str
    types: tuple[type, ...]


def optional(kind: Kind) -> Kind:
    """Allow nil, which is also what a field is when the message ends before it."""
    return Kind(f"{kind.label}?", (*kind.types, NoneType))


INT = Kind("int", (int,))
BOOL = Kind("bool", (bool,))
STR = Kind("str", (str,))
BIN = Kind("bin", (bytes,))
ARRAY = Kind("array", (tuple,))
MAP = Kind("map", (dict,))
SECONDS = Kind("seconds", (int, float))
NUMBER = Kind("number", (int, float))
ITEM_ID = Kind("id", (int, str))
TOKEN = Kind("token", (tuple,))
BODY = Kind("body", (bytes, int, tuple))
BODY_OR_RUN = Kind("body", (*BODY.types, list))
"""A list is the inbox's own doing: the bodies of a run of like messages."""
ANY = Kind("any", (NoneType, bool, int, float, str, bytes, tuple, dict))

_MSGPACK_NAMES: dict[type, str] = {NoneType: "nil", bytes: "bin", tuple: "array", dict: "map"}


@dataclass(frozen=True, slots=True)
class Declaration:
    name: str
    about: str
    """What the id after the name stands for."""
    fields: dict[str, Kind]
    summary: str

    def arguments(self, received: Message) -> tuple[Any, ...]:
        """Return the id and exactly the declared fields, checked."""
        values = received[2 : 2 + len(self.fields)]
        values += (None,) * (len(self.fields) - len(values))
        for (field, kind), value in zip(self.fields.items(), values, strict=True):
            if type(value) not in kind.types:
                got = _MSGPACK_NAMES.get(type(value), type(value).__name__)
                raise InvalidArgumentError(
                    f"field {field!r} of message {self.name!r} must be {kind.label}, not {got}"
                )
        return (received[1], *values)


def message(name: str, about: str, summary: str, /, **fields: Kind) -> Declaration:
    return Declaration(name, about, fields, summary)


def call(name: str, summary: str, /, **fields: Kind) -> Declaration:
    """A request with one answer, which may have a deadline and a token."""
    return message(
        name, "call", summary, timeout=optional(SECONDS), token=optional(TOKEN), **fields
    )


def node(name: str, summary: str, /, **fields: Kind) -> Declaration:
    """A node on a stream. Its outputs are the handles from `output` upwards."""
    return message(
        name,
        "stream",
        summary,
        timeout=optional(SECONDS),
        token=optional(TOKEN),
        output=INT,
        layout=optional(BIN),
        body=optional(BODY),
        **fields,
    )
