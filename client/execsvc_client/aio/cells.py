"""Cells."""

from typing import Any

from execsvc_client.aio.binding import awaited
from execsvc_client.blocking.cells import Cell
from execsvc_client.core.cells import BaseCell


class AsyncCell(BaseCell):
    """The latest item under a name. It unpickles as a blocking one."""

    set = awaited(BaseCell._set)
    get = awaited(BaseCell._get)
    delete = awaited(BaseCell._delete)

    def __reduce__(self) -> tuple[Any, ...]:
        return (Cell, (self._cell,))
