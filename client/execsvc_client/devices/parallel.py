"""What both faces' parallel devices share."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal

from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.items.spec import Spec
from execsvc.plugins import known_type
from execsvc_client.cluster.components import split_device
from execsvc_client.core.calls import confirm
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.inputs import check_usable
from execsvc_client.core.streams.lane import Lane
from execsvc_client.core.streams.modes import current_mode, declare_custom_gradient
from execsvc_client.core.streams.placement import CustomName
from execsvc_client.core.streams.stream import BaseStream, HandleT
from execsvc_client.core.streams.syncing import join_lanes, sync_lanes
from execsvc_client.core.tokens import BaseToken
from execsvc_client.devices.components import Components, Parts
from execsvc_client.devices.host import Host, host_of

if TYPE_CHECKING:
    from execsvc_client.autodiff.tape import Tape

Reduction = Literal["sum", "mean", "max", "min"]

_COMBINERS = {"sum": "add", "mean": "add", "max": "maximum", "min": "minimum"}
_numbers = itertools.count()


class BaseParallelDevice(Generic[HandleT]):
    def __init__(
        self, new_stream: Callable[..., BaseStream[HandleT]], devices: Any, own_name: str
    ) -> None:
        """`new_stream` takes the name of another worker or None, and a device there."""
        if not isinstance(devices, list | tuple) or not devices or None in devices:
            raise InvalidArgumentError(
                f'devices is a list of names, such as ["cpu:0", "cpu:1"], not {devices!r:.80}'
            )
        streams = [new_stream(*split_device(each, own_name)) for each in devices]
        if custom := [each.device for each in streams if type(each.device) is CustomName]:
            raise InvalidArgumentError(f"a component is a device of the daemon, not {custom[0]}")
        name = f"parallel:{next(_numbers)}"
        self._components = Components(name, streams, list(map(str, devices)))
        self._outside = new_stream(None, None)
        """For the ordinary handles that it gives out. Their ops must not count as steps."""
        self._host = Host(self._outside._link, name, self._components, is_judged=False)
        self._inside = new_stream(None, self._host.name)
        join_lanes([each._lane for each in streams], [self._outside._lane, self._inside._lane])

    @property
    def name(self) -> str:
        """The `device` of its handles, which `to_device` takes too."""
        return self._host.name

    @property
    def devices(self) -> list[str]:
        return list(self._components.labels)

    @property
    def xp(self) -> Any:
        """An Array API namespace whose functions run on every component."""
        return self._inside.xp

    def run(self, op: Any, /, *inputs: Any, **attributes: Any) -> Any:
        """Submit an op or a function to every component, as `Stream.run` does to one stream."""
        return self._inside.run(op, *inputs, **attributes)

    def tape(self, persistent: bool = False) -> "Tape":
        """Return a tape. The gradient of a parallel value is that of its components' sum."""
        return self._outside.tape(persistent)

    def jvp(self, fn: Callable[..., Any], primals: Any, tangents: Any) -> tuple[Any, Any]:
        """Return `fn(*primals)`, and its derivative in the direction of `tangents`."""
        return self._outside.jvp(fn, primals, tangents)

    def pack(self, values: Sequence[Any]) -> HandleT:
        """Make one value of a handle or an array for each component. Only shapes may differ."""
        _refuse_in_a_function("pack")
        if not isinstance(values, list | tuple) or len(values) != len(self.devices):
            raise InvalidArgumentError(
                f"pack takes a list of {len(self.devices)}, one value for each component, "
                f"not {values!r:.80}"
            )
        handles = list(map(self._ordinary, values))
        _check_dtypes(handles)
        with self._host.calling():
            parts = Parts(handles, are_placed=False)
            self._components.placed(parts)
            packed: HandleT = self._host.wrap(self._outside, parts)
        declare_custom_gradient(handles, [packed], lambda given: self.unpack(given[0]))
        return packed

    def unpack(self, x: Any) -> list[HandleT]:
        """Return an ordinary handle for each component, on that component's device."""
        x, stream = self._here(x, "unpack"), self._outside
        with self._host.calling():
            parts = self._components.placed(x._remote.buffer)
        handles = [stream._handle(stream, part._remote.alias()) for part in parts]
        declare_custom_gradient([x], handles, lambda given: [self.pack(given)])
        return handles

    def broadcast(self, x: Any) -> HandleT:
        """Give every component the same handle, array or number."""
        _refuse_in_a_function("broadcast")
        handle: HandleT = self._outside._move(self._ordinary(x), self.name)
        return handle

    def all_reduce(self, x: Any, op: Reduction = "sum") -> HandleT:
        """Give every component the sum, mean, max or min of all components."""
        if not isinstance(op, str) or op not in _COMBINERS:
            raise InvalidArgumentError(f"op must be one of {', '.join(_COMBINERS)}, not {op!r:.60}")
        x = self._here(x, "all_reduce")
        dtype = getattr(known_type(x), "dtype", None)
        if op == "sum" and dtype is not None and dtype.kind == "b":
            x = self._cast(x, "int64")
        elif op == "mean" and dtype is not None and dtype.name in ("float16", "bfloat16"):
            return self._cast(self.all_reduce(self._cast(x, "float32"), op), dtype)
        elif op == "mean" and (dtype is None or dtype.kind in "biu"):
            x = x * 1.0  # Or the sum could wrap around. Floats keep their dtype.
        with self._host.calling():
            parts = self._components.reduce(x._remote.buffer, _COMBINERS[op])
            reduced: HandleT = self._host.wrap(self._outside, parts)
        if op in ("max", "min"):
            backward = functools.partial(self._share_out, x._snapshot(), reduced._snapshot())
            declare_custom_gradient([x], [reduced], backward)
        else:
            declare_custom_gradient([x], [reduced], lambda given: [self.all_reduce(given[0])])
        return reduced / len(self.devices) if op == "mean" else reduced

    def __repr__(self) -> str:
        return f"<execsvc parallel device {self.name} of {', '.join(self.devices)}>"

    @property
    def _lanes(self) -> list[Lane]:
        return [each._lane for each in (*self._components.streams, self._outside, self._inside)]

    def _sync(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Wait for all components and raise the first error. All are usable afterwards."""
        return sync_lanes(self._lanes, Limits(timeout, cancel))

    def _confirm(self) -> Steps[None]:
        for link in {lane.link for lane in self._lanes}:
            yield from confirm(link)

    def _cancel(self) -> None:
        for lane in self._lanes:
            lane.cancel()

    def _abort(self) -> None:
        """Cancel everything, and clear that error: an exception is already on its way up."""
        self._cancel()
        for lane in self._lanes:
            lane.resume(lane.submitted + 1)

    def _cast(self, x: Any, dtype: Any) -> HandleT:
        cast: HandleT = self.xp.astype(x, dtype)
        return cast

    def _share_out(self, x: Any, extreme: Any, given: Sequence[Any]) -> list[Any]:
        """Components that tie share the gradient evenly, as the elements of `max` do."""
        chosen = self.xp.astype(x == extreme, given[0].dtype)
        return [self.all_reduce(given[0]) * chosen / self.all_reduce(chosen)]

    def _ordinary(self, given: Any) -> Any:
        given = given.dense() if hasattr(given, "dense") else given
        if not isinstance(given, BaseHandle):
            return self._outside.tensor(given)
        if host_of(given) is not None:
            return self._outside._move(given, self._components.first_local_device(self._outside))
        check_usable(given, self._outside._link)
        return given._snapshot()

    def _here(self, given: Any, what: str) -> Any:
        _refuse_in_a_function(what)
        given = given.dense() if hasattr(given, "dense") else given
        return given if self._host.holds(given) else self.broadcast(given)


def _check_dtypes(handles: Sequence[Any]) -> None:
    types = [each for each in map(known_type, handles) if isinstance(each, ArrayType | Spec)]
    if len({each.dtype for each in types}) > 1:
        shown = ", ".join(str(each.dtype) for each in types)
        raise InvalidArgumentError(f"components need one dtype, not {shown:.200}; use astype")


def _refuse_in_a_function(what: str) -> None:
    if current_mode().recording is not None:
        raise InvalidArgumentError(
            f"{what} cannot be part of a traced function, which each component runs by itself"
        )
