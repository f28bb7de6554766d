"""The daemon's devices, by back end."""

import functools
import importlib
import importlib.util
import logging
import os
import secrets
import threading
from typing import Any

from execsvc.devices import CPU, EXTRA_BACKENDS, DeviceInfo, backend_of, no_such_device
from execsvc.errors import Error, InvalidArgumentError, UnimplementedError, missing_extra
from execsvc_server.devices.backend import Backend
from execsvc_server.devices.places import Place
from execsvc_server.settings import Settings
from execsvc_server.settings.machine import usable_memory

logger = logging.getLogger("execsvc")

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


class _Slot:
    """A back end, whether or not it has started."""

    def __init__(self) -> None:
        self.incarnation = secrets.randbits(63)
        self.backend: Backend | None = None
        self.lock = threading.Lock()


class DeviceTable:
    """All but `facts`, `ready`, `running` and `warn_once` may import, and so need a thread."""

    def __init__(self, settings: Settings) -> None:
        self.placement = settings.placement
        self._cpu_devices = settings.cpu_devices
        self._host_bytes = usable_memory()
        self._slots = {name: _Slot() for name in ("numpy", *EXTRA_BACKENDS) if _is_installed(name)}
        self._places: dict[str, Place] = {}
        self._warned: set[tuple[str, str]] = set()
        self.host = self.find(CPU)

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        """What lets a client refuse a name, and judge a copy, without asking."""
        return {
            "devices": [name for backend in self._slots for name in self._cpu_names(backend)],
            "accelerated": [backend for backend in self._slots if _may_be_accelerated(backend)],
            "placement": self.placement,
        }

    def ready(self, name: str) -> Place | None:
        return self._places.get(name)

    def running(self) -> list[Backend]:
        return [backend for slot in self._slots.values() if (backend := slot.backend) is not None]

    def find(self, name: str) -> Place:
        if (place := self._places.get(name)) is None and backend_of(name) in self._slots:
            place = self._started(backend_of(name))[1].get(name)
        if place is None:
            raise no_such_device(name, dict.fromkeys([*self.facts["devices"], *list(self._places)]))
        return place

    def describe(self) -> list[DeviceInfo]:
        return [info for backend in self._slots for info in self._devices_of(backend)]

    def inspect(self, name: str) -> dict[str, Any]:
        slot, (backend, places) = self._slot(name), self._started(name)
        facts = {"name": name, "incarnation": slot.incarnation, "devices": [*places]}
        return facts | backend.inspect()

    def reset(self, name: str) -> int:
        slot = self._slot(name)
        if name == "numpy":
            raise InvalidArgumentError("the numpy back end has no client to reset")
        with slot.lock:
            backend, slot.backend = slot.backend, None
            slot.incarnation = secrets.randbits(63)
            if backend is not None:
                for device in backend.devices:
                    self._places.pop(device.name).was_reset = True
                backend.close()
            return slot.incarnation

    def warn_once(self, source: str, target: str, warning: str) -> None:
        if (source, target) not in self._warned:
            self._warned.add((source, target))
            logger.warning("%s", warning)

    def _slot(self, name: str) -> _Slot:
        if name in self._slots:
            return self._slots[name]
        if name in EXTRA_BACKENDS:
            raise missing_extra(name, f"on the daemon's machine, the {name} back end")
        raise InvalidArgumentError(
            f"there is no back end {name!r:.60}; the daemon has {', '.join(self._slots)}"
        )

    def _started(self, name: str) -> tuple[Backend, dict[str, Place]]:
        slot = self._slots[name]
        with slot.lock:
            if slot.backend is None:
                slot.backend = _start(name, self._cpu_devices, self._host_bytes)
                self._places |= {each.name: Place(each) for each in slot.backend.devices}
            return slot.backend, {
                each.name: self._places[each.name] for each in slot.backend.devices
            }

    def _cpu_names(self, backend: str) -> tuple[str, ...]:
        prefix = "" if backend == "numpy" else f"{backend}:"
        return tuple(f"{prefix}cpu:{index}" for index in range(self._cpu_devices))

    def _devices_of(self, backend: str) -> tuple[DeviceInfo, ...]:
        slot = self._slots[backend]
        if slot.backend is None and backend not in self.facts["accelerated"]:
            found = [(name, "cpu", self._host_bytes) for name in self._cpu_names(backend)]
        else:
            try:
                devices = self._started(backend)[0].devices
            except Error as failure:  # One broken install must not hide the other devices.
                logger.warning("%s", failure)
                return ()
            found = [(each.name, each.kind, each.memory_bytes) for each in devices]
        return tuple(DeviceInfo(*each, slot.incarnation, backend) for each in found)


def _start(name: str, cpu_devices: int, host_bytes: int) -> Backend:
    try:
        module = importlib.import_module(f"execsvc_server.devices.{name}_backend")
        backend: Backend = module.start(cpu_devices, host_bytes)
    except Error:
        raise
    except Exception as failure:
        raise UnimplementedError(f"the {name} back end did not start: {failure!r:.300}") from None
    return backend


def _is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _may_be_accelerated(backend: str) -> bool:
    """If not, its devices are known without the seconds that importing it takes."""
    if backend == "jax":
        return "JAX_PLATFORMS" in os.environ or any(map(_is_installed, ("jax_plugins", "libtpu")))
    return backend == "torch" and any(map(os.path.exists, _GPU_DRIVERS))
