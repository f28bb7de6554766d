"""Keeps account of the requests that are under way: for the drain, the trace and the log."""

import time

from execsvc.errors import Error
from execsvc_server.daemon import Daemon
from execsvc_server.grpc.callers import Caller
from execsvc_server.inference_protocol.request_log import FailureLog, clean_id, new_id
from execsvc_server.memory.budget import Charge
from execsvc_server.net.access import STOPPING

# Those that HTTP answers with a 5xx.
_OUR_FAILURES = ("RESOURCE_EXHAUSTED", "UNAVAILABLE", "DEADLINE_EXCEEDED", "INTERNAL", "DATA_LOSS")


class Exchange:
    """A call, or one request on a stream."""

    __slots__ = ("began", "caller", "charge", "id", "in_flight", "method", "model")

    def __init__(self, method: str, id: str) -> None:
        self.method = method
        self.id = id
        self.model = ""
        self.began = 0.0
        self.in_flight = False
        self.caller: Caller | None = None
        self.charge: Charge | None = None
        """For the response, which waits in gRPC for as long as the client does not read."""


class Ledger:
    """Only gRPC's loop changes it."""

    def __init__(self, daemon: Daemon) -> None:
        self.in_flight = 0
        self._daemon = daemon
        self._failures = FailureLog()

    def open(self, exchange: Exchange, caller: Caller) -> None:
        caller.add_call()
        exchange.caller = caller

    def start_work(self, exchange: Exchange) -> None:
        """From now until `close`, a drain waits for it."""
        if self._daemon.stopping:
            raise STOPPING.copy()
        self.in_flight += 1
        exchange.in_flight = True
        if self._daemon.reactor.trace is not None:
            exchange.began = time.monotonic()

    def close(self, exchange: Exchange, _task: object = None) -> None:
        assert exchange.caller is not None
        exchange.caller.calls -= 1
        exchange.charge = None
        self.in_flight -= exchange.in_flight
        if exchange.began and (trace := self._daemon.reactor.trace) is not None:
            args = {"model": exchange.model, "request": clean_id(exchange.id)}
            trace.span(exchange.caller.client.label, exchange.method, exchange.began, args)

    def log_failure(self, exchange: Exchange, error: Error, peer: str) -> str:
        """Return the request's id."""
        id = clean_id(exchange.id) or new_id()
        is_ours = error.code in _OUR_FAILURES and not self._daemon.stopping
        client = peer if exchange.caller is None else exchange.caller.client.label
        what = f"gRPC {exchange.method} failed with {error.code}"
        self._failures.add(what, error, is_ours, id, client)
        return id
