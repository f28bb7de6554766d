"""What has gone leaves nothing for a distant timer, or for the collector, which seldom runs."""

import http.client
import signal
import socket

import numpy as np
import pytest

import execsvc
from support.commands import importing_from
from support.waiting import eventually

# Run in the daemon, which then answers a signal with a count of some classes' objects.
CENSUS = """
import gc, os, signal
gc.disable()
gc.collect = lambda *_: 0

def count(*_):
    names = os.environ["COUNTED"].split()
    found = sum(type(each).__name__ in names for each in gc.get_objects())
    with open(os.environ["CENSUS"], "w") as file:
        file.write(f"{found} objects")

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


@pytest.fixture
def counting(start_daemon, tmp_path):
    """Start a daemon, and return it with a function that waits for a count of the classes."""
    (tmp_path / "sitecustomize.py").write_text(CENSUS)
    census = tmp_path / "census"
    census.touch()

    def start(*classes):
        env = importing_from(tmp_path) | {"CENSUS": str(census), "COUNTED": " ".join(classes)}
        daemon = start_daemon("--http=127.0.0.1:0", env=env)
        # What exists at the start is hidden from the count.
        with execsvc.connect(daemon.tcp) as early:
            eventually(lambda: early.stats()["ready"])

        def count_is(expected):
            text = census.read_text()
            daemon.process.send_signal(signal.SIGUSR1)
            return text == f"{expected} objects"

        return daemon, lambda count: eventually(lambda: count_is(count), describe=census.read_text)

    return start


@pytest.mark.sampled
@pytest.mark.parametrize("visit", [connect_and_leave, work_and_leave, ask_and_leave])
def test_a_closed_connection_is_freed_at_once(counting, visit):
    daemon, wait_for_count = counting("Connection", "HttpConnection")
    address = daemon.wait_for_log(r"HTTP on (\S+)")[1]
    with execsvc.connect(daemon.tcp):
        for _ in range(3):
            visit(daemon, address)
        wait_for_count(1)


def test_a_deleted_queue_does_not_stay_until_its_items_would_have_been_due(counting):
    daemon, wait_for_count = counting("HostedQueue")
    with execsvc.connect(daemon.tcp) as svc:
        ageing, delaying = svc.queue("ageing", max_age=3600), svc.queue("delaying")
        ageing.enqueue(1)
        delaying.enqueue(1)
        delaying.lease().nack(delay=3600)
        wait_for_count(2)
        ageing.delete()
        wait_for_count(1)
        delaying.delete()
        wait_for_count(0)
