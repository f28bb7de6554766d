"""Greedy clients. Each yields how many operations it has just done, for as long as it is asked."""

import socket
from collections.abc import Callable, Generator
from io import BufferedReader

import numpy as np

import execsvc
from benchmarks.trials.measuring import WrongResult
from benchmarks.trials.scale.costs import expect
from benchmarks.trials.serving.endpoints import Endpoint, binary_extension
from benchmarks.trials.serving.workloads import MLP, VECTORS
from execsvc.wire.frames import LENGTH, pack_frame, unpack_message

Flood = Generator[int, None, None]

STRIDE = 1_000
PINGS_AT_ONCE = 10_000
HTTP_CONNECTIONS = 64
TENSOR_BYTES = 64 * 2**20


def nothing(svc: execsvc.Client) -> Flood:
    gate = svc.queue("empty")
    while True:
        try:
            gate.dequeue(timeout=0.5)
        except execsvc.DeadlineExceededError:
            yield 1


def puts(svc: execsvc.Client) -> Flood:
    item = np.ones(256, np.float32)
    with svc.queue("flood", on_full="drop_oldest").writer() as writer:
        while True:
            for _ in range(STRIDE):
                writer.put(item)
            yield STRIDE


def nodes(svc: execsvc.Client) -> Flood:
    with svc.stream(in_flight=100 * STRIDE) as stream:
        total = one = stream.tensor(np.ones(16, np.int64))
        while True:
            for _ in range(STRIDE):
                total = stream.run("add", total, one)
            yield STRIDE


def pings(svc: execsvc.Client) -> Flood:
    """Ready-made frames on a bare socket, since the client library cannot outrun the daemon."""
    ids = range(1, PINGS_AT_ONCE + 1)
    requests = b"".join(pack_frame(("ping", id)) for id in ids)
    replies = b"".join(pack_frame(("ok", id, None)) for id in ids)
    with socket.socket(socket.AF_UNIX) as sock, sock.makefile("rb") as file:
        sock.connect(svc.target.removeprefix("unix:"))
        sock.sendall(pack_frame(("hello", 0, 1, None, None)))
        greeting = unpack_message(file.read(*LENGTH.unpack(file.read(LENGTH.size))))
        expect("the greeting", greeting[0], "welcome")
        sock.sendall(requests)
        while True:
            sock.sendall(requests)
            if (found := file.read(len(replies))) != replies:
                raise WrongResult(f"the pings were answered with {found[:60]!r}")
            yield PINGS_AT_ONCE


def inferences(svc: execsvc.Client) -> Flood:
    svc.model(MLP.name)
    host, _, port = svc.stats()["http"][0].rpartition(":")
    endpoint = Endpoint(f"/v2/models/{MLP.name}/infer", binary_extension)
    request = endpoint.request(MLP, VECTORS.examples[0])
    sockets = [socket.create_connection((host, int(port))) for _ in range(HTTP_CONNECTIONS)]
    files = [sock.makefile("rb") for sock in sockets]
    for sock in sockets:
        sock.sendall(request)
    while True:
        for sock, file in zip(sockets, files, strict=True):
            body = _read_reply(file)
            sock.sendall(request)
        VECTORS.check(0, np.frombuffer(body[-VECTORS.answers[0].nbytes :], np.float32))
        yield HTTP_CONNECTIONS


def tensors(svc: execsvc.Client) -> Flood:
    """The writer stays ahead of the reader, so bytes cross in both directions at once."""
    item = np.ones(TENSOR_BYTES, np.uint8)
    queue = svc.queue("tensors", capacity=8)
    with queue.writer(window=2) as writer, queue.reader(prefetch=2) as reader:
        writer.put(item)
        while True:
            writer.put(item)
            expect("the last byte", reader.get()[TENSOR_BYTES - 1], 1)
            yield 1


def _read_reply(file: BufferedReader) -> bytes:
    expect("the status", file.readline().split()[1], b"200")
    length = 0
    while line := file.readline().strip().lower():
        if line.startswith(b"content-length:"):
            length = int(line.partition(b":")[2])
    return file.read(length)


FLOODS: dict[str, Callable[[execsvc.Client], Flood]] = {
    flood.__name__: flood for flood in (nothing, puts, nodes, pings, inferences, tensors)
}
