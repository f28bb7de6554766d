"""Requests' arrays joined along axis 0 into a batch, and its outputs cut apart again."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from execsvc.errors import InternalError, InvalidArgumentError
from execsvc.items.arrays import Array
from execsvc.items.cache import BoundedCache
from execsvc.items.padding import pad_value
from execsvc.serving.batcher import Form
from execsvc.serving.config import ModelConfig
from execsvc.serving.signature import Signature
from execsvc.serving.tensors import Arrays, nbytes_of, types_of

Cuts = dict[int, tuple[str, int]]
"""For an output's axis, the input and the axis of it whose size it takes."""


class WrongRows(Exception):
    """An output does not have one row for each row of the batch."""


class Merger:
    def __init__(
        self, model: str, signature: Signature, config: ModelConfig, batches: bool, pads: bool
    ) -> None:
        self._model = model
        self._signature = signature
        self._batches = batches
        self._most_rows = config.max_batch_size or 0
        self._pad = config.pad if pads else {}
        self._cuts = _cuts_for(signature, config) if self._pad else {}
        self._forms: BoundedCache[tuple[Any, ...], Form] = BoundedCache()
        for name, spec in (signature.inputs or {}).items():
            if name in self._pad and spec.dtype.kind not in "SU":
                pad_value(self._pad[name], spec.dtype, f"input {name!r}")

    def form_of(self, inputs: Arrays) -> Form:
        """Check a request's inputs."""
        if (form := self._forms.get(key := types_of(inputs))) is None:
            self._signature.check_inputs(self._model, inputs)
            form = self._new_form(inputs)
            self._forms.put(key, form, sum(len(name) + 64 for name in inputs))
        return form

    def merge(self, requests: Sequence[Arrays]) -> Arrays:
        return {
            name: self._padded(name, arrays) if name in self._pad else np.concatenate(arrays)
            for name in requests[0]
            if (arrays := [request[name] for request in requests])
        }

    def split(
        self, outputs: Arrays, requests: Sequence[Arrays], rows: Sequence[int]
    ) -> list[Arrays]:
        self.check_rows(outputs, sum(rows))
        replies: list[Arrays] = [{} for _ in rows]
        stops = list(itertools.accumulate(rows))
        spans = list(map(slice, [0, *stops], stops))
        for name, array in outputs.items():
            for reply, span in zip(replies, spans, strict=True):
                reply[name] = array[span]
        for name, cuts in self._cuts.items():
            for reply, request in zip(replies, requests, strict=True):
                if name in reply:
                    reply[name] = self._cut(name, reply[name], cuts, request)
        return replies

    def check_rows(self, outputs: Arrays, rows: int) -> None:
        for name, array in outputs.items():
            if not array.ndim or len(array) != rows:
                got = f"{len(array)} rows" if array.ndim else "a scalar"
                raise WrongRows(f"{got} of output {name!r} for a batch of {rows} rows")

    def _new_form(self, inputs: Arrays) -> Form:
        sizes = {name: len(array) if array.ndim else None for name, array in inputs.items()}
        rows = next(iter(sizes.values()), None)
        if self._batches and (rows is None or set(sizes.values()) != {rows}):
            if self._most_rows:
                raise InvalidArgumentError(
                    f"model {self._model!r} is batched, so its inputs need an axis 0 of one size, "
                    f"but their sizes are {sizes}"
                )
            rows = None
        if not self._batches or not rows or (self._pad and self._symbols_disagree(inputs)):
            return Form(None, 1, 0)
        if rows > self._most_rows > 0 and not nbytes_of(inputs):
            raise InvalidArgumentError(
                f"the request has {rows} rows with nothing in them, and model {self._model!r} has "
                f"max_batch_size={self._most_rows}"
            )
        free = {name: self._free_sizes(name, inputs[name]) for name in self._pad if name in inputs}
        group = frozenset(
            (name, array.dtype, array.ndim if name in self._pad else array.shape[1:])
            for name, array in inputs.items()
        )
        if not free:
            return Form(group, rows, 0)
        extents = tuple(
            max(1, *sizes) for sizes in itertools.zip_longest(*free.values(), fillvalue=1)
        )
        return Form(group, rows, math.prod(extents), extents if len(extents) > 1 else ())

    def _symbols_disagree(self, inputs: Arrays) -> bool:
        """Padding would hide that, and so give an answer where the request alone gets an error."""
        sizes: dict[str, int] = {}
        return any(
            sizes.setdefault(symbol, size) != size
            for name, symbols in self._signature.input_axes.items()
            for symbol, size in zip(symbols, inputs[name].shape, strict=False)
            if symbol is not None
        )

    def _free_sizes(self, name: str, array: Array) -> list[int]:
        spec = (self._signature.inputs or {}).get(name)
        if spec is None or spec.shape is None:
            return list(array.shape[1:])
        pairs = zip(array.shape[1:], spec.shape[1:], strict=True)
        return [size for size, fixed in pairs if fixed is None]

    def _padded(self, name: str, arrays: list[Array]) -> Array:
        dtype = arrays[0].dtype
        shape = [max(sizes) for sizes in zip(*(array.shape[1:] for array in arrays), strict=True)]
        batch = np.zeros((sum(map(len, arrays)), *shape), dtype)
        if dtype.kind == "O":
            batch[...] = self._pad[name] or b""
        elif (value := pad_value(self._pad[name], dtype, f"input {name!r}")) is not None:
            batch[...] = value
        start = 0
        for array in arrays:
            batch[(slice(start, start + len(array)), *map(slice, array.shape[1:]))] = array
            start += len(array)
        return batch

    def _cut(self, name: str, array: Array, cuts: Cuts, request: Arrays) -> Array:
        index = [slice(None)] * array.ndim
        for axis, (source, source_axis) in cuts.items():
            if axis >= array.ndim or source not in request or source_axis >= request[source].ndim:
                raise InternalError(
                    f"model {self._model!r}: unpad cannot cut axis {axis} of output {name!r} "
                    f"to axis {source_axis} of input {source!r}, since one of them is missing"
                )
            index[axis] = slice(request[source].shape[source_axis])
        return array[tuple(index)]


def _cuts_for(signature: Signature, config: ModelConfig) -> Mapping[str, Cuts]:
    padded_axes = {
        symbol: (name, axis)
        for name in config.pad
        for axis, symbol in enumerate(signature.input_axes.get(name, ()))
        if axis and symbol is not None
    }
    cuts: dict[str, Cuts] = {
        name: {
            axis: padded_axes[each]
            for axis, each in enumerate(symbols)
            if axis and each in padded_axes
        }
        for name, symbols in signature.output_axes.items()
    }
    for name, axes in config.unpad.items():
        cuts.setdefault(name, {}).update({axis: (source, 1) for axis, source in axes.items()})
    return {name: each for name, each in cuts.items() if each}
