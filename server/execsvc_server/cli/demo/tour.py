"""The demo's three acts: a video pipeline, many small ops, and a cancelled call."""

import argparse
import sys
import threading
import time

import numpy as np

import execsvc
from execsvc_server.cli.demo import frames
from execsvc_server.cli.demo.crew import Crew
from execsvc_server.cli.demo.progress import ProgressBar

_STAGES_MODULE = "execsvc_server.cli.demo.stages"
_QUEUE_CAPACITY = 4
_SMALL_OPS = 10_000
_BLOCKED_SECONDS = 0.2
_TIMEOUT = 30.0


def run(arguments: argparse.Namespace) -> None:
    with execsvc.connect("local") as svc:
        _say(f"Started a private daemon (pid {svc.pid}).")
        _stream_video(svc, arguments.frames)
        _chain_small_ops(svc)
        _cancel_blocked_call(svc)
    _say("\nAll results were correct.")


def _stream_video(svc: execsvc.Client, count: int) -> None:
    _say(f"\nStreaming 1080p frames of {frames.FRAME_BYTES / 1e6:.1f} MB between processes:")
    _say(f"  producer -> queue of {_QUEUE_CAPACITY} -> ops on a stream -> queue -> consumer")
    svc.queue("camera", capacity=_QUEUE_CAPACITY)
    svc.queue("results", capacity=_QUEUE_CAPACITY)
    with Crew() as crew, ProgressBar(count, "frames", sys.stdout) as bar:
        for name in ("producer", "transformer", "consumer"):
            # -P, or a numpy.py in the user's folder would be imported.
            crew.start(
                name, [sys.executable, "-P", "-m", _STAGES_MODULE, name, svc.target, str(count)]
            )
        crew.wait_until_ready()
        started = time.perf_counter()
        crew.work(bar.show)
        rate = count / (time.perf_counter() - started)
    _say(f"  {rate:,.0f} frames/s, {rate * frames.FRAME_BYTES / 1e6:,.0f} MB/s, every byte checked")


def _chain_small_ops(svc: execsvc.Client) -> None:
    _say(f"\nRunning {_SMALL_OPS:,} small ops, each on the result of the last:")
    with svc.stream() as s:
        total = s.tensor(np.zeros(256, np.float32))
        ones = s.tensor(np.ones(256, np.float32))
        started = time.perf_counter()
        for _ in range(_SMALL_OPS):
            total = total + ones
        result = total.result(timeout=_TIMEOUT)
        rate = _SMALL_OPS / (time.perf_counter() - started)
    if not np.all(result == _SMALL_OPS):
        raise execsvc.InternalError(f"{_SMALL_OPS} additions of 1 gave {result[0]}")
    _say(f"  {rate:,.0f} ops/s")


def _cancel_blocked_call(svc: execsvc.Client) -> None:
    _say("\nBlocking on an empty queue, until another thread cancels the call's token:")
    empty = svc.queue("empty")
    token = svc.cancel_token()
    cancelled_at: list[float] = []

    def cancel() -> None:
        cancelled_at.append(time.perf_counter())
        token.cancel()

    timer = threading.Timer(_BLOCKED_SECONDS, cancel)
    timer.start()
    try:
        empty.dequeue(cancel=token, timeout=_TIMEOUT)
    except execsvc.CancelledError:
        _say(f"  cancelled in {(time.perf_counter() - cancelled_at[0]) * 1000:.1f} ms")
    else:
        raise execsvc.InternalError("an empty queue gave an item")
    finally:
        timer.cancel()
        timer.join()


def _say(line: str) -> None:
    print(line, flush=True)
