"""Cells."""

from execsvc_client.blocking.binding import blocking
from execsvc_client.core.cells import BaseCell


class Cell(BaseCell):
    """The latest item under a name. It pickles, and survives a fork and a restart of the daemon."""

    set = blocking(BaseCell._set)
    get = blocking(BaseCell._get)
    delete = blocking(BaseCell._delete)
