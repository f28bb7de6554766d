"""Functions that bring their own gradient."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc_client.autodiff.ops import StreamOps
from execsvc_client.autodiff.tape import Tape
from execsvc_client.autodiff.values import (
    NUMBERS,
    ValueType,
    leaves_along,
    leaves_of,
    map_leaves,
    may_be_trainable,
    with_leaves,
)
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.modes import Mode, current_mode, declare_custom_gradient, in_mode


def custom_gradient(fn: Callable[..., tuple[Any, Callable[..., Any]]]) -> Callable[..., Any]:
    """Decorate a function that returns `(outputs, backward)`, so that it returns the outputs.

    `backward` takes a gradient for each output, and returns one, or None, for each positional
    argument. No gradient reaches a keyword argument, or anything that `fn` captures or reads.
    """
    if not callable(fn):
        raise InvalidArgumentError(f"custom_gradient needs a callable, not {fn!r:.80}")
    label = str(getattr(fn, "__name__", "the function"))

    @functools.wraps(fn)
    def with_gradient(*args: Any, **kwargs: Any) -> Any:
        inputs = [each._snapshot() for each in leaves_of(args) if isinstance(each, BaseHandle)]
        with in_mode(_mode_for_body()):
            results, backward = _checked(label, fn(*map_leaves(_own, args), **kwargs))
        mode = current_mode()
        if mode.recording is None and not mode.observers:
            return map_leaves(_own, results)
        outputs = [each._stream.run("stop_gradient", each) for each in leaves_of(results)]
        rule = _Rule(label, backward, args, results, StreamOps(outputs[0]._stream))
        declare_custom_gradient(inputs, outputs, rule)
        return with_leaves(results, outputs)

    return with_gradient


class _Rule:
    """Adapts the user's `backward`, which deals in nests. It keeps no argument or result."""

    def __init__(
        self, label: str, backward: Callable[..., Any], args: Any, results: Any, xp: StreamOps
    ) -> None:
        self._what = f"the gradient from {label}'s backward function"
        self._backward = backward
        self._arguments = map_leaves(_Argument, args[0] if len(args) == 1 else args)
        self._is_unary = len(args) == 1 and not isinstance(args[0], tuple | list)
        self._results = map_leaves(lambda _: None, results)
        self._xp = xp

    def __call__(self, cotangents: Sequence[BaseHandle]) -> list[BaseHandle | None]:
        given = with_leaves(self._results, [each._snapshot() for each in cotangents])
        found = self._backward(*given) if isinstance(given, tuple | list) else self._backward(given)
        if self._is_unary and isinstance(found, tuple | list):
            (found,) = leaves_along([None], found, self._what)
        gradients = leaves_along(self._arguments, found, self._what)
        return [
            self._xp.accept(gradient, argument.type, self._what, type(gradient) in NUMBERS)
            if gradient is not None and argument.trainable
            else None
            for argument, gradient in zip(leaves_of(self._arguments), gradients, strict=True)
            if argument.type is not None
        ]


class _Argument:
    def __init__(self, value: Any) -> None:
        self.type = ValueType(value) if isinstance(value, BaseHandle) else None
        self.trainable = self.type is not None and may_be_trainable(value)


def _own(value: Any) -> Any:
    return value._snapshot() if isinstance(value, BaseHandle) else value


def _mode_for_body() -> Mode:
    """Only a higher derivative needs the body's ops, since `backward` may use their results."""
    mode = current_mode()
    match mode.observers:
        case (Tape(persistent=False),):
            return Mode(mode.recording)
    return mode


def _checked(label: str, returned: Any) -> tuple[Any, Callable[..., Any]]:
    if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
        raise InvalidArgumentError(
            f"{label} has a custom gradient, so it must return (outputs, backward), "
            f"not {returned!r:.80}"
        )
    leaves = leaves_of(returned[0])
    if not leaves or not all(isinstance(each, BaseHandle) for each in leaves):
        raise InvalidArgumentError(f"the outputs of {label} must be handles, not {leaves!r:.80}")
    return returned
