"""Run the parties of a trial in processes of their own."""

import multiprocessing
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

# Spawned, so that no party inherits another's sockets, threads or warm pages.
SPAWN = multiprocessing.get_context("spawn")


def run_together(*parties: Callable[[], Any]) -> list[Any]:
    """Return each party's result. If one dies, end the others, which would wait for it."""
    pipes = [SPAWN.Pipe(duplex=False) for _ in parties]
    processes = [
        SPAWN.Process(target=_send_result, args=(party, sending_end))
        for party, (_, sending_end) in zip(parties, pipes, strict=True)
    ]
    for process in processes:
        process.start()
    running = {process.sentinel: process for process in processes}
    try:
        while running:
            ended = running.pop(wait(list(running))[0])
            ended.join()
            if ended.exitcode != 0:
                raise ChildProcessError(f"a process of the trial ended with code {ended.exitcode}")
    finally:
        for process in running.values():
            process.kill()
            process.join()
    # Results are a few numbers, so they fit in the pipes until now.
    return [receiving_end.recv() for receiving_end, _ in pipes]


def _send_result(party: Callable[[], Any], pipe: Connection) -> None:
    pipe.send(party())
