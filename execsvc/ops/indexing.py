"""Ops that select elements."""

from typing import Any

from execsvc.items.arraytype import ArrayType
from execsvc.ops import stalls
from execsvc.ops.attributes import INTEGER, Attribute, optional
from execsvc.ops.cost import MODERATE, extent
from execsvc.ops.keys import KEY, Key, KeyPart, Placeholder, fill_key, split_key
from execsvc.ops.op import Bound, Op, Prediction
from execsvc.ops.promotion import INDEX_DTYPE
from execsvc.ops.shapes import Shape, broadcast, replace_axis, resolve_axis

# Gathering by index takes about this many times as long as copying a slice.
_GATHER_WORK = 4


def _field(x: ArrayType, name: str) -> Prediction:
    if name not in (x.dtype.fields or ()):
        raise ValueError(f"it has no field {name!r}")
    dtype = x.dtype[name]
    result = ArrayType(dtype.base, x.shape + dtype.shape)
    return Prediction((result,), rearranges=True)


def _axes_used(part: KeyPart | ArrayType) -> int:
    if isinstance(part, ArrayType):
        return len(part.shape) if part.dtype.kind == "b" else 1
    return int(isinstance(part, int | slice))


def _check_index_array(index: ArrayType, lengths: Shape, axis: int) -> None:
    if index.dtype.kind not in "biu":
        raise TypeError(f"an index array must hold integers or bools, not {index.dtype}")
    if index.dtype.kind == "b" and index.shape != lengths:
        raise IndexError(f"a mask of shape {index.shape} does not fit {lengths} at axis {axis}")


def _gathered_shape(indices: tuple[ArrayType, ...]) -> Shape:
    """Broadcast the index arrays. A mask counts as a vector of at most its own size."""
    shape = broadcast(index.shape for index in indices if index.dtype.kind != "b")
    mask_sizes = [index.size for index in indices if index.dtype.kind == "b"]
    if mask_sizes and shape[-1:] in ((), (1,)):
        return (*shape[:-1], max(mask_sizes))
    return shape


def predict_getitem(x: ArrayType, *indices: ArrayType, key: Key) -> Prediction:
    if len(key) == 1 and isinstance(key[0], str):
        return _field(x, key[0])
    if key.count(...) > 1:
        raise IndexError("a key may hold only one ellipsis")
    parts = fill_key(key, indices)
    spare_axes = len(x.shape) - sum(map(_axes_used, parts))
    if spare_axes < 0:
        raise IndexError(f"the key indexes {len(x.shape) - spare_axes} axes, which is too many")

    shape: list[int] = []
    gathers: list[tuple[int, int]] = []  # Position in the key, and in the result.
    axis = 0
    for position, part in enumerate(parts):
        lengths = x.shape[axis : axis + (spare_axes if part is ... else _axes_used(part))]
        if part is None:
            shape.append(1)
        elif part is ...:
            shape += lengths
        elif isinstance(part, slice):
            shape.append(len(range(lengths[0])[part]))
        elif isinstance(part, ArrayType):
            _check_index_array(part, lengths, axis)
            gathers.append((position, len(shape)))
        elif isinstance(part, int):
            if not -lengths[0] <= part < lengths[0]:
                raise IndexError(f"index {part} is out of range for axis {axis}")
            gathers.append((position, len(shape)))
        else:
            raise TypeError("a field's name must be the whole key")
        axis += len(lengths)
    shape += x.shape[axis:]

    if not indices:
        return Prediction((ArrayType(x.dtype, tuple(shape)),), work=extent(shape), rearranges=True)
    # NumPy's rule: the gathered axes stay in place if their indices are neighbours, else go first.
    adjacent = gathers[-1][0] - gathers[0][0] == len(gathers) - 1
    start = gathers[0][1] if adjacent else 0
    gathered = _gathered_shape(indices)
    shape[start:start] = gathered
    is_mask = [index.dtype.kind == "b" for index in indices]
    return Prediction(
        (ArrayType(x.dtype, tuple(shape)),),
        exact=not any(is_mask),
        work=_GATHER_WORK * (extent(shape) + sum(extent(index.shape) for index in indices)),
        rearranges=all(is_mask),
        open_axes=((start + len(gathered) - 1,),) if any(is_mask) else (),
    )


def _take(x: ArrayType, indices: ArrayType, *, axis: int | None) -> Prediction:
    if indices.dtype.kind not in "iu":
        raise TypeError(f"the indices must be integers, not {indices.dtype}")
    source = (x.size,) if axis is None else x.shape
    shape = replace_axis(source, resolve_axis(axis or 0, len(source)), indices.shape)
    # Flattening may copy the whole input.
    flattened = extent(x.shape) if axis is None and len(x.shape) > 1 else 0
    return Prediction((ArrayType(x.dtype, shape),), work=_GATHER_WORK * extent(shape) + flattened)


def _take_along_axis(x: ArrayType, indices: ArrayType, *, axis: int) -> Prediction:
    if indices.dtype.kind not in "iu":
        raise TypeError(f"the indices must be integers, not {indices.dtype}")
    if len(indices.shape) != len(x.shape):
        raise ValueError("the indices must have as many dimensions as the array")
    axis = resolve_axis(axis, len(x.shape))
    shape = broadcast([replace_axis(x.shape, axis, (1,)), indices.shape])
    return Prediction((ArrayType(x.dtype, shape),), work=_GATHER_WORK * len(shape) * extent(shape))


def _nonzero(x: ArrayType) -> Prediction:
    if not x.shape:
        raise ValueError("it needs at least one dimension")
    outputs = (ArrayType(INDEX_DTYPE, (x.size,)),) * len(x.shape)
    work = extent(x.shape) * len(x.shape)
    slice_size = stalls.for_values(x.size, x.dtype) if x.dtype.names else 0
    return Prediction(outputs, exact=False, work=work, slice_size=slice_size)


class _GetItemOp(Op):
    """The array parts of the key are inputs, which follow `x`."""

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        if not args:
            raise self._misuse("needs an input")
        values = self._name_values(args, ("key",), kwargs)
        indices: list[Any] = []
        if "key" in values:
            values["key"], indices = split_key(values["key"])
        return (args[0], *indices), self.pack_attrs(values)

    def _count_inputs(self, attributes: dict[str, Any]) -> int:
        key: Key = attributes["key"]
        return 1 + key.count(Placeholder.INPUT)


OPS = [
    _GetItemOp(
        "getitem", ["x"], predict_getitem, Attribute("key", KEY, positional=True), doc="`x[key]`."
    ),
    Op("take", ["x", "indices"], _take, Attribute("axis", optional(INTEGER), None)),
    Op("take_along_axis", ["x", "indices"], _take_along_axis, Attribute("axis", INTEGER, -1)),
    Op("nonzero", ["x"], _nonzero, cost=MODERATE, outputs=lambda inputs: None),
]
