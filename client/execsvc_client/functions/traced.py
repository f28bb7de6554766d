"""A function for one signature, and the handle by which the daemon knows it."""

import secrets
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from execsvc.graph import nests
from execsvc.graph.checking import infer_types
from execsvc.graph.definition import Definition
from execsvc.graph.packing import to_item
from execsvc.items.arraytype import ArrayType
from execsvc.items.codec import encode
from execsvc.wire.limits import INLINE_BYTES
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.link import Link
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.inputs import cut_holes, split_inputs
from execsvc_client.core.streams.lane import Lane, Node, Remote
from execsvc_client.core.streams.stream import BaseStream


class Traced:
    def __init__(self, definition: Definition, known: Sequence[Any], results: Any) -> None:
        """`results` is a nest like the function's, with None for each array."""
        self.definition = definition
        self.id = secrets.randbits(63)
        self.last_used = 0
        self.remote: Remote | None = None
        self.elsewhere: dict[Link, Remote] = {}
        """Its handles on other workers."""
        self.variable_streams: Sequence[weakref.ref[BaseStream[Any]]] = ()
        self.variables: Iterable[tuple[str | None, str]] = ()
        """The worker and the name of each that it reads or updates."""
        self.watches = False
        self.variants: dict[object, Traced] = {}
        """Traces for calls that give one handle two roles."""
        self._known = known
        self._results = results
        exact = all(type(each) is ArrayType for each in known)
        self._small = exact and sum(each.nbytes for each in known) < INLINE_BYTES

    @classmethod
    def copy_of(cls, definition: Definition, id: int) -> Self:
        types, count = infer_types(definition.graph), definition.result_count
        known = [types[value] for value in definition.graph.fetches[:count]]
        traced = cls(definition, known, nests.rebuild(definition.results, iter([None] * count)))
        traced.id = id
        return traced

    @property
    def is_defined(self) -> bool:
        """Whether it was sent on the present connection, and is not known to have failed."""
        remote = self.remote
        return remote is not None and remote.lane.failed is None and not remote.lane.link.failure

    @property
    def is_spoilt(self) -> bool:
        """Whether a handle that it captured may be lost, so that only a new trace can help."""
        constants: Iterable[Any] = self.definition.graph.constants.values()
        lanes = [each._remote.lane for each in constants if isinstance(each, BaseHandle)]
        refused = self.remote is not None and self.remote.lane.failed is not None
        return any(refused or lane.link.failure is not None for lane in lanes)

    def check_variables(self, stream: BaseStream[Any]) -> None:
        for worker, name in self.variables:
            stream._check_worker(worker, "the function's variable", name)

    def define(self, stream: BaseStream[Any], facts: Mapping[str, Any]) -> Lane:
        self.remote = self.send(stream, facts)
        return stream._lane

    def send(self, stream: BaseStream[Any], facts: Mapping[str, Any]) -> Remote:
        """It needs a stream of its own, where no other node holds it up or fails it."""
        stream._lane.private = True
        carried, holes, remotes = cut_holes(to_item(self.definition), stream._link)
        node = Node("node.define", (holes, {**facts, "id": self.id}), remotes, UNLIMITED)
        return stream._submit(node, (None,), encode(carried))[0]

    def call(
        self, stream: BaseStream[Any], function: Remote, arrays: Sequence[Any], limits: Limits
    ) -> list[BaseHandle]:
        named, _, remotes, carried = split_inputs(arrays, stream._link)
        fields = (function.id, named, len(self._known))
        node = Node("node.call", fields, [function, *remotes], limits, self._small)
        if stream._link.uses_devices:
            stream._placer.place(node, "the function")
        outputs = stream._submit(node, self._known, encode(tuple(carried)) if carried else None)
        return [stream._handle(stream, output) for output in outputs]

    def nest_of(self, outputs: Sequence[BaseHandle]) -> Any:
        return nests.replace_leaves(self._results, self.definition.results, iter(outputs))
