"""The daemon under test, with a secret, a data folder, two models and every front."""

import os
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import execsvc
from scripts.faults.children import die_with
from scripts.soaking.models import write_models

PATIENCE = 60
_ANY_PORT = "127.0.0.1:0"


@dataclass(frozen=True)
class Doors:
    unix: str
    tcp: str
    http: str
    grpc: str
    secret: str


@dataclass(frozen=True)
class Daemon:
    process: subprocess.Popen[bytes]
    svc: execsvc.Client
    doors: Doors
    data: Path

    def stop(self) -> list[str]:
        """Return what went wrong."""
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            return [f"the daemon ignored SIGTERM for {PATIENCE} s"]
        return [f"the daemon ended with status {status}"] if status else []


@contextmanager
def running_daemon(folder: Path) -> Iterator[Daemon]:
    unix, secret = f"unix:{folder}/daemon.sock", secrets.token_hex()
    data, log, models = folder / "data", folder / "daemon.log", write_models(folder)
    command = [sys.executable, "-P", "-m", "execsvc_server", "serve", "--data-dir", str(data)]
    command += ["--listen", unix, "--listen", _ANY_PORT, "--http", _ANY_PORT, "--grpc", _ANY_PORT]
    command += [f"--model={name}={path}" for name, path in models.items()]
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            env=os.environ | {"EXECSVC_AUTH": secret},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            preexec_fn=partial(die_with, os.getpid()),
        )
    try:
        with execsvc.connect(unix, auth=secret, wait=PATIENCE) as svc:
            for name in models:
                svc.model(name, timeout=PATIENCE)
            tcp = re.findall(r"listening on (127\.0\.0\.1:\d+)", log.read_text())[0]
            yield Daemon(process, svc, Doors(unix, tcp, *_fronts(svc), secret), data)
    finally:
        process.kill()
        process.wait()


def _fronts(svc: execsvc.Client) -> tuple[str, str]:
    deadline = time.monotonic() + PATIENCE
    while not ((stats := svc.stats())["http"] and stats["grpc"]):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the HTTP and gRPC fronts did not start within {PATIENCE} s")
        time.sleep(0.05)
    return stats["http"][0], stats["grpc"][0]
