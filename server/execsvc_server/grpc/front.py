"""The gRPC front's life: its thread starts with the daemon, and ends with it."""

import os
from typing import TYPE_CHECKING

import trio

from execsvc.errors import missing_extra
from execsvc_server.daemon import Daemon
from execsvc_server.inference_protocol.announcing import announce

if TYPE_CHECKING:
    from execsvc_server.grpc.server import ServerThread


async def serve_grpc(
    daemon: Daemon, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
) -> None:
    # On a thread, since native clients are already being served and the imports are slow.
    server = await trio.to_thread.run_sync(_start, daemon)
    try:
        for address in server.addresses:
            announce(daemon, "grpc", address)
        task_status.started()
        await trio.sleep_forever()
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(server.stop)


def _start(daemon: Daemon) -> "ServerThread":
    # Every child of the daemon execs at once. gRPC's fork handlers would stop its threads for
    # each of them, or complain that they cannot.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    try:
        from execsvc_server.grpc.server import ServerThread
    except (ImportError, RuntimeError) as error:  # tritonclient raises the latter.
        raise missing_extra("grpc", f"serving gRPC ({error})") from None
    return ServerThread(daemon)
