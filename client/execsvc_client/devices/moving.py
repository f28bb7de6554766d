"""Copies to and from custom devices, as tapes are to see them."""

from typing import TYPE_CHECKING, Any

from execsvc_client.core.streams.modes import Mode, declare_custom_gradient, in_mode
from execsvc_client.core.streams.placement import CustomName
from execsvc_client.devices.host import host_of

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream


def copied(stream: "BaseStream[Any]", handle: Any, device: str, is_gradient: bool = False) -> Any:
    """One of the two devices is custom. No tape sees this."""
    if (source := host_of(handle)) is not None:
        handle = source.copy_out(stream, handle, is_gradient)
    if type(device) is CustomName:
        return device.host.bring(stream, handle)
    with in_mode(Mode()):
        return stream._move(handle, device)


def gradient_out(stream: "BaseStream[Any]", gradient: Any, device: str) -> Any:
    """Undo a copy onto the gradient's device. Each of the two is the other's derivative."""
    source = gradient.device
    moved = copied(stream, gradient, device, is_gradient=True)
    declare_custom_gradient([gradient], [moved], lambda given: [stream._move(given[0], source)])
    return moved
