"""What stands for an array while a function is traced."""

from typing import TYPE_CHECKING, Any, NoReturn

from execsvc.devices import CPU
from execsvc.errors import InvalidArgumentError
from execsvc_client.core.streams import knowledge
from execsvc_client.core.streams.handles import BaseHandle

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream
    from execsvc_client.functions.recording import Recording


class TracingError(InvalidArgumentError, TypeError):
    """The function did something that cannot be part of a graph."""


def escaped() -> TracingError:
    return TracingError(
        "a traced value was used outside the function that made it; return it from that function"
    )


class Symbol:
    """Takes the place of a `Remote`."""

    __slots__ = ("__weakref__", "id", "known", "recording")

    device = CPU
    """One trace serves every device, and the whole function runs on that of its call."""

    def __init__(self, recording: "Recording", id: int, known: Any) -> None:
        self.recording = recording
        self.id = id
        self.known = known

    @property
    def lane(self) -> NoReturn:
        raise escaped()


class Tracer(BaseHandle):
    __slots__ = ()

    _is_traced = True

    def __init__(self, stream: "BaseStream[Any]", symbol: Any) -> None:
        super().__init__(stream, symbol)

    def __repr__(self) -> str:
        return f"<execsvc traced value: {knowledge.describe(self._remote.known)}>"

    def __bool__(self) -> NoReturn:
        raise TracingError(
            f"cannot branch on {self!r}: a function is traced once, before there are values. Use "
            "xp.where, or pass a Python value, for each of which the function is traced anew"
        )

    def _has_no_value(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise TracingError(
            f"{self!r} has no value while its function is traced; return it, and fetch the result"
        )

    __array__ = __int__ = __float__ = __complex__ = __index__ = __dlpack__ = _has_no_value
    result = item = tolist = ready = _has_no_value

    def __format__(self, spec: str) -> str:
        return self._has_no_value() if spec else str(self)

    def _learn(self) -> NoReturn:
        raise TracingError(
            f"the shape of {self!r} depends on the data, so it is not known while its function "
            "is traced; use xp.where in place of a mask"
        )
