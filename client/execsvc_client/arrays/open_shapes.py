"""What is known of an op's outputs when some lengths of its inputs depend on the data.

Rules take whole shapes, so they are asked about a few stand-in lengths. No dtype or rank depends
on a length, and a length that is the same for none, one and very many is taken not to.
"""

from collections.abc import Sequence
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.items.spec import Spec
from execsvc.ops.op import Op
from execsvc.ops.plan import plan
from execsvc_client.core.streams.knowledge import array_of, outputs_of

# Longer than any axis that memory could hold, and divisible, so that reshapes accept it.
_VERY_MANY = 2**22 * 3**3 * 5**2 * 7 * 11


def predict_with_open_axes(op: Op, operands: Sequence[Any], attrs: bytes) -> list[Any] | None:
    """Return None if the rule accepts no stand-in, or the number of outputs may vary."""
    none, one, many = (_try_length(op, operands, attrs, each) for each in (0, 1, _VERY_MANY))
    accepted = [each for each in (none, one, many) if each is not None]
    open_count = sum((each.shape or ()).count(None) for each in operands if type(each) is Spec)
    # With several open axes, one may have been refused as empty while another may really be.
    conclusive = one is not None and many is not None and (none is not None or open_count == 1)
    if not accepted or len(set(map(len, accepted))) > 1:
        return None
    if not conclusive and op.count_outputs(len(operands)) is None:
        return None
    return [_agreed(versions, conclusive) for versions in zip(*accepted, strict=True)]


def _try_length(op: Op, operands: Sequence[Any], attrs: bytes, length: int) -> Sequence[Any] | None:
    whole = tuple(_with_length(each, length) if type(each) is Spec else each for each in operands)
    try:
        return outputs_of(plan(op.name, whole, attrs))
    except InvalidArgumentError:
        return None


def _with_length(spec: Spec, length: int) -> ArrayType:
    return ArrayType(spec.dtype, tuple(length if n is None else n for n in spec.shape or ()))


def _agreed(versions: Sequence[Any], conclusive: bool) -> Any:
    if len({(each.dtype, len(each.shape)) for each in versions}) > 1:
        return None
    axes = zip(*(each.shape for each in versions), strict=True)
    lengths = [seen[0] if conclusive and len(set(seen)) == 1 else None for seen in axes]
    return array_of(versions[0].dtype, lengths)
