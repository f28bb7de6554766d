"""A token that is made while its client still connects, and is used over another connection."""

import contextlib
import os
import pickle
import socket
import threading

import pytest

import execsvc
from support.processes import Child
from support.waiting import PATIENCE, in_background


class Doorman:
    """Relays connections to a daemon, the next one after `delay` seconds, or never if None."""

    def __init__(self, path, daemon):
        self.target, self.delay = f"unix:{path}", 0
        self._daemon = daemon.unix.removeprefix("unix:")
        self._closed = threading.Event()
        self._listener = socket.create_server(path, family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._closed.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                delay, self.delay = self.delay, 0
                threading.Thread(target=self._relay, args=(client, delay), daemon=True).start()

    def _relay(self, client, delay):
        with client, socket.socket(socket.AF_UNIX) as daemon:
            if not self._closed.wait(delay):
                daemon.connect(self._daemon)
                replies = threading.Thread(target=_pump, args=(daemon, client), daemon=True)
                replies.start()
                _pump(client, daemon)
                replies.join()


def _pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def doorman(daemon):
    path = f"{daemon.unix.removeprefix('unix:')}.door"
    with contextlib.closing(Doorman(path, daemon)) as doorman:
        yield doorman
    os.unlink(path)


@pytest.fixture
def latecomer(doorman):
    """A client that has yet to connect, and will be slow to."""
    with execsvc.connect(doorman.target, shared_memory=False, keep_alive=None) as first:
        pickled = pickle.dumps(first)
    doorman.delay = 0.2
    with pickle.loads(pickled) as client:
        yield client


def test_a_call_can_use_it(face, daemon, latecomer, name):
    queue = face.connect(daemon.tcp).queue(name)
    queue.enqueue(1, cancel=latecomer.cancel_token())
    assert queue.dequeue() == 1


def test_a_stream_can_use_it(svc, latecomer):
    with svc.stream(cancel=latecomer.cancel_token()) as stream:
        assert (stream.tensor(1) + 1).result() == 2


def test_a_node_can_use_it(svc, latecomer):
    with svc.stream() as stream:
        assert stream.run("add", 1, 1, cancel=latecomer.cancel_token()).result() == 2


def test_a_fetch_can_use_it(svc, latecomer):
    with svc.stream() as stream:
        assert (stream.tensor(1) + 1).result(cancel=latecomer.cancel_token()) == 2


def test_its_pickle_is_live(latecomer):
    assert not pickle.loads(pickle.dumps(latecomer.cancel_token())).cancelled()


def test_it_is_live_in_a_forked_child(daemon, latecomer, name):
    def fork_at_once(client, target, name):
        token = client.cancel_token()
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        else:
            execsvc.connect(target).queue(name).enqueue(1, cancel=token)

    with Child(fork_at_once, latecomer, daemon.unix, name) as child:
        child.finish()


def test_a_call_keeps_its_deadline_if_that_client_never_connects(svc, doorman, latecomer, name):
    doorman.delay, queue = None, svc.queue(name)
    with pytest.raises(execsvc.UnavailableError, match="client that made the token") as raised:
        queue.enqueue(1, cancel=latecomer.cancel_token(), timeout=0.05)
    assert not raised.value.outcome_unknown
    assert queue.stats()["enqueued"] == 0


def test_closing_does_not_wait_for_a_daemon_that_never_greets(doorman, latecomer):
    doorman.delay, token = None, latecomer.cancel_token()
    in_background(latecomer.close).result(PATIENCE)
    assert token.cancelled()
