"""Things with names, for which a caller can wait."""

import heapq
from collections import defaultdict
from typing import Generic, TypeVar

from execsvc.errors import DeadlineExceededError, Error, NotFoundError
from execsvc_server.runtime.jobs import Event, Steps

T = TypeVar("T")

_NAMES_IN_AN_ERROR = 10


class Directory(Generic[T]):
    def __init__(self, kind: str, advice: str) -> None:
        self.by_name: dict[str, T] = {}
        self._kind = kind
        self._advice = advice
        self._interruption: Error | None = None
        self._waiting: defaultdict[str, dict[Event, None]] = defaultdict(dict)

    def add(self, name: str, thing: T) -> None:
        self.by_name[name] = thing
        for event in list(self._waiting.get(name, ())):
            event.set()

    def find(self, name: str) -> T:
        if name not in self.by_name:
            raise self._missing(name)
        return self.by_name[name]

    def stop_waiting(self, error: Error) -> None:
        self._interruption = error
        for event in [event for events in self._waiting.values() for event in events]:
            event.set()

    def wait_for(self, name: str, wait: bool) -> Steps[T]:
        if wait and name not in self.by_name:
            event = Event()
            self._waiting[name][event] = None
            try:
                yield event
            except DeadlineExceededError:
                raise self._missing(name) from None
            finally:
                del self._waiting[name][event]
                if not self._waiting[name]:
                    del self._waiting[name]
            if self._interruption is not None:
                raise self._interruption.copy()
        return self.find(name)

    def _missing(self, name: str) -> NotFoundError:
        known = heapq.nsmallest(_NAMES_IN_AN_ERROR, self.by_name)
        others = f" (the daemon has {', '.join(map(repr, known))})" if known else ""
        return NotFoundError(f"there is no {self._kind} named {name!r}{others}; {self._advice}")
