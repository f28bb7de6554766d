"""Devices' names, and the policies for an input that lies on another device than its op."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple, get_args

from execsvc.errors import Error, InvalidArgumentError, missing_extra

CPU = "cpu:0"
"""Where everything is until it is put elsewhere."""

EXTRA_BACKENDS = ("torch", "jax")
"""Each is the name of an extra too, and the first part of its devices' names."""

Placement = Literal["silent", "warn", "explicit", "silent_for_int32"]
PLACEMENTS: tuple[str, ...] = get_args(Placement)


class DeviceInfo(NamedTuple):
    name: str
    kind: str
    """Such as "cpu" or "cuda"."""
    memory_bytes: int
    incarnation: int
    """New when the daemon starts, and when the device's back end is reset."""
    backend: str


class PlacementWarning(UserWarning):
    """An input was copied between devices, under `placement="warn"`."""


def backend_of(device: str) -> str:
    first = device.partition(":")[0]
    return "numpy" if first == "cpu" else first


def no_such_device(device: object, names: Collection[str]) -> Error:
    if isinstance(device, str) and "/" in device[1:]:
        worker, _, local = device.partition("/")
        return InvalidArgumentError(
            f"there is no device {device!r:.60}: WORKER/DEVICE names only a parallel device's "
            f"component; use {local!r:.60} with svc.worker({worker!r:.70}).stream()"
        )
    backend = backend_of(device) if isinstance(device, str) else None
    if backend in EXTRA_BACKENDS and backend not in map(backend_of, names):
        return missing_extra(backend, f"on the daemon's machine, the device {device!r:.60}")
    more = "; serve --cpu-devices makes more" if "cpu:" in str(device) else ""
    return InvalidArgumentError(
        f"there is no device {device!r:.60}; the daemon has {', '.join(names):.600}{more}"
    )


def check_placement(placement: object) -> str | None:
    if placement is None or (isinstance(placement, str) and placement in PLACEMENTS):
        return placement
    raise InvalidArgumentError(
        f"placement must be one of {', '.join(PLACEMENTS)}, not {placement!r:.60}"
    )


def judge_copy(placement: str, what: str, source: str, target: str, dtype: Any) -> str | None:
    """Refuse to copy an input of `what`, or return the warning that the copy deserves, if any."""
    if placement == "silent" or (placement == "silent_for_int32" and dtype == "int32"):
        return None
    facts = f"{what} runs on {target}, and an input of it is on {source}"
    if placement == "warn":
        return f"{facts}, so it is copied; move it once with to_device({target!r})"
    only = (
        f" copies only int32, not {dtype}" if placement == "silent_for_int32" else " never copies"
    )
    raise InvalidArgumentError(
        f"{facts}; placement={placement!r}{only}, so move it with to_device({target!r})"
    )
