"""Cancellation, failed definitions, lost connections and limits."""

import gc
import signal

import numpy as np
import pytest

import execsvc
from execsvc import (
    CancelledError,
    DeadlineExceededError,
    InvalidArgumentError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnavailableError,
)
from support.functions import Counted, calls_of, endless, listed, slow_input
from support.gates import Gate
from support.waiting import eventually

X = np.arange(3.0)
MIB = 2**20


@pytest.mark.sampled
@pytest.mark.parametrize("how", ["timeout", "token", "stream"])
def test_cancelled_function_stops_between_nodes_and_updates_nothing(svc, s, name, how):
    v, token, x = svc.variable(name, np.float64(0)), svc.cancel_token(), s.tensor(slow_input())
    f = svc.function(lambda x: s.assign_add(v, endless(x)), name=name).trace(x)
    s.run(f, x, timeout=0.3 if how == "timeout" else None, cancel=token)
    if how != "timeout":
        eventually(lambda: calls_of(svc, name))
        (token if how == "token" else s).cancel()
    with pytest.raises(DeadlineExceededError if how == "timeout" else CancelledError):
        s.sync()
    assert listed(s.read(v)) == 0  # Only once the function has let go of the stream.


def test_update_happens_exactly_if_its_call_succeeds(svc, s, name):
    v = svc.variable(name, np.zeros(2**16))
    f = svc.function(lambda: s.assign_add(v, 1) or s.tensor(X))
    succeeded = 0
    for burst in range(1, 60):
        results = [s.run(f) for _ in range(burst)]
        s.cancel()
        for result in results:
            try:
                result.result()
            except CancelledError:
                break
            succeeded += 1
        try:
            s.sync()
        except CancelledError:
            assert result.ready()
        assert listed(s.read(v)[0]) == succeeded


def test_poisoned_stream_fails_the_call_and_spares_the_definition(svc, s):
    python = Counted(lambda x, i: x[i])
    f = svc.function(python)
    s.run("take", X, np.array([9]))
    behind = s.run(f, X, np.array([1]))
    with pytest.raises(InvalidArgumentError, match="an earlier node failed"):
        behind.result()
    with pytest.raises(InvalidArgumentError):
        s.sync()
    with pytest.raises(InvalidArgumentError, match="out of bounds"):
        f(X, np.array([9])).result()
    assert listed(f(X, np.array([1]))) == listed(s.run(f, X, np.array([1]))) == [1]
    assert python.traces == 1


def test_function_whose_captured_handle_was_cancelled_is_traced_again(svc, s):
    source = svc.stream()
    _gate, bias = Gate(svc, source), source.tensor(X)
    f = svc.function(lambda x: x + bias)
    s.run(f, X)
    with pytest.raises(DeadlineExceededError):
        f.trace(X, timeout=0.01)
    source.cancel()
    for stream in (source, s):
        with pytest.raises(CancelledError):
            stream.sync()
    svc.sync()  # The definition's own failure is not reported a second time.
    bias = s.tensor(X)
    assert listed(s.run(f, X)) == [0, 2, 4]


@pytest.mark.slow
def test_functions_are_defined_again_after_a_restart(start_daemon):
    daemon = start_daemon()
    with execsvc.connect(daemon.unix) as svc:
        python, bias = Counted(lambda x: x + 1), svc.stream().tensor(X)
        f, captures = svc.function(python, name="f"), svc.function(lambda x: x + bias)
        f(X).result(), captures(X).result()
        daemon.restart()
        with pytest.raises(UnavailableError):
            bias.result()
        assert (svc.functions(), listed(f(X)), python.traces) == ([], [1, 2, 3], 1)
        assert svc.functions() == ["f"]
        with pytest.raises(UnavailableError):
            captures(X)
        bias = svc.stream().tensor(X * 2)
        assert listed(captures(X)) == [0, 3, 6]


