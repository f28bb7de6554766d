"""Check one call of an op against its rule, before any memory is taken."""

import functools
from typing import Any, NamedTuple

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.ops.attributes import MAX_DIMENSIONS, MAX_INT64
from execsvc.ops.cost import CHEAP_NANOSECONDS, estimate, extent
from execsvc.ops.op import Op, Operand, Prediction
from execsvc.ops.promotion import DType, as_array_type
from execsvc.ops.table import find_op

_CACHED_PLANS = 1024
_OPERANDS_IN_MESSAGES = 6


class IndexingError(InvalidArgumentError, IndexError):
    """A key or an axis does not fit its array, which the standard calls an `IndexError`."""


class Plan(NamedTuple):
    """A valid call. Plans are cached and shared, so `kwargs` must not be changed."""

    op: Op
    kwargs: dict[str, Any]
    outputs: tuple[ArrayType, ...]

    exact: bool
    """False if the shapes depend on the data; `outputs` then holds upper bounds."""

    nbytes: int
    """The size of all outputs together."""

    nanoseconds: float
    """How long the kernel takes at most, roughly."""

    cheap: bool
    """True if the kernel surely takes less than about 50 microseconds."""

    scalar_dtypes: tuple[DType | None, ...]
    """For each input, the dtype of the 0-d array that it must become. Empty if none must."""

    slice_size: int
    """If not 0, the op's sliced kernel must run, so that other threads get the GIL."""

    open_axes: tuple[tuple[int, ...], ...] = ()
    """If not exact: for each output, the axes that depend on the data. Empty means all."""


@functools.lru_cache(maxsize=_CACHED_PLANS)
def plan(name: str, operands: tuple[Operand, ...], attrs: bytes) -> Plan:
    """Return what a call will produce, or raise `InvalidArgumentError`. Trusts no argument."""
    op = find_op(name)
    kwargs = op.parse_attrs(attrs)
    op.check_input_count(len(operands), kwargs)

    arrays = tuple(map(as_array_type, operands))
    stay_weak = op.weak_scalars and any(isinstance(each, ArrayType) for each in operands)
    try:
        with np.errstate(all="ignore"):
            prediction = op.rule(*(operands if stay_weak else arrays), **kwargs)
        _check_outputs(prediction, arrays)
    except IndexError as error:
        raise IndexingError(f"{_describe_call(name, operands)}: {error}") from None
    except (TypeError, ValueError, ArithmeticError, RuntimeError) as error:
        raise InvalidArgumentError(f"{_describe_call(name, operands)}: {error}") from None

    outputs = prediction.outputs
    dtypes = prediction.scalar_dtypes if stay_weak else tuple(array.dtype for array in arrays)
    nanoseconds = estimate(op.cost, prediction.work, arrays + outputs)
    return Plan(
        op,
        kwargs,
        outputs,
        prediction.exact,
        nbytes=sum(output.nbytes for output in outputs),
        nanoseconds=nanoseconds,
        cheap=nanoseconds <= CHEAP_NANOSECONDS,
        scalar_dtypes=_for_scalars_only(operands, dtypes),
        slice_size=prediction.slice_size,
        open_axes=prediction.open_axes,
    )


def _for_scalars_only(
    operands: tuple[Operand, ...], dtypes: tuple[DType | None, ...]
) -> tuple[DType | None, ...]:
    kept = tuple(
        None if isinstance(operand, ArrayType) else dtype
        for operand, dtype in zip(operands, dtypes, strict=False)
    )
    return kept if any(dtype is not None for dtype in kept) else ()


def _check_outputs(prediction: Prediction, inputs: tuple[ArrayType, ...]) -> None:
    may_grow_text = not prediction.rearranges and any(each.dtype.kind == "T" for each in inputs)
    for dtype, shape in prediction.outputs:
        if len(shape) > MAX_DIMENSIONS:
            raise ValueError(
                f"the result would have {len(shape)} dimensions, and the limit is {MAX_DIMENSIONS}"
            )
        # An upper bound may be absurd and the result small; the memory limit judges that case.
        if prediction.exact and extent(shape) * (dtype.itemsize or 1) > MAX_INT64:
            raise ValueError(f"a result of shape {shape} is larger than any array can be")
        if dtype.kind == "T" and may_grow_text:
            raise TypeError(
                "the size of a StringDType result cannot be known in advance; "
                "cast to a fixed width, such as 'U32', first"
            )
        if dtype.hasobject and dtype.kind != "T":
            raise TypeError("the result would hold Python objects")


def _describe_call(name: str, operands: tuple[Operand, ...]) -> str:
    parts = [
        str(operand) if isinstance(operand, ArrayType) else f"Python {operand.__name__}"
        for operand in operands[:_OPERANDS_IN_MESSAGES]
    ]
    if len(operands) > len(parts):
        parts.append(f"and {len(operands) - len(parts)} more")
    return f"{name}({', '.join(parts)})" if parts else name
