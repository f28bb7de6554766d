"""Functions by name, and the bounded cache of their compiled programs. Any thread may use it."""

import itertools
import secrets
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from execsvc.errors import NotFoundError
from execsvc.graph.checking import infer_types
from execsvc.graph.definition import Definition, Signature, describe_signature
from execsvc.graph.graph import Graph
from execsvc.graph.options import MAX_SIGNATURES, Options
from execsvc.items.arraytype import ArrayType
from execsvc_server.functions.program import Program
from execsvc_server.memory.budget import Budget, Charge

MAX_PROGRAMS = 256


class Compiled(NamedTuple):
    program: Program
    graph: Graph
    """As the optimizers left it."""
    placed: dict[str, Any]
    """By name, its programs for the devices that run it op by op."""
    facts: dict[str, Any]
    """What `cache_stats` says of it."""
    keeps: object = None
    """The charges of what it holds, such as folded constants."""


class Packed(NamedTuple):
    """A definition as it came, which spares a durable pipe packing it again on the loop."""

    item: tuple[bytes, list[Any]]
    nbytes: int


class Entry:
    """A function for one signature. It lives while a handle or the library refers to it."""

    def __init__(
        self,
        label: str,
        id: int,
        definition: Definition,
        packed: Packed,
        options: Options,
        keeps: object,
    ) -> None:
        """This takes time in the size of the definition, so that no later use of it need."""
        self.label = label
        self.id = id
        self.definition = definition
        self.packed = packed
        self.options = options
        self.signature_text = describe_signature(definition.signature)[:1000]
        self.result_bytes = _result_bytes(definition)
        """None if that depends on the data."""
        self.feed_types = tuple(definition.graph.feeds.values())
        self.arrays_passed = len(self.feed_types) + len(definition.graph.fetches)
        self.argument_types = definition.signature[1]
        self.compiled: Compiled | None = None
        self.compiling = threading.Lock()
        self.calls = self.compilations = self.last_used = 0
        self._keeps = keeps

    def stats(self) -> dict[str, Any]:
        compiled = self.compiled
        return {
            "signature": self.signature_text,
            "nodes": len(self.definition.graph.nodes),
            "calls": self.calls,
            "compilations": self.compilations,
            "cached": compiled is not None,
            **({} if compiled is None else compiled.facts | compiled.program.stats()),
        }


def _result_bytes(definition: Definition) -> int | None:
    types = infer_types(definition.graph)
    kinds = [types[value] for value in definition.graph.fetches[: definition.result_count]]
    if any(kind is None for kind in kinds):
        return None
    return sum(kind.nbytes for kind in kinds if isinstance(kind, ArrayType))


class Source(NamedTuple):
    """Where a definition comes from."""

    name: str | None
    origin: int
    """The same for all signatures of one function."""
    is_copy: bool = False
    """Of what was found here, so it claims no name."""
    arrival: int = -1
    """Definitions are checked side by side, so they may not finish in the order that they came."""


class _Function:
    def __init__(self, origin: int, charge: Charge) -> None:
        self.origin = origin
        self.charge = charge
        self.arrival = -1
        self.entries: dict[Signature, Entry] = {}


class Library:
    def __init__(self, compile: Callable[[Entry, Budget], Compiled]) -> None:
        self.context_id = secrets.randbits(63)
        self.arrivals = itertools.count()
        self.on_change: Callable[[str], None] = lambda name: None
        self._compile = compile
        self._by_origin: weakref.WeakValueDictionary[tuple[int, Signature], Entry]
        self._by_origin = weakref.WeakValueDictionary()
        self._by_name: dict[str, _Function] = {}
        self._entries: weakref.WeakSet[Entry] = weakref.WeakSet()
        self._cached: weakref.WeakSet[Entry] = weakref.WeakSet()
        self._uses = itertools.count()
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        return sorted(self._by_name.copy())

    def add(self, entry: Entry, source: Source, share: Budget) -> Entry:
        """Return the entry to use, which for a copy may be the original."""
        signature, name = entry.definition.signature, source.name
        with self._lock:
            function = None if name is None else self._by_name.get(name)
            known = None if function is None else function.entries.get(signature)
            if known is not None and known.id == entry.id:
                entry = known
            entry.last_used = next(self._uses)
            if name is not None and not source.is_copy:
                self._publish(entry, name, source, share)
            self._entries.add(entry)
            self._by_origin[source.origin, signature] = entry
        if name is not None and entry is not known and not source.is_copy:
            self.on_change(name)
        return entry

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def origin_of(self, name: str) -> int:
        return self._by_name[name].origin

    def traced_for(self, origin: int, signature: Signature) -> Entry | None:
        with self._lock:
            return self._by_origin.get((origin, signature))

    def find(self, name: str) -> list[Entry]:
        with self._lock:
            if name in self._by_name:
                return list(self._by_name[name].entries.values())
        raise NotFoundError(
            f"there is no function named {name!r:.300}; one enters the library when it has first "
            "run, or with its trace() method"
        )

    def delete(self, name: str) -> None:
        with self._lock:
            self._by_name.pop(name, None)
        self.on_change(name)

    def program_for(self, entry: Entry, budget: Budget, seen: Compiled | None) -> Compiled:
        """Compile it if need be, which may take seconds. One `seen` serves even if evicted."""
        entry.last_used = next(self._uses)
        if (compiled := seen or entry.compiled) is not None:
            return compiled
        with entry.compiling:
            if (compiled := entry.compiled) is None:
                compiled = self._compile(entry, budget)
                entry.compilations += 1
                self._keep(entry, compiled)
        return compiled

    def clear_caches(self) -> None:
        with self._lock:
            for entry in self._cached:
                entry.compiled = None
            self._cached.clear()
        self.context_id = secrets.randbits(63)

    def entries(self) -> list[Entry]:
        with self._lock:
            return list(self._entries)

    def _publish(self, entry: Entry, name: str, source: Source, share: Budget) -> None:
        """A name belongs to the function that was sent last, and has only its signatures."""
        function = self._by_name.get(name)
        if function is None:
            function = _Function(source.origin, Charge(share, 1, f"function {name!r}"))
        elif function.origin != source.origin:
            if source.arrival < function.arrival:
                return
            function = _Function(source.origin, function.charge)
        self._by_name[name] = function
        function.arrival = max(function.arrival, source.arrival)
        function.entries[entry.definition.signature] = entry
        if len(function.entries) > MAX_SIGNATURES:
            entries = function.entries
            del entries[min(entries, key=lambda signature: entries[signature].last_used)]

    def _keep(self, entry: Entry, compiled: Compiled) -> None:
        with self._lock:
            entry.compiled = compiled
            self._cached.add(entry)
            if len(self._cached) > MAX_PROGRAMS:
                stalest = min(self._cached, key=lambda each: each.last_used)
                stalest.compiled = None
                self._cached.discard(stalest)
