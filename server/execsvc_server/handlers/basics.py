"""Messages about the connection itself, and its shared memory."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from execsvc.checks import check_count, check_integers
from execsvc_server.net.calls import Call
from execsvc_server.net.connection import Connection
from execsvc_server.net.long_answers import answer_in_parts, is_short, runs_of
from execsvc_server.net.router import handles, handles_call


@handles_call("ping")
def ping(call: Call) -> None:
    call.answer()


@handles_call("stats")
def stats(call: Call) -> None:
    daemon = call.connection.daemon
    if call.connection.inference_only:
        call.answer(daemon.health())
        return
    variables = daemon.functions.variables
    tables: dict[str, tuple[list[str], Callable[[Sequence[str]], Any]]] = {
        "queues": (list(daemon.queues.directory.by_name), daemon.queues.stats),
        "cells": (list(daemon.cells.by_name), daemon.cells.stats),
        "variables": (list(variables.by_name.copy()), variables.stats),
    }
    if is_short(*(len(names) for names, _ in tables.values())):
        call.answer(daemon.stats() | {key: look(names) for key, (names, look) in tables.items()})
    else:
        first: dict[str, Any] = daemon.stats() | {key: {} for key in tables}
        rest = ({key: look(run)} for key, (names, look) in tables.items() for run in runs_of(names))
        answer_in_parts(call, itertools.chain([first], rest))


@handles("cancel")
def cancel(connection: Connection, id: int) -> None:
    connection.end(id)


@handles("free")
def free(connection: Connection, _zero: int, ids: tuple[Any, ...]) -> None:
    forget = connection.handles.pop
    for id in check_integers("ids", ids):
        if forget(id, None) is None:
            connection.end(id)


@handles_call("slot.request")
def request_slot(call: Call, nbytes: int) -> None:
    call.answer(call.connection.bodies.grant(check_count("nbytes", nbytes)))


@handles("slot.return")
def return_slots(connection: Connection, _zero: int, offsets: tuple[Any, ...]) -> None:
    for offset in check_integers("offsets", offsets):
        connection.bodies.granted.pop(offset, None)


@handles("burst")
def begin_burst(connection: Connection, _zero: int, offset: int) -> None:
    connection.begin_burst(connection.bodies.open_burst(offset))


@handles("unpin")
def unpin(connection: Connection, _zero: int, pins: tuple[Any, ...]) -> None:
    for pin in check_integers("pins", pins):
        connection.bodies.pinned.pop(pin, None)
