"""All that a plugin needs. An entry point names an op's, an optimizer's or a device's plugin."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from execsvc.autodiff.derivative import NOT_DIFFERENTIABLE, Derivative, Elementwise
from execsvc.graph.checking import infer_types
from execsvc.graph.graph import Graph, Node
from execsvc.items.arraytype import ArrayType
from execsvc.ops.attributes import FLAG, INTEGER, REAL, Attribute
from execsvc.ops.op import Op, Prediction
from execsvc.plugins.devices import CustomDevice, Work, known_type

__all__ = [
    "FLAG",
    "INTEGER",
    "INTERFACE_VERSION",
    "NOT_DIFFERENTIABLE",
    "REAL",
    "ArrayType",
    "Attribute",
    "CustomDevice",
    "Derivative",
    "DevicePlugin",
    "Elementwise",
    "Graph",
    "Node",
    "Op",
    "OpPlugin",
    "OptimizerPlugin",
    "Prediction",
    "Work",
    "infer_types",
    "known_type",
]

INTERFACE_VERSION = 1
"""A plugin states, as a literal, the version that it was written for."""


@dataclass(frozen=True, kw_only=True)
class OpPlugin:
    """For the group `execsvc.ops`, under the name of its op."""

    interface_version: int
    op: Op
    kernel: Callable[..., Any]
    """A pure function, called as `kernel(xp, *inputs, **attributes)`."""
    derivative: Derivative | None = None
    """Without one, differentiating through the op is an `UnimplementedError`."""


@dataclass(frozen=True, kw_only=True)
class OptimizerPlugin:
    """For the group `execsvc.optimizers`."""

    interface_version: int
    optimize: Callable[[Graph], Graph]
    switches_off: Collection[str] = ()
    """Built-in passes that do not run after it, unless it fails or they are switched on by name."""


@dataclass(frozen=True, kw_only=True)
class DevicePlugin:
    """For the group `execsvc.devices`, under the first part of its devices' names."""

    interface_version: int
    open: Callable[[str], CustomDevice[Any]]
    """Called when a client first uses a name, such as "logging:0"."""
