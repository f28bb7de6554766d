"""Traced functions and variables."""

from execsvc_client.aio.binding import awaited
from execsvc_client.functions.function import BaseFunction
from execsvc_client.functions.variables import BaseVariable


class AsyncFunction(BaseFunction):
    """Python that is traced for each signature, and runs in the daemon as one node."""

    trace = awaited(BaseFunction._trace_ahead)
    delete = awaited(BaseFunction._delete)


class AsyncVariable(BaseVariable):
    """A named array in the daemon. A stream reads and updates it."""

    __slots__ = ()

    delete = awaited(BaseVariable._delete)
