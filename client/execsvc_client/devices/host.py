"""Drives one custom device for one client."""

import contextlib
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from execsvc.errors import Error, InvalidArgumentError
from execsvc.plugins import CustomDevice, Work
from execsvc_client.core.link import Link
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.inputs import check_usable, to_array
from execsvc_client.core.streams.modes import Mode, in_mode
from execsvc_client.core.streams.placement import CustomName, beneath_custom_devices
from execsvc_client.devices.handles import Placed, handle_class

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream

NUMBERS = (bool, int, float, complex)


class Host:
    def __init__(
        self, link: Link, name: str, device: CustomDevice[Any], is_judged: bool = True
    ) -> None:
        self.is_judged = is_judged
        """Whether the placement policy applies to inputs that must be copied in."""
        self.link = link
        self.device = device
        self._name = name
        self._dropped: deque[Any] = deque()
        # Otherwise a buffer goes with its last handle, and need not wait for the next call.
        self._releases = type(device).release is not CustomDevice.release
        link.uses_devices = True
        if link.custom_devices is None:
            link.custom_devices = {}

    @property
    def name(self) -> CustomName:
        """Made anew, since it holds the host, and a cycle would keep the device's streams open."""
        return CustomName(self._name, self)

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        """Tapes see the op on the device, and not the ops by which the device carries it out."""
        with in_mode(Mode()), beneath_custom_devices():
            try:
                while self._dropped:
                    self._release_one()
                yield
            except Exception as error:
                if not isinstance(error, Error):
                    error.add_note(f"This was raised on the custom device {self._name}.")
                raise

    def release_dropped(self) -> None:
        with self.calling():
            pass

    def wrap(self, stream: "BaseStream[Any]", buffer: Any) -> Any:
        """Return the first handle of a buffer."""
        placed = Placed(self.name, buffer, self.device.type_of(buffer))
        if self._releases:
            # A finalizer can strike anywhere, even inside the device's own code.
            weakref.finalize(placed, self._dropped.append, buffer)
        face: Any = stream._handle
        return handle_class(face)(stream, placed)

    def holds(self, given: Any) -> bool:
        return host_of(given) is self

    def bring(self, stream: "BaseStream[Any]", given: Any) -> Any:
        """Return a handle here, of an array or of a handle on any device."""
        if self.holds(given):
            return given
        with self.calling():
            if (other := host_of(given)) is not None:
                given = other.copy_out(stream, given)
            elif isinstance(given, BaseHandle):
                check_usable(given, self.link)
            else:
                given = stream.tensor(to_array(given))
            return self.wrap(stream, self.device.copy_in(stream, given._snapshot()))

    def copy_out(self, stream: "BaseStream[Any]", handle: Any, is_gradient: bool = False) -> Any:
        self.check_client(stream._link)
        leave = self.device.gradient_out if is_gradient else self.device.copy_out
        with self.calling():
            copied = leave(stream, handle._remote.buffer)
        if not isinstance(copied, BaseHandle) or host_of(copied) is not None:
            raise InvalidArgumentError(
                f"the device {self._name} must copy out an ordinary handle, not {copied!r:.80}"
            )
        # A value of its own, since the device may give out the very handle that was copied in.
        return stream._handle(stream, copied._remote.alias())

    def execute(self, stream: "BaseStream[Any]", work: Work, inputs: Sequence[Any]) -> list[Any]:
        self.check_client(stream._link)
        here = [each if type(each) in NUMBERS else self.bring(stream, each) for each in inputs]
        buffers = [each if type(each) in NUMBERS else each._remote.buffer for each in here]
        with self.calling():
            return [self.wrap(stream, each) for each in self.device.execute(stream, work, buffers)]

    def check_client(self, link: Link) -> None:
        if link is not self.link:
            self.link.check()
            raise InvalidArgumentError(f"this {self._name} and its handles are another client's")

    def _release_one(self) -> None:
        try:
            buffer = self._dropped.popleft()
        except IndexError:
            return  # Another thread took it.
        self.device.release(buffer)


def host_of(given: Any) -> Host | None:
    if isinstance(given, BaseHandle) and type(name := given._remote.device) is CustomName:
        return name.host
    return None
