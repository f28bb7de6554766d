"""A function that is traced for each signature, and then runs in the daemon as one node."""

import inspect
import itertools
import os
import secrets
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, Self

from execsvc.checks import check_name
from execsvc.errors import InvalidArgumentError
from execsvc.graph import nests
from execsvc.graph.definition import Signature, describe_signature
from execsvc.graph.options import MAX_SIGNATURES, Options
from execsvc.graph.packing import from_item
from execsvc.items.codec import decode
from execsvc_client.core.calls import Call, request
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.source import LinkSource, open_link
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.lane import Lane, Remote
from execsvc_client.core.streams.modes import MODE, Mode, in_mode
from execsvc_client.core.streams.stream import BaseStream
from execsvc_client.core.tokens import BaseToken
from execsvc_client.functions.arguments import split_call
from execsvc_client.functions.own_streams import NewStream, OwnStreams
from execsvc_client.functions.recording import Recording
from execsvc_client.functions.replay import replay
from execsvc_client.functions.sharing import key_of, sharing_of, with_sharing
from execsvc_client.functions.traced import Traced

_uses = itertools.count()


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
        self._python = python
        self._source = source
        self._new_stream = new_stream
        self._options = options
        self._origin = secrets.randbits(63)
        """By this the daemon tells one function's signatures from another's."""
        self._traced: dict[Signature, Traced] = {}
        self._defining: weakref.WeakSet[Lane] = weakref.WeakSet()
        self._own_streams = OwnStreams(new_stream)
        self._locks: dict[int, threading.RLock] = {}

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
        if inspect.iscoroutinefunction(python):
            raise InvalidArgumentError("a traced function never waits, so it cannot be async")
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

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run on the stream of the first handle, or else on one that `OwnStreams` chooses."""
        leaves = [*args[:1]]
        if not (args and isinstance(args[0], BaseHandle)):
            nests.flatten((args, kwargs), leaves, sort_keys=False)
        for leaf in leaves:
            if isinstance(leaf, BaseHandle):
                return self._run(leaf._stream, args, kwargs, UNLIMITED)
        for leaf in leaves:
            if hasattr(leaf, "dense"):  # A sparse gradient's parts are handles.
                return self._run(leaf.values._stream, args, kwargs, UNLIMITED)
        return self._run(None, args, kwargs, UNLIMITED)

    def _run(self, stream: BaseStream[Any] | None, args: Any, kwargs: Any, limits: Limits) -> Any:
        mode = MODE.get()
        if mode is not None and mode.recording is not None and self._python is not None:
            return mode.recording.inline(self._python, args, kwargs)
        if stream is not None and stream._link.custom_devices is not None:
            from execsvc_client.devices.dispatch import call

            if (made := call(stream, self, args, kwargs, limits)) is not NotImplemented:
                return made
        given, signature, arrays = split_call(args, kwargs)
        traced = self._traced.get(signature)
        if traced is None or not traced.is_defined:
            with self._lock():
                traced = self._trace(given, signature, stream)
                if mode is None and not traced.is_defined:
                    self._define(traced)
        traced.last_used = next(_uses)
        if traced.watches:
            traced = self._variant(traced, given, arrays, defines=mode is None)
        if stream is None:
            stream = self._own_streams.choose(traced)
        if traced.variables and (mode is None or mode.recording is None):
            traced.check_variables(stream)
        if mode is not None:
            return traced.nest_of(replay(stream, traced.definition, arrays, limits))
        function = traced.remote
        if function is None or function.lane.link is not stream._link:
            function = self._on_another_worker(traced, stream)
        return traced.nest_of(traced.call(stream, function, arrays, limits))

    def _trace(
        self, given: Any, signature: Signature, stream: BaseStream[Any] | None = None
    ) -> Traced:
        """Hold the lock."""
        if (traced := self._traced.get(signature)) is not None and not traced.is_spoilt:
            return traced
        if self._python is None:
            raise InvalidArgumentError(
                f"function {self.name!r} was not traced for {describe_signature(signature)}, "
                f"but for {', '.join(self.signatures):.1000}; only its author can trace it anew"
            )
        traced = _record(stream or self._own_streams.ordered(), self._python, given, signature)
        traced.last_used = next(_uses)
        self._traced[signature] = traced
        if len(self._traced) > MAX_SIGNATURES:
            del self._traced[min(self._traced, key=lambda each: self._traced[each].last_used)]
            warnings.warn(
                f"function {self._label!r} was traced for more than {MAX_SIGNATURES} signatures; "
                "pad arrays to fewer shapes, and pass a number that changes as a NumPy scalar",
                stacklevel=4,
            )
        return traced

    def _variant(self, traced: Traced, given: Any, arrays: Any, defines: bool) -> Traced:
        """It has the signature of `traced`, so it stays out of the library."""
        sharing = sharing_of(arrays, traced.definition.graph)
        if not sharing or self._python is None:
            return traced
        with self._lock():
            key, variants = key_of(sharing), traced.variants
            variant = variants.pop(key, None)
            if variant is None or variant.is_spoilt:
                python, stream = with_sharing(self._python, sharing), self._own_streams.ordered()
                variant = _record(stream, python, given, traced.definition.signature)
            variants[key] = variant
            if len(variants) > MAX_SIGNATURES:
                del variants[next(iter(variants))]
            if defines and not variant.is_defined:
                variant.define(self._new_stream(), self._unlisted(variant))
        return variant

    def _on_another_worker(self, traced: Traced, stream: BaseStream[Any]) -> Remote:
        link = stream._link
        link.check()
        # Either link may still be connecting, as after a fork.
        ends = (link.facts or stream._source.facts, self._source.link().facts or self._source.facts)
        if not all(facts.get("worker") for facts in ends):
            raise InvalidArgumentError("the function belongs to another client; use get_function")
        with self._lock():
            there = traced.elsewhere.get(link)
            if there is None or there.lane.failed is not None:
                there = traced.send(stream._another(), self._unlisted(traced))
                live = {key: each for key, each in traced.elsewhere.items() if not key.failure}
                traced.elsewhere = live | {link: there}
        return there

    def _unlisted(self, traced: Traced) -> dict[str, Any]:
        """The facts of a definition that stays out of the library."""
        facts = {"name": None, "label": self._label, "origin": traced.id, "copy": False}
        return facts | self._options._asdict()

    def _listed(self) -> dict[str, Any]:
        facts = {"name": self.name, "label": self._label, "origin": self._origin}
        return facts | {"copy": self._python is None, **self._options._asdict()}

    def _define(self, traced: Traced) -> Lane:
        """Hold the lock."""
        lane = traced.define(self._new_stream(), self._listed())
        self._defining.add(lane)
        return lane

    def _trace_ahead(
        self,
        *args: Any,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
        **kwargs: Any,
    ) -> Steps[Self]:
        """Define it in the daemon for these arguments without running it. A Spec is as an array."""
        yield from self._register(args, kwargs, Limits(timeout, cancel))
        return self

    def _register(self, args: Any, kwargs: Any, limits: Limits) -> Steps[None]:
        yield from open_link(self._source, limits)
        with in_mode(Mode()), self._lock():
            given, signature, _ = split_call(args, kwargs, takes_specs=True)
            # Even if it was sent before, since another function may have taken the name.
            lane = self._define(self._trace(given, signature))
        yield from _defined(lane, limits)

    def _register_all(self, limits: Limits) -> Steps[None]:
        yield from open_link(self._source, limits)
        with self._lock():
            lanes = [self._define(each) for each in self._traced.values() if not each.is_spoilt]
        for lane in lanes:
            yield from _defined(lane, limits)

    def _delete(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Forget its traces, and take its name out of the daemon's library."""
        limits = Limits(timeout, cancel)
        link = yield from open_link(self._source, limits)
        with self._lock():
            self._traced.clear()
            lanes = [lane for lane in self._defining if lane.link is link]
        for lane in lanes:  # One that is still on its way would bring the name back.
            yield from lane.sync(lane.submitted, limits, limits)
        if self.name is not None:
            yield from request(link, "function.delete", limits, self.name)

    def _adopt(self, limits: Limits) -> Steps[None]:
        """Take every definition that the daemon's library has under this name."""
        link = yield from open_link(self._source, limits)
        call, worker = Call(link), (link.facts or {}).get("worker")
        yield from call.make("function.get", limits, (self.name,))
        for layout, body, *_ in call.items:
            id, options, item = decode(layout, body)
            definition = from_item(item)
            self._traced[definition.signature] = traced = Traced.copy_of(definition, id)
            names = (*definition.reads, *(update.variable for update in definition.updates))
            traced.variables = {(worker, name) for name in names}
            self._options = Options.checked(options["jit"], options["optimizers"])

    @property
    def _label(self) -> str:
        return self.name or str(getattr(self._python, "__name__", "function"))[:255]

    def _lock(self) -> threading.RLock:
        """One for each process: at a fork, a thread that the child lacks may hold the parent's."""
        return self._locks.setdefault(os.getpid(), threading.RLock())


def _record(
    stream: BaseStream[Any], python: Callable[..., Any], given: Any, signature: Signature
) -> Traced:
    recording = Recording(stream)
    traced = Traced(*recording.trace(python, given, signature))
    traced.variable_streams, traced.watches = recording.variable_streams, recording.watches
    traced.variables = recording.variables
    return traced


def _defined(lane: Lane, limits: Limits) -> Steps[None]:
    """The stream is never resumed, so that its failure keeps the definition from being used."""
    if (error := (yield from lane.sync(lane.submitted, limits, limits))) is not None:
        raise error
