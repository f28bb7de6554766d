"""An op's attributes: the kinds of value they take, and their form on the wire."""

import operator
import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.dtypes import as_dtype, describe_dtype, parse_dtype

MAX_DIMENSIONS = 64
MAX_INT64 = 2**63 - 1

REQUIRED: Any = object()
"""The default of an attribute that has none."""


class Kind(NamedTuple):
    """A type of attribute. Both functions refuse a value with `TypeError` or `ValueError`."""

    accepts: str
    to_wire: Callable[[Any], Any]
    from_wire: Callable[[Any], Any]


class Attribute(NamedTuple):
    name: str
    kind: Kind
    default: Any = REQUIRED
    positional: bool = False

    def convert(self, op_name: str, conversion: Callable[[Any], Any], value: object) -> Any:
        """Apply one of the kind's functions, and explain a refusal."""
        try:
            return conversion(value)
        except (TypeError, ValueError, OverflowError) as error:
            detail = f" ({error})" if error.args else ""
            raise InvalidArgumentError(
                f"{op_name}: attribute {self.name!r} must be {self.kind.accepts}, "
                f"not {_brief(value)}{detail}"
            ) from None

    def __str__(self) -> str:
        return self.name if self.default is REQUIRED else f"{self.name}={self.default!r}"


def _brief(value: object) -> str:
    try:
        return reprlib.repr(value)
    except ValueError:  # Python refuses to print an int of thousands of digits.
        return f"a huge {type(value).__name__}"


def is_integer(value: object) -> bool:
    # Not operator.index, which would make a remote array fetch its value.
    return isinstance(value, int | np.integer) and not isinstance(value, bool | np.timedelta64)


def as_integer(value: Any) -> int:
    """A 0-d handle of integers is fetched, since a shape or a slice depends on its value."""
    if is_integer(value):
        return int(value)
    if hasattr(type(value), "_is_remote"):
        return operator.index(value)
    raise TypeError


def check_integer(value: Any) -> int:
    number = as_integer(value)
    if not -MAX_INT64 - 1 <= number <= MAX_INT64:
        raise ValueError("it does not fit in 64 bits")
    return number


def _check_count(value: object) -> int:
    count = check_integer(value)
    if count < 0:
        raise ValueError
    return count


def _check_flag(value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError
    return bool(value)


def _check_integers(value: object) -> tuple[int, ...]:
    if not isinstance(value, tuple | list):
        return (check_integer(value),)
    if len(value) > MAX_DIMENSIONS:
        raise ValueError(f"an array has at most {MAX_DIMENSIONS} dimensions")
    return tuple(map(check_integer, value))


def _check_shape(value: object) -> tuple[int, ...]:
    return tuple(map(_check_count, _check_integers(value)))


def _check_axes(value: object) -> int | tuple[int, ...]:
    return _check_integers(value) if isinstance(value, tuple | list) else check_integer(value)


def _check_real(value: object) -> int | float:
    return float(value) if isinstance(value, float | np.floating) else check_integer(value)


def _check_scalar(value: Any) -> bool | int | float:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if is_integer(value) and MAX_INT64 < value < 2**64:
        return int(value)
    return _check_real(value)


def _scalar_to_wire(value: object) -> object:
    if isinstance(value, complex | np.complexfloating):
        return [float(value.real), float(value.imag)]
    return _check_scalar(value)


def _scalar_from_wire(value: object) -> complex:
    if isinstance(value, list) and len(value) == 2:
        return complex(_check_real(value[0]), _check_real(value[1]))
    return _check_scalar(value)


def _check_device(value: object) -> None:
    """The name is dropped: it places the node, and is nothing to the kernel."""
    if not isinstance(value, str | None):
        raise TypeError


def _plain(accepts: str, check: Callable[[Any], Any]) -> Kind:
    return Kind(accepts, check, check)


def optional(kind: Kind) -> Kind:
    return Kind(
        f"{kind.accepts}, or None",
        lambda value: None if value is None else kind.to_wire(value),
        lambda value: None if value is None else kind.from_wire(value),
    )


def one_of(*choices: str | float) -> Kind:
    def check(value: Any) -> str | float:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise TypeError
        if value not in choices:
            raise ValueError
        return choices[choices.index(value)]

    *others, last = map(repr, choices)
    return _plain(f"{', '.join(others)} or {last}", check)


FLAG = _plain("a bool", _check_flag)
INTEGER = _plain("an int", check_integer)
COUNT = _plain("a non-negative int", _check_count)
INTEGERS = _plain("an int or a tuple of ints", _check_integers)
AXES = _plain("an int or a tuple of ints", _check_axes)
SHAPE = _plain("a non-negative int or a tuple of them", _check_shape)
REAL = _plain("an int or a float", _check_real)
SCALAR = Kind("a bool, int, float or complex", _scalar_to_wire, _scalar_from_wire)
DTYPE = Kind("a dtype", lambda value: describe_dtype(as_dtype(value)), parse_dtype)

OPTIONAL_DTYPE = Attribute("dtype", optional(DTYPE), None)
DEVICE = Attribute("device", _plain("a device's name, or None", _check_device), None)
