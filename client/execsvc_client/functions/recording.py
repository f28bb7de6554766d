"""Builds a graph from the ops that a function runs on tracers."""

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from execsvc.graph import nests
from execsvc.graph.checking import check_size
from execsvc.graph.definition import CustomGradient, Definition, Signature, Update
from execsvc.graph.graph import Graph, Node, operand_of
from execsvc.items.arraytype import ArrayType
from execsvc.items.spec import Spec
from execsvc.ops.op import Op
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.inputs import to_array
from execsvc_client.core.streams.knowledge import predict
from execsvc_client.core.streams.modes import Backward, Mode, in_mode
from execsvc_client.functions.arguments import type_of, unfolded
from execsvc_client.functions.mutation import Untouched
from execsvc_client.functions.tracers import Symbol, Tracer, TracingError, escaped

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream


class Recording:
    def __init__(self, stream: "BaseStream[Any]") -> None:
        self.variable_streams: list[weakref.ref[BaseStream[Any]]] = []
        """Those on which the function read or updated a variable."""
        self.variables: set[tuple[str | None, str]] = set()
        """The worker and the name of each."""
        self.watches = False
        """Whether a tape inside the function watched a handle."""
        self._stream = stream
        self._values = itertools.count()
        self._feeds: dict[int, ArrayType] = {}
        self._constants: dict[int, Any] = {}
        """Numbers, arrays and captured handles."""
        self._constant_values: dict[object, int] = {}
        self._nodes: list[Node] = []
        self._custom_gradients: list[CustomGradient] = []
        self._reads: dict[str, Tracer] = {}
        self._updates: dict[str, tuple[BaseHandle, bool]] = {}
        self._in_custom_gradient = False
        self._calling: list[Callable[..., Any]] = []

    def trace(
        self, function: Callable[..., Any], given: Any, signature: Signature
    ) -> tuple[Definition, list[Any], Any]:
        """`given` is (args, kwargs).

        Return the definition, what is known of each result, and the results with None for each.
        """
        structure, types = signature
        args, kwargs = nests.replace_leaves(given, structure, iter(list(map(self._feed, types))))
        leaves: list[Any] = []
        with in_mode(Mode(self)):
            returned = self._call(function, args, kwargs)
            results = nests.flatten(returned, leaves, sort_keys=False)
            leaves = [self.tracer_of(leaf) for leaf in leaves]
        if nests.has_names(results):
            raise TracingError("a function cannot return a variable; return stream.read(variable)")
        fetches = [*leaves, *(value for value, _ in self._updates.values())]
        graph = Graph(
            self._feeds,
            self._constants,
            tuple(self._nodes),
            tuple(self._value_of(each)[0] for each in fetches),
        )
        updates = tuple(Update(name, adds) for name, (_, adds) in self._updates.items())
        customs = tuple(self._custom_gradients)
        definition = Definition(graph, structure, results, tuple(self._reads), updates, customs)
        hollow = nests.replace_leaves(returned, results, itertools.repeat(None))
        return definition, [leaf._remote.known for leaf in leaves], hollow

    def inline(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Its ops join the graph of its caller, whose traced values it may have captured."""
        given, leaves = unfolded((args, kwargs)), list[Any]()
        structure = nests.flatten(given, leaves, sort_keys=True)
        own = [
            each._snapshot() if isinstance(each, BaseHandle) else self.tracer_of(each)
            for each in leaves
        ]
        return self._call(function, *nests.replace_leaves(given, structure, iter(own)))

    def apply(self, op: Op, inputs: Sequence[Any], attrs: bytes) -> Any:
        check_size(len(self._nodes) + 1)
        found = [self._value_of(each) for each in inputs]
        known = predict(op, [operand for _, operand in found], attrs)
        if known is None:
            raise TracingError(
                f"the number of outputs of {op.name} depends on the data, so it cannot be traced"
            )
        outputs = tuple(self._tracer(next(self._values), each) for each in known)
        made = tuple(each._remote.id for each in outputs)
        self._nodes.append(Node(op.name, tuple(value for value, _ in found), attrs, made))
        return outputs if op.several else outputs[0]

    def tracer_of(self, given: Any) -> Tracer:
        """Return a new tracer for an array or a handle, which is no copy."""
        if not isinstance(given, BaseHandle):
            given = to_array(given)
        value, operand = self._value_of(given)
        return self._tracer(value, operand or given._remote.known)

    def constant_of(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.constant_of(part) for key, part in value.items()}
        return self.tracer_of(value)

    def read(self, name: str, kind: ArrayType) -> BaseHandle:
        """A call reads each variable once, at its start, and then sees its own updates."""
        update, adds = self._updates.get(name, (None, True))
        if name not in self._reads:
            self._reads[name] = self._feed(kind)
        if update is None:
            return self.tracer_of(self._reads[name])
        with in_mode(Mode(self)):
            # Or a tape that replays the function would see a way through the update.
            frozen = self._stream.run("stop_gradient", update)
            if adds:
                return self.tracer_of(self._reads[name] + frozen)
        # To such a tape this is a read like any other, whose gradient is the variable's.
        self.add_custom_gradient([self._reads[name]], [frozen], lambda cotangents: cotangents)
        return self.tracer_of(frozen)

    def update(self, name: str, value: BaseHandle, adds: bool) -> None:
        if self._in_custom_gradient:
            raise TracingError("a custom gradient in a traced function cannot update a variable")
        value = self.tracer_of(value)
        if adds and name in self._updates:
            earlier, adds = self._updates[name]
            with in_mode(Mode(self)):
                value = earlier + value
        self._updates[name] = (value, adds)

    def add_custom_gradient(
        self, inputs: Sequence[BaseHandle], outputs: Sequence[BaseHandle], backward: Backward
    ) -> None:
        """Trace it now, since whoever differentiates this function may not have its Python."""
        if self._in_custom_gradient:
            return
        cotangents = [self._tracer(next(self._values), each._remote.known) for each in outputs]
        given = self._values_of(cotangents)
        forward, self._nodes, self._in_custom_gradient = self._nodes, [], True
        try:
            with in_mode(Mode(self)):
                found = backward(cotangents)
            gradients = tuple(None if each is None else self._value_of(each)[0] for each in found)
            nodes = tuple(self._nodes)
        finally:
            self._nodes, self._in_custom_gradient = forward, False
        self._custom_gradients.append(
            CustomGradient(
                self._values_of(inputs), self._values_of(outputs), given, nodes, gradients
            )
        )

    def _call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if any(each is function for each in self._calling):
            raise TracingError(
                f"function {getattr(function, '__name__', function)!r:.80} calls itself, and a "
                "graph cannot be recursive; use a loop, or recurse in a plain Python function"
            )
        untouched = Untouched((args, kwargs))
        self._calling.append(function)
        try:
            returned = function(*args, **kwargs)
        finally:
            self._calling.pop()
        untouched.check(returned)
        return unfolded(returned)

    def _feed(self, kind: ArrayType) -> Tracer:
        value = next(self._values)
        self._feeds[value] = kind
        return self._tracer(value, kind)

    def _tracer(self, value: int, known: Any) -> Tracer:
        return Tracer(self._stream, Symbol(self, value, known))

    def _values_of(self, handles: Sequence[BaseHandle]) -> tuple[int, ...]:
        return tuple(self._value_of(each)[0] for each in handles)

    def _value_of(self, given: Any) -> tuple[int, Any]:
        """Return its number, and what an op's rule sees of it."""
        if isinstance(given, BaseHandle) and isinstance(given._remote, Symbol):
            symbol: Any = given._remote
            if symbol.recording is not self:
                raise escaped()
            return symbol.id, symbol.known if isinstance(symbol.known, ArrayType | Spec) else None
        if isinstance(given, BaseHandle):
            return self._constant(given._remote, given._snapshot()), type_of(given)
        if type(given) in (bool, int, float, complex):
            return self._constant((type(given), repr(given)), given), type(given)
        if isinstance(given, nests.Named):
            raise TracingError(given._why_no_array())
        array = to_array(given)
        if array.dtype.hasobject or not array.itemsize:
            return self._constant(object(), array.copy()), operand_of(array)
        # By content, since the function may change one array between two uses.
        data = array.tobytes()
        copy = np.frombuffer(data, array.dtype).reshape(array.shape)
        return self._constant((array.dtype, array.shape, data), copy), operand_of(array)

    def _constant(self, key: object, constant: Any) -> int:
        if key not in self._constant_values:
            value = self._constant_values[key] = next(self._values)
            self._constants[value] = constant
        return self._constant_values[key]
