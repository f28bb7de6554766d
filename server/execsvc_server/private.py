"""The daemon behind `connect("local")`, and behind the ProcessQueues of a process tree.

Its owner writes one line of JSON to standard input, and gets one back on standard output. The
settings come this way so that a secret never shows in the process list.
"""

import contextlib
import dataclasses
import json
import os
import sys
import tempfile
from collections.abc import Mapping
from typing import Any

import trio

from execsvc.address import Address, UnixAddress
from execsvc.errors import Error, InvalidArgumentError, error_to_wire
from execsvc.linux import pidfd_open
from execsvc_server.daemon import Daemon
from execsvc_server.logs.configuring import configure_logging, log_last_words
from execsvc_server.run import Owner, run_daemon
from execsvc_server.settings import load_settings
from execsvc_server.stopping import exit_now

# The other variables are meant for the user's own daemon: its data folder, its models, its secret.
_TREE_VARIABLES = ("EXECSVC_MAX_MEMORY", "EXECSVC_MAX_SHARED_MEMORY")


def main() -> None:
    line = sys.stdin.buffer.readline()
    if not line:
        return
    request = json.loads(line)
    try:
        if request["for_tree"]:
            _serve_tree(request["pid"], request["settings"])
        else:
            _serve_owner(request["pid"], request["settings"])
    except Error as error:
        _answer({"error": error_to_wire(error)})


def _serve_owner(pid: int, given: Mapping[str, Any]) -> None:
    # The variable names where the user's own daemon listens, and that address is taken.
    environ = {"EXECSVC_LOG_LEVEL": "ERROR"} | dict(os.environ)
    # These describe the machine's own daemon, of which there can be only one.
    for name in ("LISTEN", "NAME", "JOIN", "ADVERTISE"):
        environ.pop(f"EXECSVC_{name}", None)
    settings = load_settings(given, environ)
    configure_logging(settings)
    with contextlib.ExitStack() as stack:
        if not settings.listen:
            settings = dataclasses.replace(settings, listen=(_private_address(stack),))

        ready: list[Address] = []

        def on_ready(addresses: list[Address]) -> None:
            ready.extend(addresses)
            _answer({"target": str(addresses[0]), "auth": settings.auth})

        try:
            run_daemon(settings, Owner(on_ready, lambda _: _wait_for_owner(pid)))
        except Error as error:
            if ready:  # The owner reads no second answer, so a refused join would go unexplained.
                log_last_words(error)
            raise


def _serve_tree(pid: int, given: Mapping[str, Any]) -> None:
    """Serve until the starter has let go and the last client has gone."""
    settings = load_settings(given, {name: os.environ.get(name, "") for name in _TREE_VARIABLES})
    if os.fork():
        os._exit(0)  # So that the starter has no child to wait for.
    os.chdir("/")

    def on_ready(addresses: list[Address]) -> None:
        _answer({"target": str(addresses[0]), "auth": None})
        os.dup2(1, 2)  # Whoever reads the starter's standard error must not wait for our end.

    async def wait_until_unused(daemon: Daemon) -> None:
        await _wait_for_owner(pid)
        while daemon.connections:
            unused = trio.Event()
            daemon.on_no_clients = unused.set
            await unused.wait()

    run_daemon(settings, Owner(on_ready, wait_until_unused))
    for address in settings.listen:
        assert isinstance(address, UnixAddress)
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(address.path))  # Unless another tree's socket is there.


def _private_address(stack: contextlib.ExitStack) -> UnixAddress:
    def inside(parent: str | None) -> UnixAddress:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="execsvc-", dir=parent))
        return UnixAddress(os.path.join(folder, "daemon.sock"))

    try:
        return inside(None)
    except InvalidArgumentError:
        return inside("/tmp")  # TMPDIR is too long for a socket's path.


def _answer(fields: dict[str, object]) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(1, json.dumps(fields).encode() + b"\n")
    # Nobody reads the pipe after this, so a library that printed to it would stall or fail.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


async def _wait_for_owner(pid: int) -> None:
    """Return when the owner closes our input, or dies while a child of it holds that open."""
    descriptors = [sys.stdin.fileno()]
    try:
        descriptors.append(pidfd_open(pid))
    except ProcessLookupError:
        return
    except OSError:
        pass

    async def watch(descriptor: int) -> None:
        await trio.lowlevel.wait_readable(descriptor)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for descriptor in descriptors:
            nursery.start_soon(watch, descriptor)


if __name__ == "__main__":
    main()
    # Every socket and folder is gone, so tearing down would only keep the owner waiting.
    exit_now(0)
