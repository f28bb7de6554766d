"""A device, "logging:0", that logs all that is done on it and leaves the work to the stream.

logging.basicConfig(level=logging.INFO)
s = svc.stream(device="logging:0")
"""

import itertools
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from execsvc.plugins import CustomDevice, DevicePlugin, Work, known_type

log = logging.getLogger("execsvc_logging_device")


class Logged(NamedTuple):
    number: int
    handle: Any

    def __repr__(self) -> str:
        return f"#{self.number}"


class LoggingDevice(CustomDevice[Logged]):
    def __init__(self, name: str) -> None:
        self._name = name
        self._numbers = itertools.count()

    def copy_in(self, stream: Any, handle: Any) -> Logged:
        buffer = Logged(next(self._numbers), handle)
        log.info("%s: copy in %r", self._name, buffer)
        return buffer

    def copy_out(self, stream: Any, buffer: Logged) -> Any:
        log.info("%s: copy out %r", self._name, buffer)
        return buffer.handle

    def execute(self, stream: Any, work: Work, inputs: Sequence[Any]) -> list[Logged]:
        plain = [each.handle if isinstance(each, Logged) else each for each in inputs]
        outputs = [Logged(next(self._numbers), each) for each in work.run(stream, plain)]
        log.info("%s: %s %r -> %r", self._name, work.name, list(inputs), outputs)
        return outputs

    def type_of(self, buffer: Logged) -> Any:
        return known_type(buffer.handle)

    def summarise(self, buffer: Logged) -> str:
        return f"{buffer!r} is {buffer.handle!r}"

    def is_ready(self, buffer: Logged) -> bool:
        return bool(buffer.handle.ready())

    def release(self, buffer: Logged) -> None:
        log.info("%s: release %r", self._name, buffer)


LOGGING = DevicePlugin(interface_version=1, open=LoggingDevice)
