"""What is known about an array without its values."""

import math
from typing import Any, NamedTuple

import numpy as np


class ArrayType(NamedTuple):
    """A dtype and a full shape. A tuple, so that caches hash it at C speed."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"
