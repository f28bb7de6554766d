"""What both faces' handles share: operators, and what is known without waiting."""

import weakref
from collections.abc import Callable, Iterator, KeysView
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.items.codec import decode
from execsvc.items.layout import parse_layout
from execsvc.items.spec import Spec
from execsvc.ops.table import find_op
from execsvc_client.core.calls import Call, request
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.streams import knowledge
from execsvc_client.core.streams.lane import Remote
from execsvc_client.core.streams.modes import current_mode

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream

_DLPACK_CPU = (1, 0)

PYTHON_NUMBERS = (bool, int, float)
_ARRAYS = (ArrayType, Spec)


def _unary(name: str) -> Callable[[Any], Any]:
    op = find_op(name)
    return lambda self: self._stream._apply(op, (self,), b"", UNLIMITED)


def _binary(name: str) -> Callable[[Any, Any], Any]:
    op = find_op(name)
    return lambda self, other: self._stream._apply(op, (self, other), b"", UNLIMITED)


def _reflected(name: str) -> Callable[[Any, Any], Any]:
    op = find_op(name)
    return lambda self, other: self._stream._apply(op, (other, self), b"", UNLIMITED)


def _in_place(name: str) -> Callable[[Any, Any], Any]:
    forward = _binary(name)
    return lambda self, other: self._rebind(forward(self, other))


def _operators(name: str) -> tuple[Callable[[Any, Any], Any], ...]:
    return _binary(name), _reflected(name), _in_place(name)


def _only_in_namespace(name: str) -> Any:
    """A property, since a `__getattr__` would slow down every other attribute."""

    def refuse(_handle: Any) -> NoReturn:
        raise AttributeError(f"a handle has no method {name}; use stream.xp.{name}(handle, ...)")

    return property(refuse)


