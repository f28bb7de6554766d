"""Loading and saving a checkpoint, beside the safetensors library in process."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

import execsvc
from benchmarks.trials.disk import folder_on_disk
from benchmarks.trials.measuring import Effort, Figures, WrongResult
from benchmarks.trials.procfs import megabytes_held, peak_megabytes

ARRAYS = 100
ELEMENTS = 2_500_000  # of float32, so 10 MB
NAME = "model.safetensors"


def load(effort: Effort) -> Figures:
    path = _written(effort)
    with _daemon(path) as (svc, stream):
        before = megabytes_held(svc.pid)
        loaded, rate = _timed(path, lambda: _loaded(stream))
        rise = peak_megabytes(svc.pid) - before
        _check(lambda name: loaded[name].result())
        return {"MB/s": rate, "times its size": rise / _megabytes(path)}


def library_load(effort: Effort) -> Figures:
    path = _written(effort)
    loaded, rate = _timed(path, lambda: load_file(path))
    _check(loaded.__getitem__)
    return {"MB/s": rate}


def save(effort: Effort) -> Figures:
    path = _written(effort)
    with _daemon(path) as (svc, stream):
        loaded = _loaded(stream)
        path.unlink()
        before = megabytes_held(svc.pid)
        _, rate = _timed(path, lambda: stream.save(f"data/{NAME}", loaded).result())
        rise = peak_megabytes(svc.pid) - before
    _check(load_file(path).__getitem__)
    return {"MB/s": rate, "times its size": rise / _megabytes(path)}


def library_save(effort: Effort) -> Figures:
    path, arrays = folder_on_disk() / NAME, _arrays(effort)
    return {"MB/s": _timed(path, lambda: _save_and_sync(arrays, path))[1]}


def _arrays(effort: Effort) -> dict[str, Any]:
    elements = round(ELEMENTS * effort.share_of_scale)
    return {f"w{index}": np.full(elements, index, np.float32) for index in range(ARRAYS)}


def _written(effort: Effort) -> Path:
    path = folder_on_disk() / NAME
    _save_and_sync(_arrays(effort), path)
    return path


def _save_and_sync(arrays: dict[str, Any], path: Path) -> None:
    save_file(arrays, path)
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def _daemon(path: Path) -> Iterator[tuple[Any, Any]]:
    with execsvc.connect("local", root={"data": str(path.parent)}) as svc, svc.stream() as stream:
        stream.save("data/first.safetensors", {})  # Imports the code, which is not what is timed.
        stream.sync()
        yield svc, stream


def _loaded(stream: Any) -> Any:
    handle = stream.load(f"data/{NAME}")
    stream.sync()
    return handle


def _timed(path: Path, work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = work()
    return result, _megabytes(path) / (time.perf_counter() - start)


def _megabytes(path: Path) -> float:
    return path.stat().st_size / 1e6


def _check(array_named: Callable[[str], Any]) -> None:
    for index in (1, ARRAYS // 2, ARRAYS - 1):
        if not (array_named(f"w{index}") == index).all():
            raise WrongResult(f"array w{index} came back changed")
