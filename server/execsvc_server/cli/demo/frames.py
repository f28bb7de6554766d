"""The demo's made-up video, which the producer draws and the consumer can predict."""

import math

import numpy as np
from numpy.typing import NDArray

SHAPE = (1080, 1920, 3)
FRAME_BYTES = math.prod(SHAPE)
THUMBNAIL_STEP = 8


def first_frame() -> NDArray[np.uint8]:
    # A prime period, so that a shifted or repeated row differs from the right one.
    return np.resize(np.arange(251, dtype=np.uint8), SHAPE)


def draw(first: NDArray[np.uint8], number: int, out: NDArray[np.uint8]) -> None:
    np.add(first, np.uint8(number % 256), out=out)
