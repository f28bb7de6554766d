"""Cuts long work into steps, between which other threads get the GIL."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from execsvc.ops.shapes import Shape

_T = TypeVar("_T")


_TURN_SECONDS = 0.01
_PAUSE_SECONDS = 0.0001


def paced(steps: Iterable[_T]) -> Iterator[_T]:
    """Sleep now and then between steps, for long enough that a waiting thread takes the GIL.

    The interpreter's own switching is not enough. NumPy drops the GIL for an instant in most
    slices: too briefly for a waiter to wake, yet it restarts the wait that would force a switch.
    """
    turn_began = time.monotonic()
    for step in steps:
        if time.monotonic() - turn_began > _TURN_SECONDS:
            time.sleep(_PAUSE_SECONDS)
            turn_began = time.monotonic()
        yield step


def blocks(shape: Shape, size: int) -> Iterator[tuple[slice, ...]]:
    """Cover a non-empty shape with keys that keep every axis and select at most `size` elements."""
    axis = next(each for each in range(len(shape)) if math.prod(shape[each + 1 :]) <= size)
    step = size // math.prod(shape[axis + 1 :])
    for outer in itertools.product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], step):
            yield (*(slice(index, index + 1) for index in outer), slice(start, start + step))
