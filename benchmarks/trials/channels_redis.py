"""Redis at its fastest: a Unix socket, hiredis and raw bytes, and pipelines for streams.

Acked entries are not deleted and a stream has no bound, both of which spare Redis work.
"""

import atexit
import functools
import shutil
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from redis import Redis
from redis import UnixDomainSocketConnection as Connection
from redis.utils import HIREDIS_AVAILABLE

from benchmarks.trials.channel import LEASE_BATCH, WINDOW, Receive, Send
from benchmarks.trials.disk import folder_on_disk
from benchmarks.trials.measuring import Missing, WrongResult
from benchmarks.trials.payloads import FINAL_MARK, Array, Payload

STREAM, GROUP, CONSUMER, FIELD = b"items", b"group", b"consumer", b"d"
START_SECONDS = 10
FULL_LIST_PAUSE_SECONDS = 0.001


Command = tuple[bytes | int, ...]


class Lists:
    """RPUSH to BLPOP through redis-py's client, each of which waits for the server's answer."""

    def __init__(self, payload: Payload) -> None:
        self.payload = payload
        self.socket = _server_in_memory()
        self.key = uuid.uuid4().hex.encode()

    def connect(self) -> Redis:
        return Redis(
            unix_socket_path=self.socket,
            single_connection_client=True,
            protocol=2,
            socket_timeout=None,
        )

    @contextmanager
    def sending(self) -> Iterator[Send]:
        items = {mark: array.tobytes() for mark, array in self.payload.arrays_by_mark().items()}
        with self.connect() as server:

            def send(mark: int) -> None:
                # A list has no bound of its own, and large items would fill the memory.
                length = server.rpush(self.key, items[mark])
                while length > self.payload.capacity:
                    time.sleep(FULL_LIST_PAUSE_SECONDS)
                    length = server.llen(self.key)

            yield send

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        dtype = np.dtype(self.payload.dtype)
        with self.connect() as server:
            yield lambda: np.frombuffer(server.blpop([self.key])[1], dtype)


class Streams:
    """XADD in pipelines as deep as a writer's window; XREADGROUP and XACK in batches."""

    batch = LEASE_BATCH

    def __init__(self, payload: Payload) -> None:
        self.payload = payload
        self.socket = self.start_server()
        with self.connect() as server:
            _pipeline(server, [(b"XGROUP", b"CREATE", STREAM, GROUP, b"$", b"MKSTREAM")])

    def start_server(self) -> str:
        return _server_in_memory()

    def add(self, server: Connection, commands: list[Command]) -> None:
        _pipeline(server, commands)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        server = Connection(self.socket, protocol=2, socket_timeout=None)
        try:
            yield server
        finally:
            server.disconnect()

    @contextmanager
    def sending(self) -> Iterator[Send]:
        arrays = self.payload.arrays_by_mark()
        adds = {mark: (b"XADD", STREAM, b"*", FIELD, arrays[mark].tobytes()) for mark in arrays}
        unsent: list[Command] = []
        with self.connect() as server:

            def send(mark: int) -> None:
                unsent.append(adds[mark])
                if len(unsent) == WINDOW or mark == FINAL_MARK:
                    self.add(server, unsent)
                    unsent.clear()

            yield send

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        acks: list[Command] = []
        with self.connect() as server:
            yield self._arrays(server, acks).__next__
            pending, *_ = _pipeline(server, [*acks, (b"XPENDING", STREAM, GROUP)])
            if pending:
                raise WrongResult(f"{pending} entries were never acked")

    def _arrays(self, server: Connection, acks: list[Command]) -> Iterator[Array]:
        dtype = np.dtype(self.payload.dtype)
        read: Command = (b"XREADGROUP", b"GROUP", GROUP, CONSUMER, b"COUNT", self.batch)
        read += (b"BLOCK", 0, b"STREAMS", STREAM, b">")
        while True:
            # One round trip acks a batch and fetches the next.
            [(_, entries)] = _pipeline(server, [*acks, read])
            acks[:] = [(b"XACK", STREAM, GROUP, *(entry_id for entry_id, _ in entries))]
            for _, (_, data) in entries:
                yield np.frombuffer(data, dtype)


class DurableStreams(Streams):
    """With an fsync before each reply, and batches as large as a reader's greatest prefetch."""

    batch = WINDOW

    def start_server(self) -> str:
        durable = ("--appendonly", "yes", "--appendfsync", "always")
        return _start_server(folder_on_disk(), *durable, "--auto-aof-rewrite-percentage", "0")

    def add(self, server: Connection, commands: list[Command]) -> None:
        # One fsync for them all. Otherwise Redis syncs after each read from its socket.
        _pipeline(server, [(b"MULTI",), *commands, (b"EXEC",)])


def _pipeline(server: Connection, commands: list[Command]) -> Any:
    """Return the last reply. `Redis.pipeline()` would cost half as much again for each item."""
    server.send_packed_command(server.pack_commands(commands))
    return [server.read_response() for _ in commands][-1]


@functools.cache
def _server_in_memory() -> str:
    return _start_server(Path(tempfile.mkdtemp()), "--appendonly", "no")


def _start_server(folder: Path, *settings: str) -> str:
    """Return the socket of a server that ends with this process, and has no TCP port."""
    if shutil.which("redis-server") is None:
        raise Missing(
            "redis-server is not installed; run `apt-get install redis-server`, "
            "or `micromamba install -c conda-forge redis-server`"
        )
    if not HIREDIS_AVAILABLE:
        raise Missing("redis-py cannot use this hiredis, and would be slow without it")
    socket = folder / "redis.sock"
    listening = ("--port", "0", "--unixsocket", str(socket), "--unixsocketperm", "600")
    server = subprocess.Popen(["redis-server", *listening, "--save", "", *settings], cwd=folder)
    atexit.register(server.wait)
    atexit.register(server.kill)
    deadline = time.monotonic() + START_SECONDS
    while not socket.exists():
        if server.poll() is not None or time.monotonic() > deadline:
            raise ChildProcessError("redis-server did not start")
        time.sleep(0.01)
    return str(socket)
