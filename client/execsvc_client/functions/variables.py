"""Variables: a reference to one, and the nodes that read and update it."""

import weakref
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from execsvc.checks import check_name
from execsvc.errors import InvalidArgumentError
from execsvc.graph.nests import Named
from execsvc.items.arraytype import ArrayType
from execsvc.items.codec import encode
from execsvc.items.layout import pack_array_type, parse_layout
from execsvc.ops.variables import check_update
from execsvc_client.core.calls import request
from execsvc_client.core.limits import Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import Steps
from execsvc_client.core.source import LinkSource, ask, open_link
from execsvc_client.core.staging import request_with_body
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.inputs import remote_of, split_inputs, to_array
from execsvc_client.core.streams.lane import Node
from execsvc_client.core.streams.modes import MODE, Mode, in_mode
from execsvc_client.core.tokens import BaseToken

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream


class BaseVariable(Named):
    """A named array in the daemon, which any client may read and update. It pickles."""

    __slots__ = ("_source", "_type", "_worker", "name")

    def __init__(self, source: LinkSource, name: str, kind: ArrayType, worker: str | None) -> None:
        self.name = name
        self._worker = worker
        self._source = source
        self._type = kind

    @classmethod
    def open(cls, source: LinkSource, name: str, initial: Any, limits: Limits) -> Steps[Self]:
        name = check_name("variable", name)
        link = yield from open_link(source, limits)
        kind = yield from _open(link, name, initial, limits)
        return cls(source, name, kind, (link.facts or {}).get("worker"))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._type.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._type.dtype

    def __repr__(self) -> str:
        return f"<execsvc variable {self.name!r}: {self._type}>"

    def _is_no_array(self, *_args: Any, **_kwargs: Any) -> Any:
        raise InvalidArgumentError(self._why_no_array())

    __array__ = __neg__ = __add__ = __sub__ = __mul__ = __truediv__ = _is_no_array
    __matmul__ = __pow__ = __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _is_no_array

    def _has_no_update(self, _value: Any) -> Any:
        raise InvalidArgumentError(f"update {self!r} with stream.assign or stream.assign_add")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = _has_no_update

    def _in_signature(self) -> str:
        place = "" if self._worker is None else f" on {self._worker}"
        return f"{self.name}{place}: {self._type}"

    def _read(self, stream: "BaseStream[Any]", limits: Limits) -> Any:
        self._use_on(stream)
        return read(stream, self.name, self._type, limits)

    def _assign(self, stream: "BaseStream[Any]", value: Any, adds: bool, limits: Limits) -> None:
        self._use_on(stream)
        _assign(stream, self, value, adds, limits)

    def _delete(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        yield from ask(self._source, "variable.delete", Limits(timeout, cancel), self.name)

    def _use_on(self, stream: "BaseStream[Any]") -> None:
        if (mode := MODE.get()) is not None and mode.recording is not None:
            # It is each call's stream that must be on this worker, not the one that records.
            mode.recording.variable_streams.append(weakref.ref(stream))
            mode.recording.variables.add((self._worker, self.name))
        else:
            stream._check_worker(self._worker, "variable", self.name)


def _open(link: Link, name: str, initial: Any, limits: Limits) -> Steps[ArrayType]:
    if initial is None:
        layout = yield from request(link, "variable.open", limits, name, None, None)
    elif isinstance(initial, BaseHandle):
        remote = remote_of(initial, link)
        yield from remote.lane.wait_until_sent(remote.index, limits)
        layout = yield from request(link, "variable.open", limits, name, None, None, remote.id)
    else:
        body = encode(to_array(initial))
        layout = (yield from request_with_body(link, "variable.open", limits, name, body)).value
    kind = parse_layout(layout).tree
    if not isinstance(kind, ArrayType):
        raise link.garbled("answer to variable.open")
    return kind


def read(stream: "BaseStream[Any]", name: str, kind: ArrayType, limits: Limits) -> Any:
    mode = MODE.get()
    if mode is not None and mode.recording is not None:
        output = mode.recording.read(name, kind)
    else:
        output = stream._one(
            Node("node.read", (name, pack_array_type(kind)), (), limits), kind, None
        )
    if mode is not None:
        mode.tell(lambda observer: observer.on_read(name, output))
    return output


def _assign(
    stream: "BaseStream[Any]", variable: BaseVariable, value: Any, adds: bool, limits: Limits
) -> None:
    kind, mode = variable._type, MODE.get()
    with in_mode(Mode(mode and mode.recording)):  # No gradient flows through an update.
        if hasattr(value, "dense"):
            value = value.dense()
        elif type(value) in (bool, int, float, complex):
            value = _filled(stream, variable, value)
    if not isinstance(value, BaseHandle):
        value = to_array(value)
        check_update(variable.name, kind, ArrayType(value.dtype, value.shape))
    elif type(value._remote.known) is ArrayType:
        check_update(variable.name, kind, value._remote.known)
    update(stream, variable.name, value, adds, limits)


def update(stream: "BaseStream[Any]", name: str, value: Any, adds: bool, limits: Limits) -> None:
    if (mode := MODE.get()) is not None and mode.recording is not None:
        mode.recording.update(name, value, adds)
        return
    named, _, remotes, arrays = split_inputs([value], stream._link)
    node = Node("node.assign", (name, adds, named, 0), remotes, limits)
    stream._submit(node, (), encode(tuple(arrays)) if arrays else None)


def _filled(stream: "BaseStream[Any]", variable: BaseVariable, number: complex) -> Any:
    kind = variable._type
    check_update(variable.name, kind, kind._replace(dtype=np.result_type(kind.dtype, number)))
    return stream.run("full", kind.shape, number, dtype=kind.dtype)
