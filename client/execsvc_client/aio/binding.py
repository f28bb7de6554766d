"""Makes methods that are awaited out of exchanges."""

from collections.abc import Callable, Coroutine, Generator
from types import GenericAlias, TracebackType
from typing import TYPE_CHECKING, Any, Generic, NoReturn, ParamSpec, TypeVar

from execsvc_client.aio.driver import run
from execsvc_client.core.binding import standing_for
from execsvc_client.core.party import Steps

P = ParamSpec("P")
T = TypeVar("T")
FaceT = TypeVar("FaceT")


def awaited(exchange: Callable[P, Steps[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return await run(exchange(*args, **kwargs))

    return standing_for(exchange, call)


def awaited_into(
    kind: Callable[[T], FaceT], exchange: Callable[P, Steps[T]]
) -> Callable[P, Coroutine[Any, Any, FaceT]]:
    """For an exchange whose result the class `kind` wraps."""

    async def call(*args: P.args, **kwargs: P.kwargs) -> FaceT:
        return kind(await run(exchange(*args, **kwargs)))

    return standing_for(exchange, call, kind)


class Entering(Generic[FaceT]):
    """Use it with `async with`, or await it. Nothing happens until then."""

    def __init__(self, begin: Callable[[], Coroutine[Any, Any, FaceT]]) -> None:
        self._begin = begin

    def __await__(self) -> Generator[Any, None, FaceT]:
        return self._begin().__await__()

    async def __aenter__(self) -> FaceT:
        entered = await self
        self._entered: Any = entered
        return entered

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._entered.__aexit__(kind, error, traceback)

    if not TYPE_CHECKING:  # Or a type checker would let every attribute pass.

        def __getattr__(self, name: str) -> NoReturn:
            raise AttributeError(f"await this, or enter it with `async with`, to use {name!r}")


def entered(
    kind: Callable[[T], FaceT], exchange: Callable[P, Steps[T]]
) -> Callable[P, Entering[FaceT]]:
    """Like `awaited_into`, where `kind` is a context manager. The exchange must be a generator."""

    def call(*args: P.args, **kwargs: P.kwargs) -> Entering[FaceT]:
        exchange(*args, **kwargs).close()  # Wrong arguments are refused here, as by any function.

        async def begin() -> FaceT:
            return kind(await run(exchange(*args, **kwargs)))

        return Entering(begin)

    method = standing_for(exchange, call, GenericAlias(Entering, kind))
    call.__doc__ = f"{call.__doc__}\n\nUse the result with `async with`, or await it."
    return method
