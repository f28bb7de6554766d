"""Tiny clients, and a bystander whom bad input must not harm."""

import mmap
import os
import socket

import msgpack
import pytest

from support.daemons import DaemonProcess
from wire.tiny_client import TinyClient, floats


@pytest.fixture(scope="session")
def small_daemon():
    with DaemonProcess("--max-memory=16MiB", "--max-client-memory=16MiB") as process:
        yield process


@pytest.fixture(params=["unix", "tcp"])
def address(request, small_daemon):
    yield getattr(small_daemon, request.param)
    small_daemon.check_log()


@pytest.fixture
def dial():
    """Opens connections that have not said hello yet."""
    clients = []

    def dial(address):
        clients.append(TinyClient(address))
        return clients[-1]

    yield dial
    for client in clients:
        client.close()


@pytest.fixture
def tiny(dial, address):
    return dial(address).greet()


@pytest.fixture
def other(dial, address):
    return dial(address).greet()


@pytest.fixture
def queue(dial, address, name):
    owner = dial(address).greet()
    id = owner.open_queue(name, capacity=4)
    yield id
    owner.call("queue.delete", id)


@pytest.fixture
def bystander(dial, address, name):
    """Waits in a dequeue throughout the test, beside a stored item, and must then get both."""
    client = dial(address).greet()
    stored, empty = client.open_queue(f"{name}-stored"), client.open_queue(f"{name}-empty")
    client.enqueue(stored, floats(1))
    waiting = client.start("dequeue", empty)
    yield
    client.enqueue(empty, floats(2))
    assert client.items(waiting) == [floats(2)]
    assert client.dequeue(stored, timeout=0) == floats(1)


@pytest.fixture
def sharing(small_daemon, dial):
    """A tiny client with the daemon's shared memory."""
    client = dial(small_daemon.unix)
    client.send("hello", 0, 1, None, None, True)
    welcome, (descriptor, witness), _, _ = socket.recv_fds(client.socket, 4096, 2)
    with mmap.mmap(descriptor, msgpack.unpackb(welcome[4:])[2]["shared_memory"]) as memory:
        yield client, memory
    os.close(descriptor)
    os.close(witness)
