"""A queue's settings, and what can be refused from them alone."""

import dataclasses
import math
import numbers
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from execsvc.checks import check_count, check_lifetime, check_name, check_seconds
from execsvc.errors import AlreadyExistsError, InvalidArgumentError, ResourceExhaustedError
from execsvc.items.spec import check_spec, unpack_spec
from execsvc.queues.entries import ItemId, Rank, Tags
from execsvc.wire.limits import MAX_BATCH_ITEMS, MAX_COUNT, MAX_NAME_CHARACTERS

Order = Literal["fifo", "priority", "shuffle"]
OnFull = Literal["block", "drop_oldest"]


@dataclass(frozen=True, slots=True)
class QueueSettings:
    name: str
    capacity: int = 1024
    max_bytes: int = 2**30
    spec: bytes | None = None
    durable: bool = False
    order: Order = "fifo"
    on_full: OnFull = "block"
    max_age: float | None = None
    max_attempts: int | None = None
    dead_letter: str | None = None
    dedupe_window: int = 100_000
    exclusive: bool = False
    writers: int | None = None

    @classmethod
    def for_new_queue(cls, name: str, asked: Mapping[str, Any]) -> "QueueSettings":
        """Complete settings that `check_settings` has passed, or refuse their combination."""
        settings = cls(name, **asked)
        if settings.max_attempts is not None and settings.dead_letter is None:
            dead_letter = check_name("default dead-letter queue (NAME.dead)", f"{name}.dead")
            settings = dataclasses.replace(settings, dead_letter=dead_letter)
        if (conflict := settings._conflict()) is not None:
            raise InvalidArgumentError(f"cannot create queue {name!r}: {conflict}")
        return settings

    @property
    def is_ranked(self) -> bool:
        return self.order != "fifo"

    @property
    def drops_by_age(self) -> bool:
        return self.on_full == "drop_oldest" or self.max_age is not None

    def as_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def check_matches(self, asked: Mapping[str, Any]) -> None:
        """Refuse to open the queue for a caller who asked for other settings."""
        for setting, value in asked.items():
            actual = getattr(self, setting)
            if value == actual:
                continue
            if setting == "spec":
                value, actual = unpack_spec(value), actual and unpack_spec(actual)
            raise AlreadyExistsError(
                f"queue {self.name!r} exists with {setting}={actual!r}, not {value!r}; "
                f"leave {setting} out to open it as it is"
            )

    def check_item(self, layout: bytes, nbytes: int) -> None:
        if self.spec is not None:
            try:
                check_spec(self.spec, layout)
            except InvalidArgumentError as error:
                raise InvalidArgumentError(f"queue {self.name!r}: {error}") from None
        if nbytes > self.max_bytes:
            raise ResourceExhaustedError(
                f"queue {self.name!r} refused an item of {nbytes} bytes because its max_bytes is "
                f"{self.max_bytes}; split the item or create the queue with a larger max_bytes"
            )

    def check_dead_letter_queue(self, dead: "QueueSettings") -> None:
        if self.durable and not dead.durable:
            reason = "it is not durable, so a restart would lose the items"
        elif dead.spec is not None and dead.spec != self.spec:
            reason = "it has another spec"
        else:
            return
        raise InvalidArgumentError(
            f"queue {dead.name!r} cannot be the dead_letter of queue {self.name!r}: {reason}"
        )

    def tags_for(self, id: Any, priority: Any) -> Tags | None:
        if id is None and priority is None:
            return None
        return Tags(self.check_id(id), self.check_priority(priority))

    def check_priority(self, priority: Any) -> Rank | None:
        if priority is None:
            return None
        if self.order != "priority":
            raise InvalidArgumentError(
                f"queue {self.name!r} has order={self.order!r}, and so takes no priority; "
                'create it with order="priority"'
            )
        if isinstance(priority, numbers.Integral):
            return check_count("priority", priority, least=-MAX_COUNT - 1)
        if not isinstance(priority, numbers.Real) or math.isnan(priority):
            raise InvalidArgumentError(f"priority must be a number, not {priority!r:.80}")
        return float(priority)

    def check_id(self, id: Any) -> ItemId | None:
        if id is None:
            return None
        if isinstance(id, str) and 0 < len(id) <= MAX_NAME_CHARACTERS and _is_unicode(id):
            return str(id)
        if isinstance(id, numbers.Integral) and not isinstance(id, bool):
            return check_count("id", operator.index(id), least=-MAX_COUNT - 1)
        raise InvalidArgumentError(
            f"an item's id must be an int, or a str of 1 to {MAX_NAME_CHARACTERS} Unicode "
            f"characters, not {id!r:.80}"
        )

    def _conflict(self) -> str | None:
        if self.durable and self.exclusive:
            return "a durable queue outlives every client, and an exclusive one goes with its own"
        if self.durable and self.is_ranked and self.drops_by_age:
            dropping = "on_full='drop_oldest'" if self.max_age is None else "max_age"
            return (
                f"a durable queue keeps its backlog in one order, but order={self.order!r} and "
                f"{dropping} need two; leave out one of the three"
            )
        if self.dead_letter is not None and self.max_attempts is None:
            return "dead_letter needs max_attempts, which says when an item goes there"
        if self.dead_letter == self.name:
            return "dead_letter must name another queue"
        return None


def check_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check each setting by itself, and leave out those that are None."""
    return {key: _check_setting(key, value) for key, value in given.items() if value is not None}


def _check_setting(setting: str, value: Any) -> Any:
    match setting:
        case "max_bytes" if isinstance(value, str):
            from execsvc.units import parse_size  # Few clients need its patterns compiled.

            try:
                return check_count(setting, parse_size(value))
            except InvalidArgumentError as error:
                raise InvalidArgumentError(f"{setting}: {error}") from None
        case "capacity" | "max_bytes" | "max_attempts" | "writers":
            return check_count(setting, value)
        case "dedupe_window":
            return check_count(setting, value, least=0)
        case "durable" | "exclusive":
            return _check_choice(setting, value, (True, False))
        case "order":
            return _check_choice(setting, value, get_args(Order))
        case "on_full":
            return _check_choice(setting, value, get_args(OnFull))
        case "max_age":
            return check_lifetime(setting, value)
        case "dead_letter":
            return check_name("dead-letter queue", value)
        case "spec" if isinstance(value, bytes):
            unpack_spec(value)
            return value
    raise InvalidArgumentError(f"a queue has no setting {setting!r:.80} that takes {value!r:.80}")


def _is_unicode(text: str) -> bool:
    return text.isascii() or text.encode(errors="replace").decode() == text


def _check_choice(setting: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if not isinstance(value, str | int) or value not in choices:
        options = " or ".join(map(repr, choices))
        raise InvalidArgumentError(f"{setting} must be {options}, not {value!r:.80}")
    return choices[choices.index(value)]


@dataclass(frozen=True, slots=True)
class BatchRule:
    """How many items a batch wants, and when it settles for fewer."""

    count: int
    within: float | None = None
    exact: bool = False
    for_leases: bool = False
    """An item that has failed before then comes alone, so that it cannot fail others with it."""

    @classmethod
    def checked(cls, count: Any, within: Any, exact: Any, for_leases: bool = False) -> "BatchRule":
        count = check_count("n", count, most=MAX_BATCH_ITEMS)
        within = check_seconds("within", within)
        if exact and within is not None:
            raise InvalidArgumentError(
                "exact=True asks for a full batch and within= for a short one: give one of them, "
                "and use timeout= to limit the wait for a full batch"
            )
        return cls(count, within, bool(exact), for_leases)
