"""The one error hierarchy, and its form on the wire."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

INSTANCE_LOST = "lost its instance"
SHUTTING_DOWN = "the daemon is shutting down"
"""In the `UnavailableError` of a daemon that drains. `execsvc check` looks for these words."""


class Error(Exception):
    """The base of every execsvc error."""

    code: ClassVar[str] = "UNKNOWN"
    """The gRPC status name."""

    enqueued: int | None = None
    """From an enqueue call or a writer: how many items the queue accepted."""

    errors: "tuple[Error, ...]" = ()
    """From `Client.sync`: the error of each stream that failed."""

    def copy(self) -> Self:
        """Return an equal error, so that callers never share a traceback."""
        twin = type(self)(*self.args)
        twin.__dict__.update(self.__dict__)
        twin.__cause__ = self.__cause__
        return twin


class CancelledError(Error):
    """The work was cancelled by a token or by its stream."""

    code = "CANCELLED"


class DeadlineExceededError(Error, TimeoutError):
    """The time ran out."""

    code = "DEADLINE_EXCEEDED"


class InvalidArgumentError(Error, ValueError):
    """An argument is wrong, whatever state the daemon is in."""

    code = "INVALID_ARGUMENT"


class NotFoundError(Error):
    """The queue, model or handle does not exist, or no longer does."""

    code = "NOT_FOUND"


class AlreadyExistsError(Error):
    """The name is taken by something with other settings."""

    code = "ALREADY_EXISTS"


class FailedPreconditionError(Error):
    """The call does not fit the present state, such as a closed client."""

    code = "FAILED_PRECONDITION"


class ResourceExhaustedError(Error):
    """A limit would be passed. The message names it."""

    code = "RESOURCE_EXHAUSTED"


class AbortedError(Error):
    """The queue was closed with an error."""

    code = "ABORTED"


class UnavailableError(Error, ConnectionError):
    """The daemon cannot be reached, or stopped answering."""

    code = "UNAVAILABLE"

    item: Any = None
    """From a durable dequeue whose ack may or may not be on disk: what it had received."""

    def __init__(self, *args: object, outcome_unknown: bool = False) -> None:
        super().__init__(*args)
        self.outcome_unknown = outcome_unknown
        """True if the call may have taken effect all the same."""


class UnauthenticatedError(Error):
    """The shared secret is missing or wrong."""

    code = "UNAUTHENTICATED"


class PermissionDeniedError(Error):
    """The caller may not do this."""

    code = "PERMISSION_DENIED"


class UnimplementedError(Error):
    """This daemon does not have the message, protocol version or extra."""

    code = "UNIMPLEMENTED"


class DataLossError(Error):
    """An item was damaged and cannot be read."""

    code = "DATA_LOSS"


class InternalError(Error):
    """A bug in execsvc."""

    code = "INTERNAL"


class QueueClosedError(Error):
    """The queue takes no more items, or has no more to give."""

    code = "OUT_OF_RANGE"


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
_MAX_MESSAGE_CHARACTERS = 8192


def missing_extra(extra: str, purpose: str) -> UnimplementedError:
    """Return the error for an optional dependency that is not installed."""
    return UnimplementedError(
        f"{purpose} needs the {extra!r} extra: run `pip install '.[{extra}]'` "
        "in a checkout of execsvc"
    )


def stale_lease(count: int = 1, among: int = 1) -> FailedPreconditionError:
    which = "the lease has" if among == 1 else f"{count} of these {among} leases have"
    return FailedPreconditionError(
        f"{which} expired or already ended, and another consumer may have had the item since; "
        "ask for a longer ttl, or call extend() in time"
    )


def inherit(error: Error) -> Error:
    """Return the error for a node that cannot run because of `error`. It keeps the type."""
    if error.__cause__ is not None:
        return error
    hint = "a sync lets its stream go on, and failed handles stay failed"
    follower = type(error)(f"an earlier node failed: {error} ({hint})")
    follower.__cause__ = error
    return follower


def error_to_wire(error: Error) -> dict[str, Any]:
    # Messages quote users' text, which may be long or hold lone surrogates.
    message = str(error)[:_MAX_MESSAGE_CHARACTERS].encode(errors="backslashreplace").decode()
    fields: dict[str, Any] = {"code": error.code, "message": message}
    if error.enqueued is not None:
        fields["enqueued"] = error.enqueued
    if isinstance(error, UnavailableError) and error.outcome_unknown:
        fields["outcome_unknown"] = True  # The daemon had passed the call on.
    if isinstance(error.__cause__, Error):
        fields["cause"] = error_to_wire(error.__cause__)
    return fields


def error_from_wire(fields: Mapping[str, Any]) -> Error:
    error = _BY_CODE.get(fields["code"], Error)(fields["message"])
    error.enqueued = fields.get("enqueued")
    if isinstance(error, UnavailableError):
        error.outcome_unknown = fields.get("outcome_unknown") is True
    if "cause" in fields:
        error.__cause__ = error_from_wire(fields["cause"])
    return error
