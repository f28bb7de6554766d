"""Finds the handler for a message, and checks the message against its declaration."""

from collections.abc import Callable
from typing import Any, TypeVar

from execsvc.errors import Error, UnimplementedError
from execsvc.wire.frames import Message
from execsvc.wire.messages import TO_DAEMON
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection

Handler = Callable[..., None]
H = TypeVar("H", bound=Handler)


class Router:
    def __init__(self) -> None:
        self.handlers: dict[str, Handler] = {}
        self.checked: dict[tuple[Any, ...], Handler] = {}
        """By name and the types of a whole message: what has passed once needs no second look."""
        self._refusing: dict[frozenset[str], Router] = {}

    def handles(self, name: str) -> Callable[[H], H]:
        """Register a function of the connection, the message's id and its declared fields."""

        def register(handler: H) -> H:
            self.handlers[TO_DAEMON[name].name] = handler
            return handler

        return register

    def handles_call(self, name: str) -> Callable[[H], H]:
        """Register a function of the `Call` and the fields after its deadline and token."""

        def register(handler: H) -> H:
            @self.handles(name)
            def start(
                connection: Connection,
                id: int,
                timeout: float | None,
                token: WireToken,
                *fields: Any,
            ) -> None:
                handler(Call(connection, id, timeout, token), *fields)

            return handler

        return register

    def refusing(self, names: frozenset[str], error: Error) -> "Router":
        """Return a router like this one, which answers those messages with the error."""
        if names not in self._refusing:
            router = self._refusing[names] = Router()
            router.handlers = self.handlers | {name: _refuser(name, error) for name in names}
        return self._refusing[names]

    def route(self, message: Message) -> Handler:
        handler = self.handlers.get(message[0])
        if handler is None:
            raise UnimplementedError(f"this daemon does not know the message {message[0]!r:.80}")
        arguments = TO_DAEMON[message[0]].arguments(message)
        if len(arguments) + 1 != len(message):
            return lambda connection, *_: handler(connection, *arguments)
        self.checked[(message[0], *map(type, message))] = handler
        return handler


def _refuser(name: str, error: Error) -> Handler:
    def refuse(connection: Connection, _id: int, *fields: Any) -> None:
        connection.bodies.discard(
            dict(zip(TO_DAEMON[name].fields, fields, strict=True)).get("body")
        )
        refusal = error.copy()
        if name == "enqueue":
            refusal.enqueued = 0
        raise refusal

    return refuse


ROUTER = Router()
handles = ROUTER.handles
handles_call = ROUTER.handles_call
