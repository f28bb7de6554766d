"""Functions by name, and the bounded cache of their compiled programs. Any thread may use it."""

import itertools
import secrets
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from execsvc.errors import NotFoundError
from execsvc.graph.definition import Definition, Signature, describe_signature
from execsvc.graph.options import MAX_SIGNATURES, Options
from execsvc_server.functions.program import Program
from execsvc_server.memory.budget import Budget, Charge

MAX_PROGRAMS = 256


class Compiled(NamedTuple):
    program: Program
    facts: dict[str, Any]
    """What `cache_stats` says of it."""
    keeps: object = None
    """The charges of what it holds, such as folded constants."""


class Entry:
    """A function for one signature. It lives while a handle or the library refers to it."""

    def __init__(
        self, label: str, id: int, definition: Definition, options: Options, keeps: object
    ) -> None:
        self.label = label
        self.id = id
        self.definition = definition
        self.options = options
        self.feed_types = tuple(definition.graph.feeds.values())
        self.argument_types = definition.signature[1]
        self.compiled: Compiled | None = None
        self.compiling = threading.Lock()
        self.calls = self.compilations = self.last_used = 0
        self._keeps = keeps

    def stats(self) -> dict[str, Any]:
        compiled = self.compiled
        return {
            "signature": describe_signature(self.definition.signature)[:1000],
            "nodes": len(self.definition.graph.nodes),
            "calls": self.calls,
            "compilations": self.compilations,
            "cached": compiled is not None,
            **({} if compiled is None else compiled.facts),
        }


class _Function(NamedTuple):
    origin: int
    entries: OrderedDict[Signature, Entry]
    charge: Charge


Compiler = Callable[[Entry, Budget], Compiled]


class Library:
    def __init__(self, compile: Compiler) -> None:
        self.context_id = secrets.randbits(63)
        self._compile = compile
        self._by_name: dict[str, _Function] = {}
        self._entries: weakref.WeakSet[Entry] = weakref.WeakSet()
        self._cached: weakref.WeakSet[Entry] = weakref.WeakSet()
        self._uses = itertools.count()
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        return sorted(self._by_name.copy())

    def add(self, entry: Entry, name: str | None, origin: int | None, share: Budget) -> Entry:
        """Return the entry to use. With no `origin`, it is a copy of one that was found here.

        A name belongs to the function that was defined last, so stale code never serves under it.
        """
        signature = entry.definition.signature
        with self._lock:
            function = None if name is None else self._by_name.get(name)
            known = None if function is None else function.entries.get(signature)
            if known is not None and known.id == entry.id:
                return known
            if name is not None and origin is not None:
                if function is None or function.origin != origin:
                    charge = function.charge if function else Charge(share, 1, f"function {name!r}")
                    function = self._by_name[name] = _Function(origin, OrderedDict(), charge)
                function.entries[signature] = entry
                if len(function.entries) > MAX_SIGNATURES:
                    function.entries.popitem(last=False)
            self._entries.add(entry)
        return entry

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

    def program_for(self, entry: Entry, budget: Budget) -> Compiled:
        """Compile it if need be, which may take seconds."""
        entry.last_used = next(self._uses)
        if (compiled := entry.compiled) is not None:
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

    def _keep(self, entry: Entry, compiled: Compiled) -> None:
        with self._lock:
            entry.compiled = compiled
            self._cached.add(entry)
            if len(self._cached) > MAX_PROGRAMS:
                stalest = min(self._cached, key=lambda each: each.last_used)
                stalest.compiled = None
                self._cached.discard(stalest)
