"""How an exchange, written once with its public signature, becomes a method of a face."""

import functools
from collections.abc import Callable
from types import FunctionType, NoneType
from typing import Any, ForwardRef, TypeVar, cast, get_args

from execsvc_client.core.party import Steps

CallT = TypeVar("CallT", bound=Callable[..., Any])


def standing_for(exchange: Callable[..., Steps[Any]], call: CallT, returns: object = None) -> CallT:
    """Give `call` the exchange's parameters and docstring. Assign the result in a class body.

    `returns` is the type of its result, where that is not the result of the steps.
    """
    # `inspect.signature` reads the wrapped function, so wrap a copy that has the face's result.
    # Making a `__signature__` for each method instead would add milliseconds to every import.
    shown = FunctionType(exchange.__code__, exchange.__globals__, closure=exchange.__closure__)
    shown.__defaults__, shown.__kwdefaults__ = exchange.__defaults__, exchange.__kwdefaults__
    shown.__annotations__ = {**exchange.__annotations__, "return": returns or _result_of(exchange)}
    functools.update_wrapper(call, shown)
    return cast(CallT, _Unnamed(exchange, call))


def _result_of(exchange: Callable[..., Steps[Any]]) -> object:
    result = get_args(exchange.__annotations__["return"])[-1]
    if isinstance(result, ForwardRef):
        return result.__forward_arg__
    return None if result is NoneType else result


class _Unnamed:
    """Learns the method's public name as its class is made, and leaves a plain function there."""

    def __init__(self, exchange: Callable[..., Any], call: Callable[..., Any]) -> None:
        self._exchange = exchange
        self._call = call

    def __set_name__(self, owner: type, name: str) -> None:
        call = self._call
        call.__module__, call.__name__ = owner.__module__, name
        call.__qualname__ = f"{owner.__qualname__}.{name}"
        self._exchange.__qualname__ = name  # The TypeError for a wrong argument quotes this.
        setattr(owner, name, call)
