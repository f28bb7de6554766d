"""Matches the tensors that were sent to one daemon with its receives, in either order."""

from collections import deque
from collections.abc import Callable, Collection
from typing import Generic, NamedTuple, TypeVar

from execsvc.errors import Error, InvalidArgumentError, ResourceExhaustedError
from execsvc.wire.limits import MAX_COUNT

T = TypeVar("T")
W = TypeVar("W")
"""Whatever the caller knows a waiter by."""

GLOBAL_STEP = -1
OVERHEAD_BYTES = 1024
"""About what an unclaimed tensor takes besides its data, so that empty ones are bounded too."""
MOST_ABORTED_STEPS = 4096


def check_step(step: object) -> int:
    if step is None:
        return GLOBAL_STEP
    if isinstance(step, bool) or not hasattr(step, "__index__"):
        raise InvalidArgumentError(f"a step must be an int or None, not {step!r:.60}")
    if not 0 <= (number := int(step.__index__())) <= MAX_COUNT:
        advice = "; leave it out for the global rendezvous" if number == GLOBAL_STEP else ""
        raise InvalidArgumentError(f"a step must be from 0 to {MAX_COUNT}, not {number}{advice}")
    return number


def describe_step(step: int) -> str:
    return "the global rendezvous" if step == GLOBAL_STEP else f"step {step}"


class Match(NamedTuple):
    """The receiver is the daemon that holds the table."""

    sender: str
    key: str
    step: int

    def __str__(self) -> str:
        step = "" if self.step == GLOBAL_STEP else f" of step {self.step}"
        return f"key {self.key!r:.200}{step} from {self.sender!r}"


class Rendezvous(Generic[T, W]):
    """A match has tensors or waiters, never both, and each are served in order."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.nbytes = self.unclaimed = self.waiting = 0
        self._tensors: dict[Match, deque[tuple[T, int]]] = {}
        self._waiters: dict[Match, dict[W, None]] = {}
        self._aborted: dict[int, Error] = {}
        self._incarnations: dict[str, int] = {}

    @property
    def active_steps(self) -> int:
        return len({match.step for match in (*self._tensors, *self._waiters)})

    @property
    def matches(self) -> Collection[Match]:
        """Those that have unclaimed tensors."""
        return self._tensors.keys()

    def held(self, match: Match) -> tuple[int, int]:
        """Return how many tensors it has, and their bytes."""
        tensors = self._tensors.get(match, ())
        return len(tensors), sum(nbytes for _, nbytes in tensors)

    def put(self, match: Match, tensor: T, nbytes: int) -> W | None:
        """Return the waiter that gets it, or else keep it."""
        self._check_step(match.step)
        if waiters := self._waiters.get(match):
            waiter = next(iter(waiters))
            self.withdraw(match, waiter)
            return waiter
        nbytes += OVERHEAD_BYTES
        if nbytes > self.max_bytes:
            raise ResourceExhaustedError(
                f"{match} needs {nbytes} bytes, more than all the receiver's max_rendezvous_bytes "
                f"of {self.max_bytes}; raise that, or start the receive before the send"
            )
        if self.nbytes + nbytes > self.max_bytes:
            raise ResourceExhaustedError(
                f"{match} needs {nbytes} bytes, but {self.unclaimed} tensors that nobody has "
                f"received take {self.nbytes} of the receiver's max_rendezvous_bytes of "
                f"{self.max_bytes}; receive them, abort their steps, or raise max_rendezvous_bytes"
            )
        self._tensors.setdefault(match, deque()).append((tensor, nbytes))
        self.nbytes += nbytes
        self.unclaimed += 1
        return None

    def take(self, match: Match) -> T | None:
        self._check_step(match.step)
        if (tensors := self._tensors.get(match)) is None:
            return None
        tensor, nbytes = tensors.popleft()
        if not tensors:
            del self._tensors[match]
        self.nbytes -= nbytes
        self.unclaimed -= 1
        return tensor

    def wait(self, match: Match, waiter: W) -> None:
        """Only after `take` has found nothing."""
        self._waiters.setdefault(match, {})[waiter] = None
        self.waiting += 1

    def withdraw(self, match: Match, waiter: W) -> None:
        if waiter in (waiters := self._waiters.get(match, {})):
            del waiters[waiter]
            self.waiting -= 1
            if not waiters:
                del self._waiters[match]

    def abort(self, step: int, error: Error) -> list[W]:
        """Return who must fail. So must whoever comes later, until a `reset`."""
        self._aborted.setdefault(step, error)
        if len(self._aborted) > MOST_ABORTED_STEPS:
            del self._aborted[next(iter(self._aborted))]
        return self._drop(lambda match: match.step == step)

    def reset(self, step: int | None) -> list[W]:
        """Make a step as new, or with None all of them. Return who must fail."""
        if step is None:
            self._aborted.clear()
        else:
            self._aborted.pop(step, None)
        return self._drop(lambda match: step in (None, match.step))

    def meet(self, sender: str, incarnation: int) -> list[W]:
        """Drop what an earlier incarnation sent. Return who waited for that one."""
        before = self._incarnations.get(sender, incarnation)
        self._incarnations[sender] = incarnation
        return [] if before == incarnation else self._drop(lambda match: match.sender == sender)

    def dismiss(self) -> list[W]:
        """Return all who wait, and keep the tensors."""
        waiters, self._waiters, self.waiting = self._waiters, {}, 0
        return [waiter for each in waiters.values() for waiter in each]

    def _check_step(self, step: int) -> None:
        if step in self._aborted:
            raise self._aborted[step].copy()

    def _drop(self, applies: Callable[[Match], bool]) -> list[W]:
        for match in list(filter(applies, self._tensors)):
            tensors = self._tensors.pop(match)
            self.nbytes -= sum(nbytes for _, nbytes in tensors)
            self.unclaimed -= len(tensors)
        matches = list(filter(applies, self._waiters))
        waiters = [waiter for match in matches for waiter in self._waiters.pop(match)]
        self.waiting -= len(waiters)
        return waiters
