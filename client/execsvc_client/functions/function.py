"""A function that is traced for each signature, and then runs in the daemon as one node."""

import secrets
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

from execsvc.checks import check_name
from execsvc.errors import InvalidArgumentError
from execsvc.graph import nests
from execsvc.graph.checking import checked, infer_types
from execsvc.graph.definition import Definition, Signature, describe_signature, from_item, to_item
from execsvc.graph.options import MAX_SIGNATURES, Options
from execsvc.items.arraytype import ArrayType
from execsvc.items.codec import decode, encode
from execsvc.wire.limits import INLINE_BYTES
from execsvc_client.core.calls import Call, request
from execsvc_client.core.handles import BaseHandle
from execsvc_client.core.inputs import cut_holes, split_inputs
from execsvc_client.core.lane import Node, Remote
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.modes import MODE, Mode, in_mode
from execsvc_client.core.party import Steps
from execsvc_client.core.source import LinkSource, open_link
from execsvc_client.core.streams import BaseStream, sync_lanes
from execsvc_client.functions.arguments import split_call, unfolded
from execsvc_client.functions.recording import Recording
from execsvc_client.functions.replay import replay

NewStream = Callable[[], BaseStream[Any]]


class Traced:
    """One definition, and the handle by which the daemon knows it."""

    __slots__ = ("definition", "id", "known", "remote", "small")

    def __init__(self, definition: Definition, known: Sequence[Any], id: int) -> None:
        self.definition = definition
        self.known = known
        self.id = id
        self.remote: Remote | None = None
        exact = all(type(each) is ArrayType for each in known)
        self.small = exact and sum(each.nbytes for each in known) < INLINE_BYTES


