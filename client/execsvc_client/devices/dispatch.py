"""Decides whether a call belongs on a custom device, and sends it there."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.ops.op import Op
from execsvc_client.autodiff.slices import dense
from execsvc_client.core.limits import Limits
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.modes import MODE
from execsvc_client.core.streams.placement import CustomName, forced_device
from execsvc_client.devices.host import Host, host_of
from execsvc_client.devices.work import FunctionWork, OpWork

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream
    from execsvc_client.functions.function import BaseFunction


def apply(
    stream: "BaseStream[Any]", op: Op, inputs: Sequence[Any], attrs: bytes, limits: Limits
) -> Any:
    """Return NotImplemented for an op that runs on an ordinary device."""
    if (host := _choose(stream, op.name, inputs)) is None:
        return NotImplemented
    outputs = host.execute(stream, OpWork(op, attrs, limits), inputs)
    return tuple(outputs) if op.several else outputs[0]


def call(
    stream: "BaseStream[Any]", function: "BaseFunction", args: Any, kwargs: Any, limits: Limits
) -> Any:
    """Return NotImplemented for a call that runs on an ordinary device, or op by op."""
    if (mode := MODE.get()) is not None and mode.recording is not None:
        return NotImplemented
    work = FunctionWork(function, args, kwargs, limits)
    stored = [each.values if hasattr(each, "dense") else each for each in work.inputs]
    if (host := _choose(stream, work.name, stored)) is None:
        return NotImplemented
    if mode is None:
        return work.nest_of(host.execute(stream, work, list(map(dense, work.inputs))))
    if function._python is None or not any(map(_lacks_a_shape, work.inputs)):
        return NotImplemented
    # A tape must see each op, and no one trace fits these arguments.
    inputs = map(dense, work.inputs)
    own = [x._snapshot() if isinstance(x, BaseHandle) else stream.tensor(x) for x in inputs]
    args, kwargs = work.arguments(own)
    return function._python(*args, **kwargs)


def _lacks_a_shape(given: Any) -> bool:
    return host_of(given) is not None and type(given._remote.known) is not ArrayType


def _choose(stream: "BaseStream[Any]", name: str, inputs: Sequence[Any]) -> Host | None:
    if (chosen := forced_device()) is not None:
        return chosen.host if type(chosen) is CustomName else None
    hosts = dict.fromkeys(filter(None, map(host_of, inputs)))
    pinned = [host for host in hosts if host.device.pins(name)]
    if len(pinned) > 1:
        raise InvalidArgumentError(
            f"{name} has inputs on {pinned[0].name} and on {pinned[1].name}, and each of those "
            "devices would run it; move one with to_device"
        )
    device = pinned[0].name if pinned else stream.device
    if type(device) is not CustomName:
        return None
    remotes = [each._remote for each in inputs if isinstance(each, BaseHandle)]
    if device.host.is_judged:
        stream._placer.judge(remotes, device, name)
    return device.host
