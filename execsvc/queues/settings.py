"""A queue's settings, and what can be refused from them alone."""

from dataclasses import dataclass
from typing import Any

from execsvc.checks import check_count, check_seconds
from execsvc.errors import AlreadyExistsError, InvalidArgumentError, ResourceExhaustedError
from execsvc.items.spec import check_spec, unpack_spec
from execsvc.wire.limits import MAX_BATCH_ITEMS


@dataclass(frozen=True, slots=True)
class QueueSettings:
    name: str
    capacity: int = 1024
    max_bytes: int = 2**30
    spec: bytes | None = None

    def __post_init__(self) -> None:
        check_count("capacity", self.capacity)
        check_count("max_bytes", self.max_bytes)
        if self.spec is not None:
            unpack_spec(self.spec)

    def check_matches(self, asked: dict[str, Any]) -> None:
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


@dataclass(frozen=True, slots=True)
class BatchRule:
    """How many items a batch wants, and when it settles for fewer."""

    count: int
    within: float | None = None
    exact: bool = False

    @classmethod
    def checked(cls, count: Any, within: Any, exact: Any) -> "BatchRule":
        count = check_count("n", count, most=MAX_BATCH_ITEMS)
        within = check_seconds("within", within)
        if exact and within is not None:
            raise InvalidArgumentError(
                "exact=True asks for a full batch and within= for a short one: give one of them, "
                "and use timeout= to limit the wait for a full batch"
            )
        return cls(count, within, bool(exact))
