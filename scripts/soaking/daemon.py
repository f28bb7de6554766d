"""The daemon under test, with a secret, a data folder, two models and every front."""

import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import execsvc
from scripts.processes import daemon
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
    process: daemon.Daemon
    svc: execsvc.Client
    doors: Doors

    def stop(self) -> list[str]:
        """Return what went wrong."""
        try:
            self.process.terminate()
        except daemon.DaemonError as error:
            return [str(error)]
        return []


@contextmanager
def running_daemon(folder: Path) -> Iterator[Daemon]:
    secret, models = secrets.token_hex(), write_models(folder)
    flags = ["--http", _ANY_PORT, "--grpc", _ANY_PORT]
    flags += [f"--model={name}={path}" for name, path in models.items()]
    with closing(daemon.Daemon(folder, *flags, secret=secret)) as process:
        tcp = f"127.0.0.1:{process.start()}"
        with execsvc.connect(process.target, auth=secret, wait=PATIENCE) as svc:
            for name in models:
                svc.model(name, timeout=PATIENCE)
            yield Daemon(process, svc, Doors(process.target, tcp, *_fronts(svc), secret))


def _fronts(svc: execsvc.Client) -> tuple[str, str]:
    deadline = time.monotonic() + PATIENCE
    while not ((stats := svc.stats())["http"] and stats["grpc"]):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the HTTP and gRPC fronts did not start within {PATIENCE} s")
        time.sleep(0.05)
    return stats["http"][0], stats["grpc"][0]
