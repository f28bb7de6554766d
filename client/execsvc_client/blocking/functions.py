"""Traced functions and variables."""

from execsvc_client.blocking.binding import blocking
from execsvc_client.functions.function import BaseFunction
from execsvc_client.functions.variables import BaseVariable


class Function(BaseFunction):
    """Python that is traced for each signature, and runs in the daemon as one node."""

    trace = blocking(BaseFunction._trace_ahead)
    delete = blocking(BaseFunction._delete)


class Variable(BaseVariable):
    """A named array in the daemon. A stream reads and updates it."""

    __slots__ = ()

    delete = blocking(BaseVariable._delete)
