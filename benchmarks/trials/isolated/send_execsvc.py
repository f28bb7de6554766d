"""`send` and `recv` between two daemons over TCP, each with a program of its own beside it."""

import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import execsvc
from benchmarks.trials.channel import Receive, Send
from benchmarks.trials.echoes import ECHOED, LAP, time_echoes
from benchmarks.trials.measuring import Effort, Figures
from benchmarks.trials.payloads import FINAL_MARK, PAYLOADS, Array, Payload
from benchmarks.trials.processes import run_together
from benchmarks.trials.queues import item_rate

# Every port is free in a new network namespace.
NEAR, NEAR_ADDRESS = "near", "127.0.0.1:7400"
FAR, FAR_ADDRESS = "far", "127.0.0.1:7401"
SENDS_IN_FLIGHT = 4


def throughput(effort: Effort, size: str, held: bool) -> Figures:
    """With `held`, the tensors are in the sender's daemon already; otherwise in its program."""
    payload = PAYLOADS[size]
    with _two_daemons() as targets:
        return item_rate(effort, SendRecv(payload, held, *targets), payload)


def round_trip(effort: Effort) -> Figures:
    with _two_daemons() as (near, far):
        figures, _ = run_together(partial(_ask, near, effort), partial(_answer, far))
    return figures


@contextmanager
def _two_daemons() -> Iterator[tuple[str, str]]:
    """Each program reaches its own daemon as it would on its own machine, by a Unix socket."""
    with (
        tempfile.TemporaryDirectory() as folder,
        execsvc.connect("local", name=NEAR, listen=[f"unix:{folder}/near", NEAR_ADDRESS]) as near,
        execsvc.connect(
            "local", name=FAR, listen=[f"unix:{folder}/far", FAR_ADDRESS], join=NEAR_ADDRESS
        ) as far,
    ):
        far.workers()  # waits for the join
        yield near.target, far.target


class SendRecv:
    def __init__(self, payload: Payload, held: bool, near: str, far: str) -> None:
        self.payload, self.held, self.near, self.far = payload, held, near, far

    @contextmanager
    def sending(self) -> Iterator[Send]:
        with execsvc.connect(self.near) as svc, svc.stream() as stream:
            items: dict[int, Any] = self.payload.arrays_by_mark()
            if self.held:
                items = {mark: stream.tensor(array) for mark, array in items.items()}
            in_flight: deque[Any] = deque()

            def send(mark: int) -> None:
                in_flight.append(stream.send(items[mark], "there", to=FAR))
                if len(in_flight) == SENDS_IN_FLIGHT:
                    in_flight.popleft().result()

            yield send

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        with execsvc.connect(self.far) as svc, svc.stream() as stream:
            yield lambda: stream.recv("there", source=NEAR).result()


def _ask(target: str, effort: Effort) -> Figures:
    with execsvc.connect(target) as svc, svc.stream() as stream:

        def echo(mark: int) -> Array:
            stream.send(ECHOED[mark], "there", to=FAR)
            return stream.recv("back", source=FAR).result()

        figures = time_echoes(effort, echo)
        # The other program sees the end one lap late, having submitted the next by then.
        for _ in range(2 * len(LAP)):
            echo(FINAL_MARK)
    return figures


def _answer(target: str) -> None:
    """Keep the far stream a lap ahead, so that its daemon echoes as a server of RPCs does."""
    with execsvc.connect(target) as svc, svc.stream() as stream:

        def submit_lap() -> Any:
            for _ in LAP:
                received = stream.recv("there", source=NEAR)
                stream.send(received, "back", to=NEAR)
            return received

        last = submit_lap()
        while True:
            last, previous = submit_lap(), last
            if previous.result().item(0) == FINAL_MARK:
                return
