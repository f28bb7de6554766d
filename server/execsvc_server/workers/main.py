"""A worker process: loads one model's file, and serves it on the socket that it inherited."""

import contextlib
import io
import logging
import sys
from typing import Any

from execsvc.errors import Error, InvalidArgumentError, error_to_wire
from execsvc.serving.signature import Signature
from execsvc.wire.offers import unpack_plain
from execsvc_client.blocking.driver import run
from execsvc_client.blocking.serving import serve
from execsvc_client.core.calls import request
from execsvc_client.core.limits import UNLIMITED
from execsvc_client.core.source import open_link
from execsvc_client.hosting.objects import is_async
from execsvc_client.net.inherited import InheritedSource
from execsvc_server.logs.relay import RecordLine
from execsvc_server.workers.lifeline import die_with_daemon, outlast_stop_signals


def main(descriptor: int, lifeline: int) -> None:
    die_with_daemon(lifeline)
    outlast_stop_signals()
    source = InheritedSource(descriptor)
    link = run(open_link(source, UNLIMITED))
    brief = unpack_plain(run(request(link, "worker.brief", UNLIMITED)))
    _set_up_output(brief["log"], brief["relayed"])
    name = brief["config"]["name"]
    try:
        model, signature = _load(brief["path"], brief["config"])
    except Error as error:
        run(request(link, "worker.failed", UNLIMITED, error_to_wire(error)))
        return
    if is_async(model):
        _serve_under_asyncio(source, name, model)
    else:
        serve(source, name, model, None, UNLIMITED, signature)


def _set_up_output(level: int, is_relayed: bool) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    handler = logging.StreamHandler()
    plain = logging.Formatter("execsvc worker %(process)d: %(message)s")
    handler.setFormatter(RecordLine() if is_relayed else plain)
    logger = logging.getLogger("execsvc")
    logger.addHandler(handler)
    logger.setLevel(level)
    logger.propagate = False  # The root logger is the model's to configure.


def _load(path: str, config: dict[str, Any]) -> tuple[object, Signature]:
    if path.lower().endswith(".py"):
        from execsvc_server.workers.python_file import load_python

        return load_python(path, config)
    try:
        from execsvc_server.workers.torch_file import load_torch

        return load_torch(path, config)
    except Error:
        raise
    except Exception as failure:
        raise InvalidArgumentError(f"torch cannot load {path}: {failure}") from None


def _serve_under_asyncio(source: InheritedSource, name: str, model: object) -> None:
    import asyncio

    from execsvc_client.aio import serving

    asyncio.run(serving.serve(source, name, model, None, UNLIMITED))


if __name__ == "__main__":
    # An error here is the daemon's word that the work is over, and it has logged why.
    with contextlib.suppress(Error, ConnectionError):
        main(int(sys.argv.pop(1)), int(sys.argv.pop(1)))