@pytest.mark.slow
def test_limits_hold_and_all_memory_comes_back(start_daemon):
    flags = ("--max-memory", "16MiB", "--max-client-queues", "2")
    with execsvc.connect(start_daemon(*flags).tcp) as svc:
        s, weights = svc.stream(), np.ones(MIB // 8)
        outer = svc.function(lambda x: s.run("sum", x[:, None] * x))
        with pytest.raises(ResourceExhaustedError, match=r"function.*max_.*memory"):
            outer(np.ones(4000)).result()
        assert listed(outer(X)) == 9

        v, hog = svc.variable("v", weights), s.run("zeros", (10 * MIB + MIB // 2,), dtype="u1")
        s.sync()
        f = svc.function(lambda x: s.assign_add(v, x * weights) or x + 1, name="f")
        with pytest.raises(ResourceExhaustedError, match=r"max_.*memory"):
            f(X[:1]).result()
        with pytest.raises(ResourceExhaustedError):
            s.sync()  # The call ran on the stream that updates its variable.
        del hog
        assert listed(f(X[:1])) == [1]  # The definition that was refused is sent again.
        with pytest.raises(ResourceExhaustedError, match="max_client_queues"):
            svc.function(abs, name="g").trace(X)
        with pytest.raises(ResourceExhaustedError, match="max_client_queues"):
            svc.variable("w", X)

        f.delete(), v.delete(), outer.delete()
        gc.collect()  # The errors' tracebacks hold handles.
        eventually(lambda: svc.stats()["memory"]["used"] == 0, describe=svc.stats)
        assert (svc.stats()["handles"], svc.cache_stats()["functions"]) == (0, {})


@pytest.mark.slow
def test_long_chain_needs_room_for_only_four_tensors(start_daemon):
    def chain(x):
        for _ in range(150):
            x = x + 1
        return x[0]

    with execsvc.connect(
        start_daemon("--max-memory=33MiB", "--max-client-memory=33MiB").tcp
    ) as svc:
        s = svc.stream()
        assert listed(chain(s.run("zeros", (MIB,)))) == 150
        assert listed(svc.function(chain)(s.run("zeros", (MIB,)))) == 150


@pytest.mark.slow
def test_secret_for_inference_reaches_no_function_or_variable(start_daemon):
    secrets = {"EXECSVC_AUTH": "a" * 32, "EXECSVC_INFERENCE_AUTH": "b" * 32}
    daemon = start_daemon(env=secrets)
    with (
        execsvc.connect(daemon.tcp, auth="a" * 32) as owner,
        execsvc.connect(daemon.tcp, auth="b" * 32) as guest,
    ):
        v, s = owner.variable("v", X), guest.stream()
        owner.function(abs, name="f").trace(X)
        for use in (
            *(guest.functions, guest.variables, guest.cache_stats, guest.clear_caches),
            lambda: guest.get_function("f"),
            lambda: guest.variable("v"),
            lambda: guest.function(abs, name="f").trace(X),
            lambda: guest.function(abs)(X).result(),
            lambda: guest.function(abs, name="f").delete(),
            lambda: guest.stream().read(v).result(),
            lambda: s.assign(v, 0) or s.sync(),
        ):
            with pytest.raises(PermissionDeniedError):
                use()
        assert "variables" not in guest.stats()
        assert listed(owner.stream().read(v)) == [0, 1, 2]


@pytest.mark.slow
def test_drain_waits_for_a_running_call_and_takes_no_more(start_daemon):
    daemon = start_daemon("--grace=1h")
    with execsvc.connect(daemon.unix) as svc:
        s, f = svc.stream(), svc.function(endless, name="f")
        x, v, token = s.tensor(slow_input()), svc.variable("v", X), svc.cancel_token()
        running = s.run(f, x, cancel=token)
        eventually(lambda: calls_of(svc, "f"))
        daemon.process.send_signal(signal.SIGTERM)
        daemon.wait_for_log("waiting up to")
        for use in (
            lambda: svc.stream().run(f, x).result(),
            lambda: svc.function(abs).trace(X),
            lambda: svc.stream().read(v).result(),
            lambda: svc.variable("w", X),
        ):
            with pytest.raises(UnavailableError, match="shutting down"):
                use()
        assert not running.ready()
        token.cancel()
    assert daemon.process.wait(20) == 0
