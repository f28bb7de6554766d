"""What a handle stands for in the daemon."""

from typing import Any

import numpy as np

from execsvc.errors import Error
from execsvc.items.arraytype import ArrayType
from execsvc.ops.op import Operand
from execsvc_server.runtime.jobs import Event, Steps

NUMBERS = frozenset({bool, int, float})
"""Those that the wire carries as they are."""
_SCALARS = (*NUMBERS, complex)


class Value(Event):
    """An immutable item, or the error of its node. It happens when the node finishes.

    A worker thread may fill it earlier, for the next node of its run to read.
    """

    __slots__ = ("data", "error", "operand", "owner", "stream")

    def __init__(self, stream: object) -> None:
        self.happened = False
        self._listeners = None
        self.stream = stream
        self.data: Any = None
        self.operand: Operand | None = None
        """What an op's rule sees. None for anything but an array or a number."""
        self.owner: object = None
        """The slot or charge that the data lives on."""
        self.error: Error | None = None

    @classmethod
    def of(cls, data: Any, owner: object = None) -> "Value":
        value = cls(None)
        value.fill(data, owner)
        value.happened = True
        return value

    def fill(self, data: Any, owner: object) -> None:
        if isinstance(data, np.ndarray | np.generic):
            self.operand = ArrayType(data.dtype, data.shape)
        elif type(data) in _SCALARS:
            self.operand = type(data)
        self.data = data
        self.owner = owner

    def fail(self, error: Error) -> None:
        self.error = error
        self.data = self.owner = None
        self.set()

    def wait(self) -> Steps[Any]:
        yield self
        if self.error is not None:
            raise self.error.copy()
        return self.data