class BaseHandle:
    """A value in the daemon, which may not be ready yet."""

    __slots__ = ("__weakref__", "_remote", "_stream")

    # NumPy then leaves `array * handle` to us, rather than fetching the handle.
    __array_ufunc__ = None

    _is_traced = False
    _is_remote = True
    """Keeps a queue from taking the handle for a local array, and fetching it through DLPack."""

    def __init__(self, stream: "BaseStream[Any]", remote: Remote) -> None:
        self._stream = stream
        self._remote = remote

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("abs"), _unary("bitwise_invert")

    if not TYPE_CHECKING:  # Or type checkers would accept them.
        sum, mean, max, min, argmax, reshape, astype = map(
            _only_in_namespace, ("sum", "mean", "max", "min", "argmax", "reshape", "astype")
        )

    # Not made like the others, which would import the linear algebra with the client.
    def __matmul__(self, other: Any) -> Any:
        return self._stream._apply(find_op("matmul"), (self, other), b"", UNLIMITED)

    def __rmatmul__(self, other: Any) -> Any:
        return self._stream._apply(find_op("matmul"), (other, self), b"", UNLIMITED)

    def __imatmul__(self, other: Any) -> Self:
        return self._rebind(self @ other)

    def __eq__(self, other: object) -> Any:
        return NotImplemented if other is None else self._stream.run("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return NotImplemented if other is None else self._stream.run("not_equal", self, other)

    __hash__ = object.__hash__

    def __getitem__(self, key: Any) -> Self:
        handle: Self = self._stream._select(self, key)
        return handle

    def __setitem__(self, key: Any, value: Any) -> None:
        if knowledge.is_nest(self._remote.known):
            raise InvalidArgumentError("a part of a nested item cannot be replaced; build a dict")
        self._rebind(self._stream.run("setitem", self, key, value))

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        namespace = self._stream.xp
        if api_version is not None:
            namespace._check_version(api_version)
        return namespace

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return _DLPACK_CPU

    def __copy__(self) -> Self:
        """A value of its own on a tape, which gradients pass if it is made on that tape."""
        mode, identity = current_mode(), find_op("broadcast_arrays")
        is_nest = knowledge.is_nest(self._remote.known)
        if self._is_traced or (mode.recording is not None and not is_nest):
            traced: Self = self._stream._apply(identity, (self,), b"", UNLIMITED)[0]
            return traced
        copy = type(self)(self._stream, self._remote.alias())
        mode.tell(lambda observer: observer.on_op(self._stream, identity, (self,), b"", (copy,)))
        return copy

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __len__(self) -> int:
        known = self._known(lambda known: isinstance(known, ArrayType) or knowledge.is_nest(known))
        if knowledge.is_nest(known):
            return len(known)
        if not self.shape:
            raise TypeError("a 0-d handle has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        length = len(self)
        if isinstance(self._remote.known, dict):
            return iter(self._remote.known)
        return (self[index] for index in range(length))

    def keys(self) -> KeysView[str]:
        """Return the keys of a handle that holds a dict."""
        known = self._known(lambda known: known is not None)
        if not isinstance(known, dict):
            raise InvalidArgumentError(f"the handle holds {knowledge.describe(known)}, not a dict")
        return known.keys()

    @property
    def shape(self) -> tuple[int, ...]:
        """Known at once, unless it depends on the data."""
        known = self._array_type(lambda spec: spec.shape is not None and None not in spec.shape)
        shape: tuple[int, ...] = known.shape
        return shape

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self._array_type(lambda _: True).dtype
        return dtype

    @property
    def ndim(self) -> int:
        return len(self._array_type(lambda spec: spec.shape is not None).shape)

    @property
    def size(self) -> int:
        return ArrayType(self.dtype, self.shape).size

    @property
    def T(self) -> Self:
        handle: Self = self._stream.run("permute_dims", self, axes=tuple(range(self.ndim))[::-1])
        return handle

    @property
    def mT(self) -> Self:
        handle: Self = self._stream.run("matrix_transpose", self)
        return handle

    @property
    def device(self) -> str:
        return self._remote.device

    def to_device(self, device: str, /, *, stream: "BaseStream[Any] | None" = None) -> Self:
        """Submit a copy, on this handle's stream or on `stream`. Memory is shared if it can be."""
        if not (stream is None or hasattr(stream, "_move")):
            raise InvalidArgumentError(f"stream must be one of svc.stream(), not {stream!r:.60}")
        handle: Self = (stream or self._stream)._move(self, device)
        return handle

    @property
    def incarnation(self) -> int | None:
        """That of the daemon which holds the value. None while the client is still connecting."""
        facts = self._remote.lane.link.facts
        return None if facts is None else int(facts["incarnation"])

    def ready(self) -> bool:
        """Return whether the node has finished or failed. Never waits."""
        lane, index = self._remote.lane, self._remote.index
        if not lane.is_finished(index):
            lane.link.send_gathered()
            lane.link.catch_up()
        return lane.is_finished(index) or lane.link.failure is not None

    def __repr__(self) -> str:
        return self._describe(self._state())

    def _state(self) -> str:
        lane = self._remote.lane
        if lane.link.failure is not None:
            return "ended"
        return "ready" if lane.is_finished(self._remote.index) else "pending"

    def _describe(self, state: str) -> str:
        known = knowledge.describe(self._remote.known)
        worker = (self._stream._link.facts or {}).get("worker")
        place = self.device if worker is None else f"{worker}/{self.device}"
        return f"<execsvc handle: {known} on {place}, {state}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a handle belongs to its connection and cannot be pickled; "
            "send its value with stream.enqueue(queue, handle)"
        )

    def _snapshot(self) -> Self:
        """Return another handle of this value, which an in-place operator on this one spares."""
        return type(self)(self._stream, self._remote)

    def _learn(self) -> None:
        """Wait for the value's type, or explain why this face cannot."""
        raise NotImplementedError

    def _known(self, enough: Callable[[Any], bool]) -> Any:
        if not enough(self._remote.known) and not isinstance(self._remote.known, type):
            self._learn()
        return self._remote.known

    def _array_type(self, spec_is_enough: Callable[[Spec], bool]) -> Any:
        known = self._known(
            lambda known: spec_is_enough(known) if isinstance(known, Spec) else known is not None
        )
        if isinstance(known, ArrayType | Spec):
            return known
        if isinstance(known, type) and known in PYTHON_NUMBERS:
            return ArrayType(np.dtype(known), ())
        raise InvalidArgumentError(
            f"the handle holds {knowledge.describe(known)}, not an array; pick an array out of it"
        )

    def _rebind(self, result: "BaseHandle") -> Self:
        """Tensors in the daemon never change, so an in-place operator moves this handle."""
        if result._is_traced and not self._is_traced:
            raise InvalidArgumentError(
                "a traced function cannot change in place a handle that it captured; "
                "use a variable, or change xp.asarray(handle, copy=True)"
            )
        before, after = self._remote.known, result._remote.known
        if before != after and isinstance(before, _ARRAYS) and isinstance(after, _ARRAYS):
            _require_storable(after, before)
            if after.dtype != before.dtype:
                result = self._stream.run("astype", result, before.dtype)
        if result.device != self.device:
            result = result.to_device(self.device)
        self._remote = result._remote
        return self


def _require_storable(result: ArrayType | Spec, target: ArrayType | Spec) -> None:
    new, old = result.shape, target.shape
    fits = (
        new is None
        or old is None
        or (
            len(new) == len(old)
            and all(None in pair or pair[0] == pair[1] for pair in zip(new, old, strict=True))
        )
    )
    if not fits or not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise InvalidArgumentError(f"cannot store a result of {result} in place in {target}")


def fetch(remote: Remote, limits: Limits, arrays: str = "numpy") -> Steps[Any]:
    lane, index = remote.lane, remote.index
    link = lane.link
    if index >= lane.sent:
        yield from lane.wait_until_sent(index, limits)
    if limits is UNLIMITED:
        lane.awaited = index + 1
    call, remote.fetch = remote.fetch, None
    learns = None if type(remote.known) is ArrayType else weakref.ref(remote)
    if call is None or limits is not UNLIMITED or link.failure is not None:
        call = Call(link)
        message = call.message("fetch", limits, remote.id)
        if remote.small:
            link.send(message, small=True)
        else:
            with link.lock:
                link.check()
                link.collect()
                link.outbox.add(message)
                # If nobody else holds it, the daemon hears so now, and may not have to copy it.
                del remote
                link.collect()
                link.flush()
    yield from call.answer(limits)
    layout, body = call.first_item()
    if index >= lane.fetched:
        lane.fetched = index + 1
    if learns is not None and (kept := learns()) is not None:
        kept.known = parse_layout(layout).tree
    return decode(layout, body, arrays)


def learn_type(remote: Remote, limits: Limits) -> Steps[None]:
    yield from remote.lane.wait_until_sent(remote.index, limits)
    layout = yield from request(remote.lane.link, "describe", limits, remote.id)
    remote.known = parse_layout(layout).tree
