"""A client that has gone leaves nothing for the cycle collector, which seldom runs."""

import http.client
import signal
import socket

import numpy as np
import pytest

import execsvc
from support.commands import importing_from
from support.waiting import eventually

# Run in the daemon, which then answers a signal with a count of its connections.
CENSUS = """
import gc, os, signal
gc.disable()
gc.collect = lambda *_: 0

def count(*_):
    names = ("Connection", "HttpConnection")
    found = sum(type(each).__name__ in names for each in gc.get_objects())
    with open(os.environ["CENSUS"], "w") as file:
        file.write(f"{found} connections")

signal.signal(signal.SIGUSR1, count)
"""


def connect_and_leave(daemon, _http):
    host, port = daemon.tcp.split(":")
    with socket.create_connection((host, int(port))) as sock:
        sock.shutdown(socket.SHUT_WR)
        sock.recv(1)


def work_and_leave(daemon, _http):
    for target in (daemon.unix, daemon.tcp):
        work_at(target)


def work_at(target):
    with execsvc.connect(target) as svc, svc.stream() as s:
        q = svc.queue("q")
        with q.writer() as writer, q.reader() as reader:
            writer.put(np.ones(2**16))
            reader.get(cancel=svc.cancel_token(60))
        s.enqueue(q, s.tensor(np.ones(2)) + 1).result()
        q.lease().ack()


def ask_and_leave(_daemon, address):
    connection = http.client.HTTPConnection(address)
    connection.request("GET", "/v2")
    connection.getresponse().read()
    connection.close()


@pytest.mark.sampled
@pytest.mark.parametrize("visit", [connect_and_leave, work_and_leave, ask_and_leave])
def test_a_closed_connection_is_freed_at_once(start_daemon, tmp_path, visit):
    (tmp_path / "sitecustomize.py").write_text(CENSUS)
    census = tmp_path / "census"
    census.touch()
    daemon = start_daemon(
        "--http=127.0.0.1:0", env=importing_from(tmp_path) | {"CENSUS": str(census)}
    )
    address = daemon.wait_for_log(r"HTTP on (\S+)")[1]

    def count_is(expected):
        text = census.read_text()
        daemon.process.send_signal(signal.SIGUSR1)
        return text == f"{expected} connections"

    with execsvc.connect(daemon.tcp) as early:  # What exists at the start is hidden from the count.
        eventually(lambda: early.stats()["ready"])
    with execsvc.connect(daemon.tcp):
        for _ in range(3):
            visit(daemon, address)
        eventually(lambda: count_is(1), describe=census.read_text)
