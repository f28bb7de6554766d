"""What both faces' streams share: turning each call into a node."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from types import NoneType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from execsvc.checks import check_count
from execsvc.devices import CPU
from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.items.batches import check_pad
from execsvc.items.codec import Body, encode
from execsvc.items.layout import parse_layout
from execsvc.items.spec import Spec, unpack_spec
from execsvc.ops.op import Op
from execsvc.ops.plan import plan
from execsvc.ops.table import find_op
from execsvc.queues.settings import BatchRule
from execsvc.wire.limits import INLINE_BYTES, MAX_WINDOW_ITEMS
from execsvc_client.core.limits import UNLIMITED, Limits, limits_of
from execsvc_client.core.models import BaseModel, model_of
from execsvc_client.core.party import Steps
from execsvc_client.core.queues.queue import BaseQueue, QueueCore, core_of
from execsvc_client.core.source import LinkSource
from execsvc_client.core.streams import knowledge
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.inputs import (
    cut_holes,
    known_of,
    remote_of,
    split_inputs,
    to_array,
)
from execsvc_client.core.streams.lane import Lane, Node, Remote
from execsvc_client.core.streams.modes import MODE, Mode, current_mode, in_mode
from execsvc_client.core.streams.placement import CustomName, Placer, check_device, forced
from execsvc_client.core.streams.small_ops import submit_small_op
from execsvc_client.core.streams.syncing import sync_lanes
from execsvc_client.core.tokens import BaseToken

if TYPE_CHECKING:
    from execsvc_client.autodiff.tape import Tape
    from execsvc_client.functions.function import BaseFunction
    from execsvc_client.functions.variables import BaseVariable

HandleT = TypeVar("HandleT", bound=BaseHandle)


class BaseStream(ABC, Generic[HandleT]):
    _handle: type[HandleT]
    _waits = False
    """Whether submitting waits for the daemon."""
    _namespace: "weakref.ref[Any] | None" = None
    """Weak, or the pair would outlive its last user until a garbage collection."""

    def __init__(
        self,
        source: LinkSource,
        in_flight: int,
        in_flight_bytes: int,
        cancel: BaseToken | None,
        device: str | None = None,
        placement: str | None = None,
    ) -> None:
        in_flight = check_count("in_flight", in_flight, most=MAX_WINDOW_ITEMS)
        in_flight_bytes = check_count("in_flight_bytes", in_flight_bytes)
        token = Limits(None, cancel).token
        self._source = source
        self._link = link = source.link()
        self._placer = Placer(link, device, placement)
        self._lane = lane = Lane(link, in_flight, in_flight_bytes)
        if token is not None:
            token.lend(link)
        with link.lock:
            link.track(self, lane.id)
            link.send(("stream.open", lane.id, in_flight, in_flight_bytes, token and token.name))
            link.parties[lane.id] = lane

    @abstractmethod
    def _submit(self, node: Node, known: Sequence[Any], body: Body | None) -> list[Remote]: ...

    @abstractmethod
    def _another(self, source: LinkSource | None = None) -> "BaseStream[HandleT]":
        """Return a plain stream of the same face, and by default of the same daemon."""

    @property
    def device(self) -> str | None:
        """Where its ops run. With None, each runs where its inputs are."""
        return self._placer.device

    def tensor(
        self, value: Any, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> HandleT:
        """Copy an array, or a dict of items, into the daemon."""
        if isinstance(value, BaseHandle):
            raise InvalidArgumentError("this is a handle already; use it as an input as it is")
        if (mode := MODE.get()) is not None and mode.recording is not None:
            traced: HandleT = mode.recording.constant_of(value)
            return traced
        body = encode(value if isinstance(value, dict) else to_array(value))
        node = Node("node.tensor", (), (), limits_of(timeout, cancel))
        return self._one(node, parse_layout(body.layout).tree, body)

    def run(
        self,
        op: "str | BaseFunction",
        /,
        *inputs: Any,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
        **attributes: Any,
    ) -> Any:
        """Submit an op or a function. `timeout` is the node's deadline.

        An op gives a handle or a tuple of them, and a function whatever it returns.
        """
        limits = UNLIMITED if timeout is None and cancel is None else Limits(timeout, cancel)
        if type(op) is not str and hasattr(op, "_run"):
            return op._run(self, inputs, attributes, limits)
        record = find_op(op)
        if "device" in attributes:
            return self._apply_on_its_device(record, inputs, attributes, limits)
        operands, attrs = record.bind(inputs, attributes)
        return self._apply(record, operands, attrs, limits)

    @property
    def xp(self) -> Any:
        """An Array API namespace whose arrays are this stream's handles."""
        namespace = self._namespace and self._namespace()
        if namespace is None:
            from execsvc_client.arrays.namespace import Namespace

            namespace = Namespace(self)
            self._namespace = weakref.ref(namespace)
        return namespace

    def tape(self, persistent: bool = False) -> "Tape":
        """Return a context manager that records ops, to give their gradients."""
        from execsvc_client.autodiff.tape import Tape

        return Tape(self, persistent)

    def jvp(self, fn: Callable[..., Any], primals: Any, tangents: Any) -> tuple[Any, Any]:
        """Return `fn(*primals)`, and its derivative in the direction of `tangents`."""
        from execsvc_client.autodiff.forward import jvp

        return jvp(self, fn, primals, tangents)

    def read(
        self,
        variable: "BaseVariable",
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> HandleT:
        """Submit a node that gives the variable's value. Later updates leave that as it is."""
        handle: HandleT = _variable(variable)._read(self, limits_of(timeout, cancel))
        return handle

    def assign(
        self,
        variable: "BaseVariable",
        value: Any,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Submit a node that replaces the variable's value."""
        _variable(variable)._assign(self, value, False, limits_of(timeout, cancel))

    def assign_add(
        self,
        variable: "BaseVariable",
        value: Any,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Submit a node that adds to the variable, as one step whoever else updates it."""
        _variable(variable)._assign(self, value, True, limits_of(timeout, cancel))

    def enqueue(
        self,
        queue: BaseQueue,
        item: Any,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> HandleT:
        """Submit a node that enqueues `item`, in which handles may stand for arrays."""
        core = core_of(queue)
        _refuse_in_a_function("enqueue")
        self._check_worker(core.worker, "the queue")
        carried, holes, remotes = cut_holes(item, self._link)
        body = None if isinstance(item, BaseHandle) else encode(carried)
        if body is not None and not holes:
            core.settings.check_item(body.layout, body.nbytes)
        node = Node("node.enqueue", (holes, core.id), remotes, limits_of(timeout, cancel))
        return self._one(node, NoneType, body)

    def dequeue(
        self, queue: BaseQueue, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> HandleT:
        """Submit a node that takes one item, for good once the node completes."""
        return self._dequeue(core_of(queue), None, None, limits_of(timeout, cancel))

    def dequeue_batch(
        self,
        queue: BaseQueue,
        n: int,
        within: float | None = None,
        exact: bool = False,
        pad: Any = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> HandleT:
        """Submit a node that stacks `n` items, as `Queue.dequeue_batch` does."""
        batch = BatchRule.checked(n, within, exact)
        check_pad(pad)
        return self._dequeue(core_of(queue), batch, pad, limits_of(timeout, cancel))

    def infer(
        self,
        model: BaseModel,
        inputs: Any,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> HandleT:
        """Submit a node that runs a model. Index its handle with an output's name."""
        core = model_of(model)
        _refuse_in_a_function("infer")
        self._check_worker(core.worker, "model", core.name)
        carried, holes, remotes = cut_holes(inputs, self._link)
        body = None if isinstance(inputs, BaseHandle) else encode(carried)
        node = Node(
            "node.infer",
            (holes, core.name, core.pinned),
            remotes,
            limits_of(timeout, cancel),
        )
        # Exported models often declare output sizes that they do not keep to.
        outputs = {name: Spec(spec.dtype, None) for name, spec in model.outputs.items()}
        return self._one(node, knowledge.from_spec(outputs) if outputs else None, body)

    def send(
        self,
        item: Any,
        key: str,
        *,
        to: str | None = None,
        step: int | None = None,
        incarnation: int | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> HandleT:
        """Submit a node that finishes once the worker `to`, or this daemon, holds the item."""
        from execsvc_client.cluster.sending import route, send

        _refuse_in_a_function("send")
        limits = limits_of(timeout, cancel)
        handle: HandleT = send(self, item, route(key, step, to, incarnation), limits)
        return handle

    def recv(
        self,
        key: str,
        *,
        source: str | None = None,
        step: int | None = None,
        incarnation: int | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> HandleT:
        """Submit a node that takes what the worker `source`, or this daemon, sends."""
        from execsvc_client.cluster.sending import receive, route

        _refuse_in_a_function("recv")
        limits = limits_of(timeout, cancel)
        handle: HandleT = receive(self, route(key, step, source, incarnation), limits)
        return handle

    def save(
        self,
        path: str | PathLike[str],
        tensors: Any,
        *,
        metadata: Mapping[str, str] | None = None,
        compress: bool = False,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> HandleT:
        """Submit a node that writes handles, arrays and variables, whole or not at all."""
        from execsvc_client.core.streams.checkpoints import save

        _refuse_in_a_function("save")
        handle: HandleT = save(self, path, tensors, limits_of(timeout, cancel), metadata, compress)
        return handle

    def load(
        self,
        path: str | PathLike[str],
        *,
        names: Iterable[str] | None = None,
        metadata: bool = False,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> HandleT:
        """Submit a node that reads a checkpoint. Index its handle with an array's name."""
        from execsvc_client.core.streams.checkpoints import load

        _refuse_in_a_function("load")
        handle: HandleT = load(self, path, limits_of(timeout, cancel), names, metadata)
        return handle

    def restore(
        self,
        path: str | PathLike[str],
        variables: Any,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> HandleT:
        """Submit a node that assigns a checkpoint's arrays to variables, to all or to none."""
        from execsvc_client.core.streams.checkpoints import restore

        _refuse_in_a_function("restore")
        handle: HandleT = restore(self, path, variables, limits_of(timeout, cancel))
        return handle

    def __repr__(self) -> str:
        place = "" if self.device is None else f" on {self.device}"
        unfinished = self._lane.submitted - self._lane.finished
        return f"<execsvc stream{place}, {unfinished} nodes unfinished>"

    def _check_worker(self, owner: str | None, kind: str, name: str | None = None) -> None:
        """A name would otherwise reach whatever this stream's own worker has under it."""
        if owner is None:
            return
        facts = self._link.facts or self._source.facts
        if facts and (own := facts.get("worker")) != owner:
            from execsvc.cluster.view import UNNAMED

            what = kind if name is None else f"{kind} {name!r}"
            raise InvalidArgumentError(
                f"{what} is on worker {owner!r}, and this stream on {own or UNNAMED!r}; use it on "
                f"svc.worker({owner!r}).stream(), whose handles are inputs on any worker"
            )

    def _one(self, node: Node, known: Any, body: Body | None) -> HandleT:
        (output,) = self._submit(node, (known,), body)
        if self._link.uses_devices and known is not NoneType:
            if type(home := self._placer.home) is CustomName:
                brought: HandleT = home.host.bring(self, self._handle(self, output))
                return brought
            if home != node.device:
                output = self._copy(output, home)
        return self._handle(self, output)

    def _copy(self, remote: Remote, device: str) -> Remote:
        self._link.uses_devices = True
        node = Node("node.copy", (device, remote.id), (remote,), UNLIMITED, remote.small)
        node.device = device
        return self._submit(node, (remote.known,), None)[0]

    def _move(self, handle: BaseHandle, device: Any) -> Any:
        mode = current_mode()
        device = check_device(device, self._link)
        if mode.recording is not None:  # First, since a traced value has no lane.
            return handle
        if device == handle.device and (
            type(device) is CustomName or handle._remote.lane.link is self._link
        ):
            return handle
        if CustomName in (type(device), type(handle.device)):
            from execsvc_client.devices.moving import copied

            moved = copied(self, handle, device)
        else:
            moved = self._handle(self, self._copy(remote_of(handle, self._link), device))
        identity = find_op("broadcast_arrays")
        mode.tell(lambda observer: observer.on_op(self, identity, (handle,), b"", (moved,)))
        return moved

    def _apply_on_its_device(
        self, op: Op, args: tuple[Any, ...], attributes: dict[str, Any], limits: Limits
    ) -> Any:
        """For a call with a `device` attribute."""
        inputs, attrs = op.bind(args, attributes)
        if (device := attributes["device"]) is None:
            return self._apply(op, inputs, attrs, limits)
        with forced(device, self._link):
            return self._apply(op, inputs, attrs, limits)

    def _apply(self, op: Op, inputs: Sequence[Any], attrs: bytes, limits: Limits) -> Any:
        if (mode := MODE.get()) is not None:
            return mode.apply(self, op, inputs, attrs, limits)
        places = self._link.uses_devices
        is_plain = limits is UNLIMITED and not (places or self._waits)
        if is_plain and (output := submit_small_op(self._lane, op.name, inputs, attrs)):
            return self._handle(self, output)
        if places and self._link.custom_devices is not None:
            from execsvc_client.devices.dispatch import apply

            if (made := apply(self, op, inputs, attrs, limits)) is not NotImplemented:
                return made
        named, operands, remotes, arrays = split_inputs(inputs, self._link)
        small = False
        known: Sequence[Any]
        if None not in operands:
            planned = plan(op.name, tuple(operands), attrs)
            small = planned.cheap and planned.nbytes < INLINE_BYTES
            known = planned.outputs if planned.exact else knowledge.outputs_of(planned)
        elif (partly := knowledge.predict(op, known_of(inputs, operands), attrs)) is not None:
            known = partly
        else:
            return self._apply(op, [_with_shape(each) for each in inputs], attrs, limits)
        node = Node("node.run", (op.name, named, attrs, len(known)), remotes, limits, small)
        if places:
            self._placer.place(node, op.name)
        outputs = self._submit(node, known, encode(tuple(arrays)) if arrays else None)
        if op.several:
            return tuple(self._handle(self, output) for output in outputs)
        return self._handle(self, outputs[0])

    def _select(self, handle: BaseHandle, key: Any) -> Any:
        nest = handle._remote.known
        picks = knowledge.is_nest(nest) or (nest is None and isinstance(key, str))
        if picks and MODE.get() is not None and not handle._is_traced:
            # Picking an array out of a nested item is no step of a graph, and has no gradient.
            with in_mode(Mode()):
                return self._select(handle, key)
        if not knowledge.is_nest(nest):
            return self.run("getitem", handle, key)
        known = knowledge.part_of(nest, key)
        part = self.run("getitem", handle, key)
        part._remote.known = known
        return part

    def _dequeue(
        self, queue: QueueCore, batch: BatchRule | None, pad: Any, limits: Limits
    ) -> HandleT:
        _refuse_in_a_function("dequeue")
        self._check_worker(queue.worker, "the queue")
        spec = queue.settings.spec
        known = None if spec is None else knowledge.from_spec(unpack_spec(spec), batch)
        rule = (None, None, None) if batch is None else (batch.count, batch.within, batch.exact)
        node = Node("node.dequeue", (queue.id, *rule), (), limits)
        if (home := self._placer.home) != CPU and type(home) is not CustomName:
            # In the same node, since a copy that failed or was cancelled would lose the item.
            node.device, node.fields = home, (*node.fields, home)
        return self._one(node, known, None if pad is None else encode(pad))

    def _sync(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Wait for all nodes and raise the first error. The stream is usable afterwards."""
        return sync_lanes([self._lane], Limits(timeout, cancel))

    def _drain(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Wait until no node waits in the client, and the next would not have to wait for room."""
        return self._lane.wait_for_room(0, Limits(timeout, cancel))

    def _abort(self) -> None:
        """Cancel everything, and clear that error: an exception is already on its way up."""
        with self._link.lock:
            self._lane.resume(self._lane.cancel())


def _variable(given: Any) -> "BaseVariable":
    if not hasattr(given, "_assign"):
        raise InvalidArgumentError(f"expected a variable from svc.variable, not {given!r:.80}")
    variable: BaseVariable = given
    return variable


def _refuse_in_a_function(what: str) -> None:
    if (mode := MODE.get()) is not None and mode.recording is not None:
        raise InvalidArgumentError(
            f"{what} cannot be part of a traced function; do it outside, and pass the handle"
        )


def _with_shape(given: Any) -> Any:
    """The number of outputs depends on the shapes, so wait for them."""
    if isinstance(given, BaseHandle) and type(given._remote.known) is not ArrayType:
        given._remote.known = ArrayType(given.dtype, given.shape)
    return given
