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
    """Relays connections to a daemon, but for one that it is told to hold."""

    def __init__(self, path, daemon):
        self.target = f"unix:{path}"
        self.arrived, self.admit = threading.Event(), threading.Event()
        self.holds_next = False
        self._daemon = daemon.unix.removeprefix("unix:")
        self._listener = socket.create_server(path, family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.admit.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                is_held, self.holds_next = self.holds_next, False
                threading.Thread(target=self._relay, args=(client, is_held), daemon=True).start()

    def _relay(self, client, is_held):
        with client, socket.socket(socket.AF_UNIX) as daemon, contextlib.suppress(OSError):
            if is_held:
                self.arrived.set()
                self.admit.wait()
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
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def doorman(daemon):
    path = f"{daemon.unix.removeprefix('unix:')}.door"
    with contextlib.closing(Doorman(path, daemon)) as doorman:
        yield doorman
    os.unlink(path)


@pytest.fixture
def first(doorman):
    with execsvc.connect(doorman.target, shared_memory=False, keep_alive=None) as client:
        yield client


@pytest.fixture
def latecomer(first, doorman):
    """A client that has yet to connect, and will be held at the door."""
    doorman.holds_next = True
    with pickle.loads(pickle.dumps(first)) as client:
        yield client


@pytest.mark.parametrize("kind", ["root", "child"])
def test_a_blocking_client_connects_before_it_makes_one(first, doorman, latecomer, kind):
    parent = first.cancel_token()
    make = latecomer.cancel_token if kind == "root" else pickle.loads(pickle.dumps(parent)).child
    using = in_background(lambda: first.queue("q").enqueue(1, cancel=make()))
    assert doorman.arrived.wait(PATIENCE)
    for _ in range(20):  # Time enough for a name that was let out too soon to be refused.
        first.ping()
    assert not using.done()
    doorman.admit.set()
    using.result(PATIENCE)
    assert first.queue("q").dequeue(timeout=0) == 1


def test_that_wait_ends_with_the_tokens_timeout(latecomer):
    with pytest.raises(execsvc.UnavailableError, match="did not answer"):
        latecomer.cancel_token(timeout=0.01)


def test_a_childs_wait_ends_with_its_parent(first, doorman, latecomer):
    parent = pickle.loads(pickle.dumps(first.cancel_token()))
    making = in_background(parent.child)
    assert doorman.arrived.wait(PATIENCE)
    in_background(parent.cancel)
    child = making.result(PATIENCE)
    assert child.cancelled()
    copy = pickle.loads(pickle.dumps(child))
    doorman.admit.set()
    for token in (child, copy):
        with pytest.raises(execsvc.CancelledError):
            first.queue("q").dequeue(cancel=token)


def test_a_streams_wait_ends_with_its_token(first, latecomer):
    with pytest.raises(execsvc.DeadlineExceededError):
        latecomer.stream(cancel=first.cancel_token(timeout=0.01))


def test_a_cancelled_token_has_cancelled_children_with_no_daemon(daemon):
    with execsvc.connect(daemon.unix) as svc:
        shutdown = svc.cancel_token()
        shutdown.cancel()
        daemon.kill()
        with pytest.raises(execsvc.UnavailableError):
            svc.ping()
        for _ in range(200):  # The dial may fail before or after the wait for it begins.
            with pytest.raises(execsvc.CancelledError):
                svc.ping(cancel=shutdown.child(timeout=5))


async def test_with_no_daemon_an_async_clients_does_not_hide_why(daemon):
    async with execsvc.aconnect(daemon.unix) as svc:
        shutdown = svc.cancel_token()
        await shutdown.cancel()
        daemon.kill()
        for _ in range(50):
            with pytest.raises(execsvc.UnavailableError):
                await svc.ping()
            with pytest.raises(execsvc.UnavailableError):
                await svc.ping(cancel=svc.cancel_token(timeout=PATIENCE))
            with pytest.raises(execsvc.CancelledError):
                await svc.ping(cancel=shutdown.child())
            late = svc.cancel_token()
            with pytest.raises(execsvc.UnavailableError):
                await svc.ping(cancel=late)
            await late.cancel()
            with pytest.raises(execsvc.CancelledError):
                await svc.ping(cancel=late)


def test_with_no_daemon_a_blocking_client_makes_none(daemon):
    with execsvc.connect(daemon.unix) as svc:
        daemon.kill()
        with pytest.raises(execsvc.UnavailableError):
            svc.ping()
        for _ in range(20):
            with pytest.raises(execsvc.UnavailableError):
                svc.cancel_token()


def test_closing_does_not_wait_for_a_daemon_that_never_greets(doorman, latecomer):
    ping = in_background(latecomer.ping)
    assert doorman.arrived.wait(PATIENCE)
    in_background(latecomer.close).result(PATIENCE)
    assert isinstance(ping.exception(PATIENCE), execsvc.UnavailableError)


def _get(svc, token):
    with svc.queue("empty").reader() as reader, contextlib.suppress(execsvc.DeadlineExceededError):
        reader.get(cancel=token, timeout=1)


USES = {
    "call": lambda svc, token: svc.queue("q").enqueue(1, cancel=token),
    "stream": lambda svc, token: svc.stream(cancel=token).tensor(1).result(),
    "node": lambda svc, token: svc.stream().run("add", 1, 1, cancel=token).result(),
    "fetch": lambda svc, token: svc.stream().tensor(1).result(cancel=token),
    "reader": _get,
    "pickle": lambda svc, token: svc.ping(cancel=pickle.loads(pickle.dumps(token))),
}


@pytest.mark.sampled
@pytest.mark.parametrize("use", USES)
async def test_an_async_clients_is_refused_elsewhere_until_it_has_connected(daemon, doorman, use):
    async with execsvc.aconnect(doorman.target, shared_memory=False, keep_alive=None) as maker:
        daemon.kill()
        with pytest.raises(execsvc.UnavailableError):
            await maker.ping()
        daemon.restart()
        doorman.holds_next = True
        token = maker.cancel_token()
        with execsvc.connect(daemon.unix) as other:
            with pytest.raises(execsvc.UnavailableError, match="still connecting"):
                USES[use](other, token)
            doorman.admit.set()
            await maker.ping()
            USES[use](other, token)
        assert not token.cancelled()


def test_an_async_clients_is_refused_in_a_child_forked_before_it_has_connected(daemon, doorman):
    def fork_early(door, target):
        import asyncio

        import pytest

        async def main():
            async with execsvc.aconnect(door, shared_memory=False, keep_alive=None) as maker:
                input("connected\n")
                with pytest.raises(execsvc.UnavailableError):
                    await maker.ping()
                input("lost\n")
                token = maker.cancel_token()
                input("made\n")
                if os.fork() == 0:
                    with pytest.raises(execsvc.UnavailableError) as refusal:
                        execsvc.connect(target).ping(cancel=token)
                    token.cancel()
                    print(refusal.value)
                    os._exit(0)
                os.wait()

        asyncio.run(main())

    with Child(fork_early, doorman.target, daemon.unix) as child:
        child.expect("connected")
        daemon.kill()
        child.tell()
        child.expect("lost")
        daemon.restart()
        doorman.holds_next = True
        child.tell()
        child.expect("made")
        assert doorman.arrived.wait(PATIENCE)
        child.tell()
        assert "still connecting at the fork; ping it first" in child.line()
        assert "a cancel may be lost" in child.stderr
