"""Messages about cancellation tokens."""

import weakref
from typing import Any

from execsvc.cancellation import Scope
from execsvc.checks import check_seconds
from execsvc.errors import CancelledError, Error
from execsvc_server.cluster.mirrors import Mirror
from execsvc_server.memory.budget import Charge
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.party import Party
from execsvc_server.net.router import handles, handles_call
from execsvc_server.runtime.jobs import Event, Steps


class _CreatedToken(Party):
    def __init__(self, connection: Connection, id: int, scope: Scope) -> None:
        self._connection = connection
        self._id = id
        self._scope = scope
        scope.watch(self._tell_creator)
        if scope.error is not None:
            self._tell_creator(scope.error)

    def end(self) -> None:
        """Only the name goes. Work that uses the token keeps it, with its deadline and parent."""
        self._scope.unwatch(self._tell_creator)
        if not self._connection.closed:
            del self._connection.tokens.scopes[self._id]

    def _tell_creator(self, error: Error) -> None:
        self._connection.send_error(self._id, error)


@handles("token.create")
def create(connection: Connection, id: int, timeout: float | None, parent: WireToken) -> None:
    connection.check_unused(id)
    above = connection.daemon.tokens.resolve(parent)
    timeout = check_seconds("timeout", timeout)
    try:
        charge = Charge(connection.client.tokens, 1, "a new token")
    except Error as refusal:
        connection.tokens.refuse(id, refusal.with_traceback(None))
        raise refusal.copy() from None
    scope = connection.tokens.create(id, timeout, above)
    # For as long as its scope lives, which a child or waiting work may keep past its name.
    weakref.finalize(scope, type, charge).atexit = False
    connection.add(id, _CreatedToken(connection, id, scope))


@handles_call("token.watch")
def watch(call: Call) -> None:
    def for_ever() -> Steps[None]:
        yield Event()

    call.run("token.watch", for_ever(), on=("token", call.id))


@handles_call("token.confirm")
def confirm(call: Call) -> None:
    def confirmed() -> Steps[None]:
        if isinstance(call.scope, Mirror):
            yield call.scope.confirmed

    call.run("asking the token's worker", confirmed(), on=("token", call.id))


@handles_call("token.cancel")
def cancel(call: Call, target: tuple[Any, ...]) -> None:
    scope = call.connection.daemon.tokens.resolve(target)
    assert scope is not None
    call.connection.daemon.tokens.cancel_everywhere(
        scope, CancelledError("the token was cancelled"), call.connection.client.tokens
    )
    call.answer()
