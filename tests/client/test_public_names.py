"""What `import execsvc` offers, and what it costs."""

import pickle
import sys

import numpy as np
import pytest

import execsvc
from support.processes import Child

CODES = {
    "AbortedError": "ABORTED",
    "AlreadyExistsError": "ALREADY_EXISTS",
    "CancelledError": "CANCELLED",
    "DataLossError": "DATA_LOSS",
    "DeadlineExceededError": "DEADLINE_EXCEEDED",
    "FailedPreconditionError": "FAILED_PRECONDITION",
    "InternalError": "INTERNAL",
    "InvalidArgumentError": "INVALID_ARGUMENT",
    "NotFoundError": "NOT_FOUND",
    "PermissionDeniedError": "PERMISSION_DENIED",
    "QueueClosedError": "OUT_OF_RANGE",
    "ResourceExhaustedError": "RESOURCE_EXHAUSTED",
    "UnauthenticatedError": "UNAUTHENTICATED",
    "UnavailableError": "UNAVAILABLE",
    "UnimplementedError": "UNIMPLEMENTED",
}


def test_every_public_name_resolves_and_no_other():
    assert [getattr(execsvc, name).__name__ for name in execsvc.__all__] == execsvc.__all__
    assert set(execsvc.__all__) <= set(dir(execsvc))
    assert not hasattr(execsvc, "conect")


@pytest.mark.parametrize(("kind", "code"), CODES.items())
def test_errors_carry_a_grpc_code_through_pickling(kind, code):
    error = pickle.loads(pickle.dumps(getattr(execsvc, kind)("why")))
    assert isinstance(error, execsvc.Error)
    assert (type(error).__name__, error.code, str(error)) == (kind, code, "why")


def test_errors_are_caught_as_their_builtin_kin():
    assert issubclass(execsvc.Error, Exception)
    assert issubclass(execsvc.DeadlineExceededError, TimeoutError)
    assert issubclass(execsvc.InvalidArgumentError, ValueError)
    assert issubclass(execsvc.UnavailableError, ConnectionError)


@pytest.mark.slow
def test_a_blocking_client_loads_no_event_loop_and_none_of_the_daemon():
    def use_everything():
        with execsvc.connect("local") as svc, svc.stream(cancel=svc.cancel_token()) as s:
            q = svc.queue("q", spec=execsvc.Spec("float64", (None,)))
            with q.writer() as w, q.reader() as r:
                w.put(np.ones(100_000))
                (s.tensor(r.get()) + 1).result()
        execsvc.ProcessQueue().put([np.ones(100_000)])
        print(sorted({"trio", "asyncio", "execsvc_server", "torch"} & set(sys.modules)))

    with Child(use_everything) as child:
        child.expect("[]")


def test_an_asyncio_client_loads_neither_trio_nor_the_daemon(daemon):
    def ping(target):
        import asyncio

        async def main():
            async with execsvc.aconnect(target) as svc:
                await svc.ping()

        asyncio.run(main())
        print(sorted({"trio", "execsvc_server"} & set(sys.modules)))

    with Child(ping, daemon.unix) as child:
        child.expect("[]")
