"""Warms an instance up with made-up inputs, and finds out whether batching changes its answers."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from execsvc.errors import Error, InvalidArgumentError
from execsvc.items.arrays import Array
from execsvc.items.leafspec import Spec
from execsvc.serving.config import ModelConfig
from execsvc.serving.merging import Merger, WrongRows
from execsvc.serving.signature import Signature
from execsvc.serving.tensors import TEXT, Arrays
from execsvc_server.models.instance import Instance, InstanceLost
from execsvc_server.runtime.jobs import Steps, as_error

logger = logging.getLogger("execsvc")

_DEFAULT_MAX_BATCH_SIZE = 32
# For free axes. Many image models fail on small sizes, and some on all but their own.
_SIZES_TO_TRY = (8, 3, 64, 224)
_MOST_ELEMENTS = 2**24
_ROWS = 3


class Batching(NamedTuple):
    max_batch_size: int
    pads: bool
    reason: str


class Warmth(NamedTuple):
    size: int | None = None
    """A size for free axes on which the model ran."""
    failure: Error | None = None
    """Why it ran on none, if it was tried."""


def warm_up(name: str, instance: Instance, signature: Signature) -> Steps[Warmth]:
    if signature.inputs is None or not signature.infers:
        return Warmth()
    for size in _SIZES_TO_TRY if _has_free_axes(signature.inputs) else _SIZES_TO_TRY[:1]:
        try:
            outputs = yield from instance.run(_sample(signature.inputs, size, seed=0))
            signature.check_outputs(name, outputs)
            return Warmth(size)
        except InstanceLost:
            raise
        except Error as error:
            failure = as_error(error)
    return Warmth(failure=failure)


def probe(
    name: str, instance: Instance, signature: Signature, config: ModelConfig, size: int | None
) -> Steps[Batching]:
    """`size` is the warm-up's."""
    batching = Batching(config.max_batch_size or 0, bool(config.pad), "as configured")
    if config.max_batch_size:
        if (fixed := _fixed_axis_0(signature)) is not None:
            raise InvalidArgumentError(f"max_batch_size is {config.max_batch_size}, but {fixed}")
    elif config.max_batch_size is None:
        reason = _why_not_probed(signature, config, size)
        if reason is None and size is not None:
            merger = Merger(name, signature, config, batches=True, pads=False)
            if agrees := (yield from _agrees(instance, signature, merger, [size] * _ROWS)):
                batching = Batching(
                    _DEFAULT_MAX_BATCH_SIZE, batching.pads, "its rows are independent"
                )
            elif agrees is None:
                reason = "it fails on made-up inputs"
            else:
                reason = "a row's result depends on the other rows"
        if reason is not None:
            if config.pad or config.max_delay:
                logger.warning("model %r is not batched: %s; set max_batch_size", name, reason)
            return Batching(0, False, reason)
    if batching.pads and size is None:
        logger.warning("model %r: padding cannot be checked without a warm-up run", name)
    elif batching.pads and size is not None:
        merger = Merger(name, signature, config, batches=True, pads=True)
        if (yield from _agrees(instance, signature, merger, [size, 2 * size], config.pad)) is False:
            reason = (
                "padding changes its results, so only equal shapes are batched; check pad and unpad"
            )
            logger.warning("model %r: %s", name, reason)
            return Batching(batching.max_batch_size, False, reason)
    return batching


def _why_not_probed(signature: Signature, config: ModelConfig, size: int | None) -> str | None:
    if not signature.inputs or not signature.outputs:
        return "it does not declare its inputs and outputs"
    if (fixed := _fixed_axis_0(signature)) is not None:
        return fixed
    if any(spec.shape is None for spec in signature.inputs.values()):
        return "an input has no declared shape"
    if len({axes[0] for axes in signature.input_axes.values() if axes} - {None}) > 1:
        return "its inputs have different names for axis 0"
    if not config.warmup:
        return "warmup is off"
    return "it fails on made-up inputs" if size is None else None


def _fixed_axis_0(signature: Signature) -> str | None:
    for side, specs in (("input", signature.inputs), ("output", signature.outputs)):
        for name, spec in (specs or {}).items():
            if spec.shape is not None and spec.shape[:1] != (None,):
                return f"{side} {name!r} has the shape {spec.shape}, with no free axis 0"
    return None


def _agrees(
    instance: Instance,
    signature: Signature,
    merger: Merger,
    sizes: list[int],
    padded: Mapping[str, object] | None = None,
) -> Steps[bool | None]:
    """Whether requests get the same in a batch as alone. None if they cannot even run alone."""
    specs = signature.inputs or {}
    requests, alone = [], []
    try:
        for seed, size in enumerate(sizes, 1):
            request = _sample(specs, sizes[0], seed)
            request |= _sample({name: specs[name] for name in padded or ()}, size, seed)
            requests.append(request)
            alone.append((yield from instance.run(request)))
    except InstanceLost:
        raise
    except Error:
        return None
    try:
        # Both ways round, since one order may happen to suit a sort or a running maximum.
        together = []
        for batch in (requests, requests[::-1]):
            outputs = yield from instance.run(merger.merge(batch))
            together += merger.split(outputs, batch, [1] * len(batch))
    except InstanceLost:
        raise
    except (Error, WrongRows):
        return False
    return all(map(_same_outputs, alone + alone[::-1], together))


def _same_outputs(alone: Arrays, together: Arrays) -> bool:
    return alone.keys() == together.keys() and all(
        _close(alone[name], together[name]) for name in alone
    )


def _close(first: Array, second: Array) -> bool:
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if "float" not in first.dtype.name and first.dtype.kind != "c":
        return bool(np.array_equal(first, second))
    tolerance = 2e-2 if first.dtype.itemsize <= 2 else 1e-4
    first, second = first.astype(np.complex128), second.astype(np.complex128)
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    return bool(np.allclose(first, second, tolerance, tolerance * scale, equal_nan=True))


def _has_free_axes(specs: Mapping[str, Spec]) -> bool:
    return any(spec.shape and None in spec.shape[1:] for spec in specs.values())


def _sample(specs: Mapping[str, Spec], size: int, seed: int) -> Arrays:
    random = np.random.default_rng(seed)
    return {name: _sample_array(spec, size, random, seed) for name, spec in specs.items()}


def _sample_array(spec: Spec, size: int, random: "np.random.Generator", seed: int) -> Array:
    shape = [
        (size if axis else 1) if each is None else each
        for axis, each in enumerate(spec.shape or ())
    ]
    if np.prod(shape, dtype=float) > _MOST_ELEMENTS:
        raise InvalidArgumentError(f"an input of shape {shape} is too large to make up")
    kind = spec.dtype.kind
    if kind in "TUS":
        words = np.char.add("warm up ", random.integers(100, size=shape).astype(str))
        return np.asarray(words, "S").astype(object) if kind == "S" else np.asarray(words, TEXT)
    if kind in "iub":
        # Valid as ids, masks and token types alike. Each row has both values, where it has room.
        values = random.integers(2, size=shape)
        values.flat[:1] = 1 if values.size > 1 else seed % 2
        return values.astype(spec.dtype)
    return np.asarray(random.random(shape) * (seed + 1) / _ROWS).astype(spec.dtype)
