"""Handles of values on custom devices, for both faces."""

import functools
from types import SimpleNamespace
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc_client.core.streams import knowledge
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.placement import CustomName


class Placed:
    """Takes the place of a `Remote`. When this object goes, its buffer is released."""

    __slots__ = ("__weakref__", "_owner", "buffer", "device", "known")

    lane = SimpleNamespace(link=SimpleNamespace(failure=None))
    """Of no client, so that it leaves the path of ordinary inputs by their test of the client."""

    def __init__(
        self, device: CustomName, buffer: Any, known: Any, owner: "Placed | None" = None
    ) -> None:
        self.device = device
        self.buffer = buffer
        self.known = known
        self._owner = owner

    def alias(self) -> "Placed":
        return Placed(self.device, self.buffer, self.known, self._owner or self)


class CustomHandle(BaseHandle):
    __slots__ = ()

    _remote: Any

    def result(self, **options: Any) -> Any:
        """Copy the value out of its device, and fetch it."""
        return self._copied_out().result(**options)

    def ready(self) -> bool:
        return bool(self._remote.device.host.device.is_ready(self._remote.buffer))

    @property
    def incarnation(self) -> int | None:
        facts = self._stream._link.facts
        return None if facts is None else int(facts["incarnation"])

    def __repr__(self) -> str:
        host = self._remote.device.host
        with host.calling():
            return self._describe(host.device.summarise(self._remote.buffer))

    def _copied_out(self) -> Any:
        return self._remote.device.host.copy_out(self._stream, self)

    def _learn(self) -> None:
        try:
            outside = self._copied_out()
        except InvalidArgumentError as error:
            known = knowledge.describe(self._remote.known)
            raise InvalidArgumentError(f"no one shape is known for {known}: {error}") from None
        outside._learn()
        self._remote.known = outside._remote.known


async def _wait(self: CustomHandle, **limits: Any) -> None:
    """Wait for the value without fetching it. Its shape and dtype are then known."""
    outside = self._copied_out()
    await outside.wait(**limits)
    self._remote.known = outside._remote.known


@functools.cache
def handle_class(face: Any) -> Any:
    extra = {"wait": _wait} if hasattr(face, "wait") else {}
    return type(face.__name__, (CustomHandle, face), {"__slots__": (), **extra})
