"""Messages about pipes."""

from typing import Any

from execsvc.checks import check_name
from execsvc.errors import ResourceExhaustedError
from execsvc_server.net.calls import Call
from execsvc_server.net.router import handles_call
from execsvc_server.pipes.route import Route


@handles_call("pipe.open")
def open_pipe(
    call: Call,
    name: str,
    source: int,
    model: str,
    version: int | None,
    sink: int,
    keep: tuple[Any, ...] | None,
    errors: int | None,
    is_function: bool | None,
) -> None:
    daemon = call.connection.daemon
    find = daemon.queues.find
    if is_function:
        daemon.functions.library.find(model)
    else:
        daemon.models.find(model)
    set_aside = None if errors is None else find(errors)
    route = Route(
        find(source), model, version, find(sink), keep or (), set_aside, bool(is_function)
    )
    running, limit = daemon.pipes.names(), daemon.settings.max_queues
    if len(running) >= limit and name not in running:
        raise ResourceExhaustedError(
            f"pipe {name!r:.80} is refused: the daemon has {len(running)} pipes, and max_queues, "
            f"which bounds them too, is {limit}; cancel pipes, or raise max_queues"
        )
    daemon.pipes.open(check_name("pipe", name), route)
    call.run("opening a pipe", route.source.committed())


@handles_call("pipe.list")
def list_pipes(call: Call) -> None:
    call.answer(call.connection.daemon.pipes.names())


@handles_call("pipe.stats")
def pipe_stats(call: Call, name: str) -> None:
    call.answer(call.connection.daemon.pipes.find(name).stats())


@handles_call("pipe.wait")
def wait_for_pipe(call: Call, name: str) -> None:
    steps = call.connection.daemon.pipes.find(name).wait()
    call.run(f"waiting for pipe {name!r:.80}", steps, on=("pipe", name), expendable=True)


@handles_call("pipe.cancel")
def cancel_pipe(call: Call, name: str) -> None:
    pipes = call.connection.daemon.pipes
    call.run(f"cancelling pipe {name!r:.80}", pipes.cancel(pipes.find(name)))
