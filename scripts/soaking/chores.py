"""The kinds of work. Each does one round between yields, and checks what it gets.

Most hold something while they rest, so that a client which is killed has something to lose.
"""

import itertools
import json
import os
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from typing import Any

import numpy as np
import tritonclient.grpc as triton

import execsvc
from scripts.soaking.daemon import Doors
from scripts.soaking.models import WIDTH

Rounds = Generator[None, None, None]

SMALL, LARGE = 256, 2**18  # words of four bytes
BATCH = 16
EXAMPLE = np.arange(WIDTH, dtype=np.float32)[None]


@dataclass(frozen=True)
class Place:
    """Where a client works. Those with the same `area` share their queues."""

    svc: execsvc.Client
    doors: Doors
    area: str
    patience: float

    def queue(self, name: str, **settings: Any) -> execsvc.Queue:
        # Aged, or what killed clients leave behind would pile up and look like a leak.
        return self.svc.queue(f"{self.area}.{name}", max_age=3 * self.patience, **settings)


def ping(place: Place) -> Rounds:
    while True:
        place.svc.ping(timeout=place.patience)
        yield


def plain_calls(place: Place, words: int, durable: bool) -> Rounds:
    queue = place.queue(f"plain-{words}-{durable}", durable=durable, dedupe_window=100)
    for number in itertools.count():
        queue.enqueue(_item(words, number), id=f"{os.getpid()}-{number}", timeout=place.patience)
        kept = queue.dequeue(timeout=place.patience)
        _check_whole(kept)
        yield


def sessions(place: Place, words: int, count: int) -> Rounds:
    queue = place.queue(f"sessions-{words}")
    with queue.writer() as writer, queue.reader() as reader:
        for number in itertools.count():
            for _ in range(count):
                writer.put(_item(words, number), timeout=place.patience)
            for _ in range(count):
                _check_whole(reader.get(timeout=place.patience))
            yield


def leases(place: Place, durable: bool) -> Rounds:
    queue = place.queue(f"leases-{durable}", durable=durable)
    for number in itertools.count():
        queue.enqueue_batch(np.full((BATCH, SMALL), number, np.float32), timeout=place.patience)
        ttl = place.patience
        with queue.lease_batch(BATCH, within=0, ttl=ttl, timeout=place.patience) as batch:
            for lease in batch:
                _check_whole(lease.item)
            yield


def nodes(place: Place) -> Rounds:
    """A new stream each round, with cheap nodes and one for a thread."""
    while True:
        with place.svc.stream() as stream:
            total = stream.tensor(np.ones((512, 512), np.float32))
            total = stream.run("sum", total * total, axis=0)
            for _ in range(BATCH):
                total = total + 1
            _check(total.result(timeout=place.patience)[0] == 512 + BATCH)
            yield


def tokens(place: Place) -> Rounds:
    """A node waits on an empty queue, until its token's parent is cancelled."""
    empty, stream = place.queue("empty"), place.svc.stream()
    while True:
        parent = place.svc.cancel_token(timeout=3600)
        stream.dequeue(empty, cancel=parent.child())
        yield
        parent.cancel()
        with suppress(execsvc.CancelledError):
            stream.sync(timeout=place.patience)
            _check(False)


def short_lived_queues(place: Place) -> Rounds:
    for number in itertools.count():
        queue = place.queue(f"own-{os.getpid()}-{number}", exclusive=True)
        queue.enqueue(_item(SMALL, number))
        yield
        queue.delete()


def native_inference(place: Place, name: str) -> Rounds:
    model = place.svc.model(name)
    while True:
        _check_doubled(model.infer({"x": EXAMPLE}, timeout=place.patience)["y"])
        yield


def generation(place: Place) -> Rounds:
    model = place.svc.model("python")
    while True:
        with model.generate({"x": EXAMPLE}) as parts:
            for part in itertools.islice(parts, 2):
                _check_doubled(part["y"])
            yield


def http_inference(place: Place) -> Rounds:
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, WIDTH], "data": EXAMPLE.tolist()}
    body = json.dumps({"inputs": [tensor]})
    with closing(HTTPConnection(place.doors.http, timeout=10 * place.patience)) as connection:
        for name in itertools.cycle(("onnx", "python")):
            reply = _fetch(place, connection, "POST", f"/v2/models/{name}/infer", body)
            _check_doubled(json.loads(reply)["outputs"][0]["data"])
            yield


def grpc_inference(place: Place) -> Rounds:
    inputs = [triton.InferInput("x", [1, WIDTH], "FP32").set_data_from_numpy(EXAMPLE)]
    with triton.InferenceServerClient(place.doors.grpc) as client:
        for name in itertools.cycle(("onnx", "python")):
            _check_doubled(client.infer(name, inputs, headers=_bearer(place)).as_numpy("y"))
            yield


def pipe(place: Place) -> Rounds:
    source, sink, model = place.queue("source"), place.queue("sink"), place.svc.model("onnx")
    place.svc.pipe(place.area, source=source, through=model, sink=sink)
    while True:
        source.enqueue(EXAMPLE[0], timeout=place.patience)
        _check_doubled(sink.dequeue(timeout=place.patience)["y"])
        yield


def watching(place: Place) -> Rounds:
    """What `execsvc top`, the status page and Prometheus ask for, by turns."""
    with closing(HTTPConnection(place.doors.http, timeout=10 * place.patience)) as connection:
        while True:
            _check(place.svc.inspect(timeout=place.patience)["totals"]["clients"] > 0)
            yield
            for path in ("/status.json", "/metrics"):
                _fetch(place, connection, "GET", path)
                yield


def _fetch(
    place: Place, connection: HTTPConnection, method: str, path: str, body: str | None = None
) -> bytes:
    connection.request(method, path, body, _bearer(place))
    response = connection.getresponse()
    reply = response.read()
    if response.status != 200:
        raise AssertionError(f"{path} gave status {response.status}: {reply[:300]!r}")
    return reply


def _bearer(place: Place) -> dict[str, str]:
    return {"authorization": f"Bearer {place.doors.secret}"}


def _item(words: int, number: int) -> np.ndarray[Any, Any]:
    return np.full(words, number, np.float32)


def _check_whole(item: np.ndarray[Any, Any]) -> None:
    _check(item[0] == item[len(item) // 2] == item[-1])


def _check_doubled(output: Any) -> None:
    _check(np.array_equal(np.ravel(output), 2 * EXAMPLE[0]))


def _check(is_right: bool) -> None:
    if not is_right:
        raise AssertionError("the result is wrong")


CHORES: dict[str, Callable[[Place], Rounds]] = {
    "ping": ping,
    "1 KiB item": partial(plain_calls, words=SMALL, durable=False),
    "1 MiB item": partial(plain_calls, words=LARGE, durable=False),
    "durable 1 KiB item": partial(plain_calls, words=SMALL, durable=True),
    "durable 1 MiB item": partial(plain_calls, words=LARGE, durable=True),
    "sessions, 1 KiB items": partial(sessions, words=SMALL, count=4 * BATCH),
    "sessions, 1 MiB items": partial(sessions, words=LARGE, count=2),
    "leases": partial(leases, durable=False),
    "durable leases": partial(leases, durable=True),
    "stream": nodes,
    "token": tokens,
    "new queue": short_lived_queues,
    "ONNX model": partial(native_inference, name="onnx"),
    "Python model": partial(native_inference, name="python"),
    "generation": generation,
    "HTTP inference": http_inference,
    "gRPC inference": grpc_inference,
    "pipe": pipe,
    "watching": watching,
}
