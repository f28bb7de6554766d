"""torch.distributed's `send` and `recv` with gloo, into one tensor that stays in cache."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.trials.channel import Receive, Send
from benchmarks.trials.measuring import Effort, Figures
from benchmarks.trials.payloads import PAYLOADS, Array, Payload
from benchmarks.trials.queues import item_rate

# Every port is free in a new network namespace.
RENDEZVOUS = "tcp://127.0.0.1:7400"
SENDER, RECEIVER = 0, 1


def throughput(effort: Effort, size: str) -> Figures:
    payload = PAYLOADS[size]
    return item_rate(effort, Gloo(payload), payload)


class Gloo:
    def __init__(self, payload: Payload) -> None:
        self.payload = payload

    @contextmanager
    def sending(self) -> Iterator[Send]:
        with _joined(SENDER) as torch:
            arrays = self.payload.arrays_by_mark()
            tensors = {mark: torch.from_numpy(array) for mark, array in arrays.items()}
            yield lambda mark: torch.distributed.send(tensors[mark], RECEIVER)

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        with _joined(RECEIVER) as torch:
            array = self.payload.filled(0)
            tensor = torch.from_numpy(array)

            def receive() -> Array:
                torch.distributed.recv(tensor, SENDER)
                return array

            yield receive


@contextmanager
def _joined(rank: int) -> Iterator[Any]:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    # Imported in each party, so that their parent does not spend seconds on it too.
    import torch.distributed

    torch.distributed.init_process_group("gloo", RENDEZVOUS, rank=rank, world_size=2)
    yield torch
    torch.distributed.destroy_process_group()
