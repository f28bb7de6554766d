"""Move tensors between processes and run work on them."""

import importlib.util
from typing import TYPE_CHECKING

from execsvc.devices import DeviceInfo, PlacementWarning
from execsvc.errors import (
    AbortedError,
    AlreadyExistsError,
    CancelledError,
    DataLossError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    QueueClosedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
)
from execsvc.version import VERSION

if TYPE_CHECKING:
    from execsvc.cluster.view import ClusterView, Worker
    from execsvc.items.spec import Spec
    from execsvc_client.aio.cells import AsyncCell
    from execsvc_client.aio.client import AsyncClient, aconnect
    from execsvc_client.aio.functions import AsyncFunction, AsyncVariable
    from execsvc_client.aio.leases import AsyncLease, AsyncLeaseBatch
    from execsvc_client.aio.models import AsyncGeneration, AsyncModel, AsyncPending
    from execsvc_client.aio.parallel import AsyncParallelDevice
    from execsvc_client.aio.pipes import AsyncPipe
    from execsvc_client.aio.queues import AsyncQueue
    from execsvc_client.aio.sessions import AsyncReader, AsyncWriter
    from execsvc_client.aio.streams import AsyncHandle, AsyncStream
    from execsvc_client.aio.tokens import AsyncToken
    from execsvc_client.autodiff.custom import custom_gradient
    from execsvc_client.autodiff.slices import IndexedSlices
    from execsvc_client.autodiff.tape import Tape
    from execsvc_client.blocking.cells import Cell
    from execsvc_client.blocking.client import Client, connect
    from execsvc_client.blocking.functions import Function, Variable
    from execsvc_client.blocking.leases import Lease, LeaseBatch
    from execsvc_client.blocking.models import Generation, Model, Pending
    from execsvc_client.blocking.parallel import ParallelDevice
    from execsvc_client.blocking.pipes import Pipe
    from execsvc_client.blocking.queues import Queue
    from execsvc_client.blocking.sessions import Reader, Writer
    from execsvc_client.blocking.streams import Handle, Stream
    from execsvc_client.blocking.tokens import Token
    from execsvc_client.core.queues.shown import Peeked
    from execsvc_client.dropin.dataset import QueueDataset as QueueDataset
    from execsvc_client.dropin.process_queue import ProcessQueue
    from execsvc_client.files.blocking_file import File
    from execsvc_client.files.core import FileInfo
    from execsvc_client.functions.tracers import TracingError
    from execsvc_client.on_ray.cluster import beside, cluster_on_ray

__version__ = VERSION

# QueueDataset is left out, or `from execsvc import *` would need torch.
__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "AsyncCell",
    "AsyncClient",
    "AsyncFunction",
    "AsyncGeneration",
    "AsyncHandle",
    "AsyncLease",
    "AsyncLeaseBatch",
    "AsyncModel",
    "AsyncParallelDevice",
    "AsyncPending",
    "AsyncPipe",
    "AsyncQueue",
    "AsyncReader",
    "AsyncStream",
    "AsyncToken",
    "AsyncVariable",
    "AsyncWriter",
    "CancelledError",
    "Cell",
    "Client",
    "ClusterView",
    "DataLossError",
    "DeadlineExceededError",
    "DeviceInfo",
    "Error",
    "FailedPreconditionError",
    "File",
    "FileInfo",
    "Function",
    "Generation",
    "Handle",
    "IndexedSlices",
    "InternalError",
    "InvalidArgumentError",
    "Lease",
    "LeaseBatch",
    "Model",
    "NotFoundError",
    "ParallelDevice",
    "Peeked",
    "Pending",
    "PermissionDeniedError",
    "Pipe",
    "PlacementWarning",
    "ProcessQueue",
    "Queue",
    "QueueClosedError",
    "Reader",
    "ResourceExhaustedError",
    "Spec",
    "Stream",
    "Tape",
    "Token",
    "TracingError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "Variable",
    "Worker",
    "Writer",
    "aconnect",
    "beside",
    "cluster_on_ray",
    "connect",
    "custom_gradient",
]

# Loaded on first use: the client imports this package, and the daemon has no use for the client.
_LAZY = {
    "execsvc.cluster.view": ["ClusterView", "Worker"],
    "execsvc.items.spec": ["Spec"],
    "execsvc_client.aio.cells": ["AsyncCell"],
    "execsvc_client.aio.client": ["AsyncClient", "aconnect"],
    "execsvc_client.aio.functions": ["AsyncFunction", "AsyncVariable"],
    "execsvc_client.aio.leases": ["AsyncLease", "AsyncLeaseBatch"],
    "execsvc_client.aio.models": ["AsyncGeneration", "AsyncModel", "AsyncPending"],
    "execsvc_client.aio.parallel": ["AsyncParallelDevice"],
    "execsvc_client.aio.pipes": ["AsyncPipe"],
    "execsvc_client.aio.queues": ["AsyncQueue"],
    "execsvc_client.aio.sessions": ["AsyncReader", "AsyncWriter"],
    "execsvc_client.aio.streams": ["AsyncHandle", "AsyncStream"],
    "execsvc_client.aio.tokens": ["AsyncToken"],
    "execsvc_client.autodiff.custom": ["custom_gradient"],
    "execsvc_client.autodiff.slices": ["IndexedSlices"],
    "execsvc_client.autodiff.tape": ["Tape"],
    "execsvc_client.blocking.cells": ["Cell"],
    "execsvc_client.blocking.client": ["Client", "connect"],
    "execsvc_client.blocking.functions": ["Function", "Variable"],
    "execsvc_client.blocking.leases": ["Lease", "LeaseBatch"],
    "execsvc_client.blocking.models": ["Generation", "Model", "Pending"],
    "execsvc_client.blocking.parallel": ["ParallelDevice"],
    "execsvc_client.blocking.pipes": ["Pipe"],
    "execsvc_client.blocking.queues": ["Queue"],
    "execsvc_client.blocking.sessions": ["Reader", "Writer"],
    "execsvc_client.blocking.streams": ["Handle", "Stream"],
    "execsvc_client.blocking.tokens": ["Token"],
    "execsvc_client.core.queues.shown": ["Peeked"],
    "execsvc_client.dropin.dataset": ["QueueDataset"],
    "execsvc_client.dropin.process_queue": ["ProcessQueue"],
    "execsvc_client.files.blocking_file": ["File"],
    "execsvc_client.files.core": ["FileInfo"],
    "execsvc_client.functions.tracers": ["TracingError"],
    "execsvc_client.on_ray.cluster": ["beside", "cluster_on_ray"],
}

if not TYPE_CHECKING:  # Hidden, so that a type checker still reports a misspelt name.

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                value = globals()[name] = getattr(importlib.import_module(module), name)
                return value
        raise AttributeError(f"module 'execsvc' has no attribute {name!r}")


def __dir__() -> list[str]:
    # help() and inspect fetch every name that is listed.
    with_torch = ["QueueDataset"] if importlib.util.find_spec("torch") else []
    return [*__all__, *with_torch, "__version__"]
