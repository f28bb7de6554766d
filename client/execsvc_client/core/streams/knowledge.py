"""What the client can tell about a value before the daemon has it."""

from collections.abc import Sequence
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.items.spec import Spec
from execsvc.ops.op import Op
from execsvc.ops.plan import Plan, plan
from execsvc.queues.settings import BatchRule

_STRING_KINDS = "SUT"


def from_spec(spec: Any, batch: BatchRule | None = None) -> Any:
    """Return what is known of an item, or a batch of items, that matches a nest of Specs."""
    if isinstance(spec, dict):
        return {key: from_spec(part, batch) for key, part in spec.items()}
    if isinstance(spec, tuple | list):
        return tuple(from_spec(part, batch) for part in spec)
    if spec is None or spec.dtype.kind in _STRING_KINDS:
        return None
    shape = spec.shape
    if batch is not None and shape is not None:
        shape = (batch.count if batch.exact else None, *shape)
    # A Python number matches a 0-d spec too, and ops promote it differently from an array.
    if not shape or None in shape:
        return Spec(spec.dtype, shape)
    return ArrayType(spec.dtype, shape)


def is_nest(known: Any) -> bool:
    return type(known) in (dict, tuple, list)


def part_of(nest: Any, key: Any) -> Any:
    try:
        return nest[key]
    except (LookupError, TypeError):
        holds = f"the keys {list(nest)}" if isinstance(nest, dict) else f"{len(nest)} parts"
        raise InvalidArgumentError(f"the item has {holds}, so {key!r:.80} is not in it") from None


def describe(known: Any) -> str:
    if isinstance(known, ArrayType | Spec):
        shape = "any shape" if known.shape is None else known.shape
        return f"{known.dtype} {shape}"
    if isinstance(known, dict):
        return f"dict of {list(known)}"
    if isinstance(known, tuple | list):
        return f"{len(known)} parts"
    return "type not yet known" if known is None else str(known.__name__)


def predict(op: Op, operands: Sequence[Any], attrs: bytes) -> Sequence[Any] | None:
    """Return what is known of each output, or None if not even their number is.

    An operand is what a rule takes, or else whatever is known of that input.
    """
    if all(isinstance(each, ArrayType | type) for each in operands):
        return outputs_of(plan(op.name, tuple(operands), attrs))
    if all(map(_has_rank, operands)):
        from execsvc_client.arrays.open_shapes import predict_with_open_axes

        if (known := predict_with_open_axes(op, operands, attrs)) is not None:
            return known
    count = op.count_outputs(len(operands))
    return None if count is None else (None,) * count


def _has_rank(operand: Any) -> bool:
    # A 0-d Spec may stand for a Python number, which promotes differently.
    return (
        bool(operand.shape) if isinstance(operand, Spec) else isinstance(operand, ArrayType | type)
    )


def outputs_of(planned: Plan) -> Sequence[Any]:
    if planned.exact:
        return planned.outputs
    open_axes = planned.open_axes or [range(len(each.shape)) for each in planned.outputs]
    return [
        array_of(dtype, [None if axis in axes else length for axis, length in enumerate(shape)])
        for (dtype, shape), axes in zip(planned.outputs, open_axes, strict=True)
    ]


def array_of(dtype: Any, lengths: Sequence[Any]) -> ArrayType | Spec:
    return Spec(dtype, lengths) if None in lengths else ArrayType(dtype, tuple(lengths))
