"""Messages that look inside the daemon: snapshots and traces."""

from execsvc_server.inspection.snapshot import take_snapshot
from execsvc_server.net.calls import Call
from execsvc_server.net.router import handles_call
from execsvc_server.tracing.session import Trace


@handles_call("inspect")
def inspect(call: Call) -> None:
    call.connection.check_room("inspect")
    call.run("inspect", take_snapshot(call.connection.daemon))


@handles_call("trace.start")
def start_trace(call: Call) -> None:
    call.answer(Trace(call.connection, call.id).facts())


@handles_call("trace.read")
def read_trace(call: Call, trace: int) -> None:
    call.answer(call.connection.find(trace, Trace).read())


@handles_call("trace.stop")
def stop_trace(call: Call, trace: int) -> None:
    call.answer(call.connection.find(trace, Trace).stop())
