"""Makes methods that block out of exchanges."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from execsvc_client.blocking.driver import run
from execsvc_client.core.binding import standing_for
from execsvc_client.core.party import Steps

P = ParamSpec("P")
T = TypeVar("T")
FaceT = TypeVar("FaceT")


def blocking(exchange: Callable[P, Steps[T]]) -> Callable[P, T]:
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        # No call may follow: Ctrl-C striking there would lose a dequeued item.
        return run(exchange(*args, **kwargs))

    return standing_for(exchange, call)


def blocking_into(
    kind: Callable[[T], FaceT], exchange: Callable[P, Steps[T]]
) -> Callable[P, FaceT]:
    """For an exchange whose result the class `kind` wraps."""

    def call(*args: P.args, **kwargs: P.kwargs) -> FaceT:
        return kind(run(exchange(*args, **kwargs)))

    return standing_for(exchange, call, kind)