class BaseFunction:
    def __init__(
        self,
        source: LinkSource,
        new_stream: NewStream,
        python: Callable[..., Any] | None,
        name: str | None,
        options: Options,
    ) -> None:
        """Without `python`, it has only the signatures that `_adopt` gives it."""
        self.name = None if name is None else check_name("function", name)
        self.__wrapped__ = python
        self._source = source
        self._new_stream = new_stream
        self._options = options
        self._origin = secrets.randbits(63)
        self._traced: OrderedDict[Signature, Traced] = OrderedDict()
        self._own_stream: BaseStream[Any] | None = None
        self._lock = threading.RLock()

    @classmethod
    def of(
        cls,
        source: LinkSource,
        new_stream: NewStream,
        python: Any,
        name: Any,
        jit: Any,
        optimizers: Any,
    ) -> Self:
        if not callable(python):
            raise InvalidArgumentError(f"svc.function needs a callable, not {python!r:.80}")
        return cls(source, new_stream, python, name, Options.checked(jit, optimizers))

    @classmethod
    def named(
        cls, source: LinkSource, new_stream: NewStream, name: str, limits: Limits
    ) -> Steps[Self]:
        function = cls(source, new_stream, None, check_name("function", name), Options())
        yield from function._adopt(limits)
        return function

    @property
    def signatures(self) -> list[str]:
        """Those that it has been traced for."""
        return [describe_signature(each) for each in list(self._traced)]

    def __repr__(self) -> str:
        return f"<execsvc function {self._label!r}, with {len(self._traced)} signatures>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a function does not pickle; name it, and use svc.get_function(name)")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run on the stream of the first handle, or else on a stream of the function's own."""
        leaves: list[Any] = []
        nests.flatten((args, kwargs), leaves, sort_keys=False)
        stream = next((each._stream for each in leaves if isinstance(each, BaseHandle)), None)
        return self._run(stream or self._stream(), args, kwargs, UNLIMITED)

    def _run(self, stream: BaseStream[Any], args: Any, kwargs: Any, limits: Limits) -> Any:
        mode = MODE.get()
        if mode is not None and mode.recording is not None and self.__wrapped__ is not None:
            return self._inline(mode.recording, args, kwargs)
        given, signature, arrays = split_call(args, kwargs)
        traced = self._trace(stream, given, signature)
        if mode is None:
            outputs = self._submit(stream, traced, arrays, limits)
        else:
            outputs = replay(stream, traced.definition, arrays, limits)
        return nests.rebuild(traced.definition.results, iter(outputs))

    def _inline(self, recording: Recording, args: Any, kwargs: Any) -> Any:
        """Its ops join the graph of its caller, whose traced values it may have captured."""
        assert self.__wrapped__ is not None
        given, leaves = unfolded((args, kwargs)), list[Any]()
        structure = nests.flatten(given, leaves, sort_keys=True)
        own = [
            each._snapshot() if isinstance(each, BaseHandle) else recording.tracer_of(each)
            for each in leaves
        ]
        args, kwargs = nests.replace_leaves(given, structure, iter(own))
        return unfolded(self.__wrapped__(*args, **kwargs))

    def _submit(
        self, stream: BaseStream[Any], traced: Traced, arrays: Sequence[Any], limits: Limits
    ) -> list[BaseHandle]:
        named, _, remotes, carried = split_inputs(arrays, stream._link)
        function = self._define(traced)
        if function.lane.link is not stream._link:
            stream._link.check()
            raise InvalidArgumentError("the function belongs to another client; use get_function")
        fields = (function.id, named, len(traced.known))
        node = Node("node.call", fields, [function, *remotes], limits, traced.small)
        outputs = stream._submit(node, traced.known, encode(tuple(carried)) if carried else None)
        return [stream._handle(stream, output) for output in outputs]

    def _trace(self, stream: BaseStream[Any], given: Any, signature: Signature) -> Traced:
        with self._lock:
            if (traced := self._traced.get(signature)) is not None:
                self._traced.move_to_end(signature)
                return traced
        if self.__wrapped__ is None:
            raise InvalidArgumentError(
                f"function {self.name!r} was not traced for {describe_signature(signature)}, "
                f"but for {', '.join(self.signatures):.1000}; only its author can trace it anew"
            )
        definition, known = Recording(stream).trace(self.__wrapped__, given, signature)
        with self._lock:
            traced = Traced(definition, known, secrets.randbits(63))
            traced = self._traced.setdefault(signature, traced)
            if crowded := len(self._traced) > MAX_SIGNATURES:
                self._traced.popitem(last=False)
        if crowded:
            warnings.warn(
                f"function {self._label!r} was traced for more than {MAX_SIGNATURES} signatures; "
                "each Python number is one, so pass a number that changes as a NumPy scalar",
                stacklevel=4,
            )
        return traced

    def _define(self, traced: Traced) -> Remote:
        """Send it once for each connection, and again if that failed."""
        remote = traced.remote
        if remote is not None and remote.lane.failed is None and remote.lane.link.failure is None:
            return remote
        # A stream of its own, where it waits for no other node and no failure reaches it.
        stream = self._new_stream()
        carried, holes, remotes = cut_holes(to_item(traced.definition), stream._link)
        facts = {"label": self._label, "id": traced.id, **self._options._asdict()}
        if self.name is not None:
            facts |= {
                "name": self.name,
                "origin": None if self.__wrapped__ is None else self._origin,
            }
        node = Node("node.define", (holes, facts), remotes, UNLIMITED)
        traced.remote = stream._submit(node, (None,), encode(carried))[0]
        return traced.remote

    def _register(self, args: Any, kwargs: Any, limits: Limits) -> Steps[None]:
        with in_mode(Mode()):
            given, signature, _ = split_call(args, kwargs)
            traced = self._trace(self._stream(), given, signature)
            traced.remote = None  # Another function may have taken the name meanwhile.
            lane = self._define(traced).lane
        try:
            yield from sync_lanes([lane], limits)
        except BaseException:
            traced.remote = None
            raise

    def _delete(self, limits: Limits) -> Steps[None]:
        self._traced.clear()
        if self.name is not None:
            link = yield from open_link(self._source, limits)
            yield from request(link, "function.delete", limits, self.name)

    def _adopt(self, limits: Limits) -> Steps[None]:
        """Take every definition that the daemon's library has under this name."""
        call = Call((yield from open_link(self._source, limits)))
        yield from call.make("function.get", limits, (self.name,))
        for layout, body, *_ in call.items:
            id, options, item = decode(layout, body)
            definition = from_item(item)
            definition = definition._replace(graph=checked(definition.graph))
            types = infer_types(definition.graph)
            known = [types[value] for value in definition.graph.fetches[: definition.result_count]]
            self._traced[definition.signature] = Traced(definition, known, id)
            self._options = Options.checked(options["jit"], options["optimizers"])

    @property
    def _label(self) -> str:
        return self.name or str(getattr(self.__wrapped__, "__name__", "function"))[:255]

    def _stream(self) -> BaseStream[Any]:
        """One, so that calls keep their order. Nobody can sync it, so a failure ends it."""
        stream = self._own_stream
        if stream is None or stream._lane.failed is not None or stream._link.failure is not None:
            stream = self._own_stream = self._new_stream()
        return stream
