"""Start a peer's server, and stop it."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from benchmarks.trials.measuring import WrongResult
from benchmarks.trials.serving.endpoints import HOST, PORT, REPLY_SECONDS, Endpoint
from benchmarks.trials.serving.runner import Settings
from benchmarks.trials.serving.workloads import EQUAL_LENGTHS, MLP, VECTORS
from benchmarks.trials.serving.wrk import require_wrk

SETTINGS_VARIABLE = "BENCHMARK_SETTINGS"
POLL_SECONDS = 0.05
STOP_SECONDS = 5


def given_settings() -> Settings:
    """For the server's processes."""
    return Settings(*json.loads(os.environ[SETTINGS_VARIABLE]))


@contextmanager
def running(
    command: list[str],
    settings: Settings,
    endpoint: Endpoint,
    variables: Mapping[str, str] | None = None,
) -> Iterator[Endpoint]:
    require_wrk()
    environment = {**os.environ, **(variables or {}), SETTINGS_VARIABLE: json.dumps(settings)}
    server = subprocess.Popen(command, env=environment)
    try:
        _wait_for_an_answer(server, settings, endpoint)
        yield endpoint
    finally:
        server.terminate()
        # The harness ends whatever is left of the trial's process group.
        with suppress(subprocess.TimeoutExpired):
            server.wait(STOP_SECONDS)
        _wait_for_the_port()


def _wait_for_the_port() -> None:
    """mosec's listener can outlive the process that started it, by as long as a reply may take."""
    deadline = time.monotonic() + STOP_SECONDS + REPLY_SECONDS
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, PORT)):
                return
        time.sleep(POLL_SECONDS)


def _wait_for_an_answer(
    server: subprocess.Popen[bytes], settings: Settings, endpoint: Endpoint
) -> None:
    """The trial's time limit bounds this."""
    workload = VECTORS if settings.model == MLP.name else EQUAL_LENGTHS
    while server.poll() is None:
        try:
            endpoint.infer(workload.model, workload.examples[0])
            return
        except ConnectionError:
            pass
        except WrongResult as not_ready:
            print(not_ready, flush=True)
        time.sleep(POLL_SECONDS)
    raise ChildProcessError(f"the server ended with code {server.returncode} before it answered")
