"""What each worker costs a real leader: `python -m benchmarks.leader_cost [WORKERS ...]`.

The workers are sockets of this process that send what a worker's daemon does, since a thousand
daemons would not fit on one machine. The cost is the leader's CPU time, which other load on the
machine changes far less than it does the time on the clock. Linux only.
"""

import contextlib
import itertools
import re
import resource
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgpack

from execsvc.address import Address, parse_address
from execsvc.wire.frames import LENGTH, pack_frame
from execsvc_client.net.dial import Route
from execsvc_client.net.greeting import Line, greet

SIZES = (16, 64, 256, 1024)
REPEATS = 5
IDLE_SECONDS = 5.0
HEARTBEAT_SECONDS = 10 / 8
"""A worker pings eight times in the default keep_alive."""
# On a busy machine, this process may fall behind with its heartbeats. The leader must forgive that.
LEADER_FLAGS = ("--name", "leader", "--listen", "127.0.0.1:0", "--keep-alive", "10m")
PING, VIEW, CALL = range(3)


class Leader:
    def __init__(self, pid: int, address: Address) -> None:
        self.pid, self.address = pid, address

    def cpu_seconds(self) -> float:
        return time.clock_gettime((~self.pid << 3) | 2)  # As clock_getcpuclockid makes it.

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * resource.getpagesize()


@contextlib.contextmanager
def started_leader() -> Iterator[Leader]:
    command = (sys.executable, "-m", "execsvc_server", "serve", *LEADER_FLAGS)
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stderr=log) as process,
    ):
        try:
            while not (found := re.search(r"listening on (\S+)\n", Path(log.name).read_text())):
                if process.poll() is not None:
                    raise RuntimeError(Path(log.name).read_text())
                time.sleep(0.05)
            yield Leader(process.pid, parse_address(found[1]))
        finally:
            process.kill()


class Worker:
    """Follows the view and counts answers, but decodes no more of them than it needs."""

    def __init__(self, leader: Leader) -> None:
        self.socket = socket.create_connection((leader.address.host, leader.address.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        greet(Line(self.socket), Route((), None, 600, False), leader.address, None)
        self.version = self.unanswered = 0
        self._unread = bytearray()

    def send(self, name: str, id: int, *fields: object) -> None:
        self.unanswered += id == CALL
        self.socket.sendall(pack_frame((name, id, None, None, *fields)))

    def read(self) -> None:
        if not (data := self.socket.recv(2**20)):
            raise RuntimeError("the leader hung up")
        unread = self._unread
        unread += data
        while len(unread) >= LENGTH.size:
            end = LENGTH.size + LENGTH.unpack_from(unread)[0]
            if len(unread) < end:
                return
            self._on_answer(bytes(unread[LENGTH.size : min(end, 512)]))
            del unread[:end]

    def _on_answer(self, start: bytes) -> None:
        parts = msgpack.Unpacker()
        parts.feed(start)
        parts.read_array_header()
        if parts.unpack() != "ok":
            raise RuntimeError(f"the leader refused: {start!r}")
        id = parts.unpack()
        self.unanswered -= id == CALL
        if id == VIEW:
            parts.read_map_header()
            assert parts.unpack() == "version"
            self.version = parts.unpack()
            self.send("cluster.view", VIEW, self.version)


class Crowd(contextlib.ExitStack):
    def __init__(self, leader: Leader) -> None:
        super().__init__()
        self.leader = leader
        self.workers: list[Worker] = []
        self._selector = self.enter_context(selectors.DefaultSelector())

    def cost(self, work: Callable[[], None], repeats: int = REPEATS) -> float:
        def once() -> float:
            before = self.leader.cpu_seconds()
            work()
            return self.leader.cpu_seconds() - before

        return statistics.median(once() for _ in range(repeats))

    def join(self, count: int) -> None:
        """All at once, as after the leader's restart."""
        self.workers = [Worker(self.leader) for _ in range(count)]
        for number, worker in enumerate(self.workers):
            self.enter_context(worker.socket)
            self._selector.register(worker.socket, selectors.EVENT_READ, worker)
            address = "{}:{}".format(*worker.socket.getsockname())
            about = (f"worker-{number}", address, 2**62 + number, 1, str(self.leader.address))
            worker.send("cluster.join", VIEW, *about)
        self._until_all(lambda worker: worker.version > count)

    def idle(self) -> None:
        """Heartbeats, evenly spread, which is the dearest way: each wakes the leader."""
        gap, began = HEARTBEAT_SECONDS / len(self.workers), time.monotonic()
        beats = itertools.islice(itertools.cycle(self.workers), round(IDLE_SECONDS / gap))
        for number, worker in enumerate(beats, 1):
            worker.send("ping", PING)
            while (left := began + number * gap - time.monotonic()) > 0:
                self._read(left)

    def all_call(self, name: str, *fields: object) -> None:
        for worker in self.workers:
            worker.send(name, CALL, *fields)
        self._until_all(lambda worker: not worker.unanswered)

    def change_view(self) -> None:
        before = self.workers[0].version
        self.workers[0].send("cluster.update", CALL, (), False)
        self._until_all(lambda worker: worker.version > before and not worker.unanswered)

    def _until_all(self, condition: Callable[[Worker], bool]) -> None:
        for worker in self.workers:
            while not condition(worker):
                self._read(None)

    def _read(self, seconds: float | None) -> None:
        for key, _ in self._selector.select(seconds):
            key.data.read()


def measure(count: int) -> list[str]:
    with started_leader() as leader, Crowd(leader) as crowd:
        Worker(leader).socket.close()  # Its answer shows that the leader has finished starting.
        memory = leader.resident_bytes()
        joining = crowd.cost(lambda: crowd.join(count), 1)
        idle = crowd.cost(crowd.idle, 1) / IDLE_SECONDS
        crowd.workers[0].send("kv.set", CALL, "key", bytes(100))
        get = crowd.cost(lambda: crowd.all_call("kv.get", "key"))
        barrier = crowd.cost(lambda: crowd.all_call("barrier", "barrier", count, "party"))
        change = crowd.cost(crowd.change_view)
        memory = leader.resident_bytes() - memory
    times = [f"{1000 * each:,.1f} ms" for each in (get, barrier, change, joining)]
    return [f"{count:,}", f"{100 * idle:.2f} %", *times, f"{memory / 2**20:.0f} MiB"]


def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    heads = ["Workers", "Heartbeats, of a core", "A `kv.get` by all", "A barrier of all"]
    heads += ["A change of the view", "All joining at once", "Memory"]
    print("| " + " | ".join(heads) + " |\n" + "|---" * len(heads) + "|")
    for count in map(int, sys.argv[1:] or SIZES):
        print("| " + " | ".join(measure(count)) + " |", flush=True)


if __name__ == "__main__":
    main()
