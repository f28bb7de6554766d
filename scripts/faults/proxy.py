"""A loopback relay with a port for each route, whose connections can be delayed, stalled or cut.

Left alone it loses nothing: what a dead peer had sent still reaches the other side.
"""

import contextlib
import multiprocessing
import socket
import threading
import time
from collections.abc import Iterable
from multiprocessing.connection import Connection
from pathlib import Path

from scripts.processes.children import fork

_LOOPBACK = "127.0.0.1"


class Proxy:
    """The relay runs in a process of its own, since the checker forks and must have no threads."""

    def __init__(self, workers: Iterable[str], log: Path) -> None:
        listeners = {worker: socket.create_server((_LOOPBACK, 0)) for worker in workers}
        self.targets = {
            worker: f"{_LOOPBACK}:{listener.getsockname()[1]}"
            for worker, listener in listeners.items()
        }
        self._orders, theirs = multiprocessing.Pipe()
        self._process = fork(lambda: _obey(theirs, listeners), log)
        theirs.close()
        for listener in listeners.values():
            listener.close()

    def lead_to(self, port: int | None, routes: Iterable[str] | None = None) -> None:
        """None while the daemon is down, when its port could become someone else's."""
        for worker in self.targets if routes is None else routes:
            self._order(worker, "lead_to", port)

    def delay(self, worker: str, seconds: float) -> None:
        self._order(worker, "delay", seconds)

    def stall(self, worker: str) -> None:
        self._order(worker, "stall")

    def resume(self, worker: str) -> None:
        self._order(worker, "resume")

    def cut(self, worker: str) -> None:
        self._order(worker, "cut")

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._orders.close()

    def _order(self, worker: str, method: str, *arguments: object) -> None:
        self._orders.send((worker, method, arguments))
        self._orders.recv()


def _obey(orders: Connection, listeners: dict[str, socket.socket]) -> None:
    routes = {worker: _Route(listener) for worker, listener in listeners.items()}
    while True:
        worker, method, arguments = orders.recv()
        orders.send(getattr(routes[worker], method)(*arguments))


class _Route:
    def __init__(self, listener: socket.socket) -> None:
        self._port: int | None = None
        self._delay = 0.0
        self._flowing = threading.Event()
        self._flowing.set()
        self._sockets: set[socket.socket] = set()
        self._lock = threading.Lock()
        threading.Thread(target=self._accept, args=(listener,)).start()

    def lead_to(self, port: int | None) -> None:
        with self._lock:
            self._port = port

    def delay(self, seconds: float) -> None:
        self._delay = seconds

    def stall(self) -> None:
        self._flowing.clear()

    def resume(self) -> None:
        self._delay = 0.0
        self._flowing.set()

    def cut(self) -> None:
        with self._lock:
            for each in self._sockets:
                with contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)
        self.resume()

    def _accept(self, listener: socket.socket) -> None:
        while True:
            threading.Thread(target=self._relay, args=(listener.accept()[0],)).start()

    def _relay(self, client: socket.socket) -> None:
        with client, socket.socket() as daemon:
            with self._lock:
                if self._port is None or daemon.connect_ex((_LOOPBACK, self._port)):
                    return
                self._sockets |= {client, daemon}
            replies = threading.Thread(target=self._pump, args=(daemon, client))
            replies.start()
            self._pump(client, daemon)
            replies.join()
            with self._lock:
                self._sockets -= {client, daemon}

    def _pump(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**18):
                if delay := self._delay:
                    time.sleep(delay)
                self._flowing.wait()
                with contextlib.suppress(OSError):
                    sink.sendall(data)
        self._flowing.wait()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
