"""Decides the device of each node, which the client can then tell without asking."""

import contextlib
import inspect
import os
import warnings
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

from execsvc.devices import (
    CPU,
    EXTRA_BACKENDS,
    PlacementWarning,
    backend_of,
    check_placement,
    judge_copy,
    no_such_device,
)
from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.items.spec import Spec
from execsvc_client.core.link import Link
from execsvc_client.core.streams.lane import Node, Remote

if TYPE_CHECKING:
    from execsvc_client.devices.host import Host

BUILT_IN_BACKENDS = ("cpu", *EXTRA_BACKENDS)

_BENEATH = ""
"""In place of a forced device: any ordinary one."""
_FORCED: ContextVar[str | None] = ContextVar("execsvc device", default=None)
_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__))


class CustomName(str):
    """The name of a custom device, which leads to the device and keeps it open."""

    host: "Host"

    def __new__(cls, name: str, host: "Host") -> Self:
        self = super().__new__(cls, name)
        self.host = host
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def check_device(device: object, link: Link) -> str:
    """Refuse what the daemon surely lacks. Only it knows its accelerators."""
    if not isinstance(device, str):
        raise InvalidArgumentError(f'a device is named as in "cpu:0", not by {device!r:.60}')
    if type(device) is CustomName:
        device.host.check_client(link)
        return device
    if device.partition(":")[0] not in BUILT_IN_BACKENDS:
        from execsvc_client.devices.installed import find

        if (custom := find(device, link)) is not None:
            return custom
    if (facts := link.facts) is not None:
        names = facts.get("devices", (CPU,))
        if device not in names and backend_of(device) not in facts.get("accelerated", ()):
            raise no_such_device(device, names)
    return device


def forced(device: str, link: Link) -> contextlib.AbstractContextManager[None]:
    """Run this thread's or task's ops on `device`, and copy their inputs whatever the policy."""
    if (device := check_device(device, link)) != CPU:
        link.uses_devices = True
    return _forcing(device)


def beneath_custom_devices() -> contextlib.AbstractContextManager[None]:
    """For a custom device's own ops, which must not come back to it."""
    return _forcing(_BENEATH)


def forced_device() -> str | None:
    """It is empty beneath a custom device."""
    return _FORCED.get()


@contextlib.contextmanager
def _forcing(device: str) -> Iterator[None]:
    token = _FORCED.set(device)
    try:
        yield
    finally:
        _FORCED.reset(token)


class Placer:
    """One stream's device, which may be None, and its policy."""

    __slots__ = ("_link", "_ordinary", "_placement", "_warned", "device")

    def __init__(self, link: Link, device: str | None, placement: str | None) -> None:
        self.device = None if device is None else check_device(device, link)
        self._ordinary = None if type(self.device) is CustomName else self.device
        self._link = link
        self._placement = check_placement(placement)
        self._warned: set[tuple[str, str]] = set()
        if device not in (None, CPU):
            link.uses_devices = True

    @property
    def home(self) -> str:
        """Where what enters the stream is put."""
        chosen = _FORCED.get()
        return chosen or (self.device if chosen is None else self._ordinary) or CPU

    def place(self, node: Node, what: str) -> None:
        """Turn an op's or a call's node into one for its device, unless all is on the host."""
        sources = [each.device for each in node.inputs if each.device != CPU]
        chosen = _FORCED.get()
        device = chosen or self._ordinary or (sources[0] if sources else CPU)
        if device == CPU and not sources:
            return
        placement = self._placement if chosen is None else "silent"
        self._judge(node.inputs, device, placement, what)
        node.name, node.fields = f"{node.name}_on", (device, placement, *node.fields)
        node.device = device

    def judge(self, inputs: Sequence[Remote], device: str, what: str) -> None:
        self._judge(inputs, device, self._placement, what)

    def _judge(
        self, inputs: Sequence[Remote], device: str, placement: str | None, what: str
    ) -> None:
        """The daemon judges too, and knows every dtype. This tells the line that is at fault."""
        placement = placement or (self._link.facts or {}).get("placement", "silent")
        for each in inputs:
            if each.device != device and isinstance(each.known, ArrayType | Spec):
                warning = judge_copy(placement, what, each.device, device, each.known.dtype)
                if warning is not None and (each.device, device) not in self._warned:
                    self._warned.add((each.device, device))
                    warnings.warn(warning, PlacementWarning, stacklevel=_depth_of_the_caller())


def _depth_of_the_caller() -> int:
    depth, frame = 1, inspect.currentframe()
    frame = frame and frame.f_back
    while frame is not None and frame.f_code.co_filename.startswith(_OWN_FOLDER):
        depth, frame = depth + 1, frame.f_back
    return depth
