"""Walks a graph under jax's tracer, holding every value to the type that its plan gives."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from execsvc.errors import UnimplementedError
from execsvc.graph.checking import infer_types, plan_of
from execsvc.graph.graph import Graph
from execsvc.ops.plan import Plan
from execsvc_server.functions.xla.lowerings import LOWERINGS
from execsvc_server.functions.xla.lowerings.site import Site
from execsvc_server.kernels.kernel import Array


def lower(graph: Graph) -> Any:
    """The function gives the fetches, and whether any node is in doubt: None if none can be."""
    for node in graph.nodes:
        if node.op not in LOWERINGS:
            raise UnimplementedError(f"the op {node.op} has no lowering to XLA")
    feeds = [jax.ShapeDtypeStruct(kind.shape, kind.dtype) for kind in graph.feeds.values()]
    with _as_numpy():
        return jax.jit(functools.partial(_evaluate, graph)).lower(*feeds)


def lower_op(planned: Plan, operands: Sequence[Any], sharding: Any) -> Any:
    """Like `lower`, for one op. The operands that are `ShapeDtypeStruct`s are its feeds."""

    def evaluate(*feeds: Array) -> tuple[list[Array], Array | None]:
        given = iter(feeds)
        inputs = [next(given) if hasattr(each, "shape") else each for each in operands]
        doubts: list[Array] = []
        return _apply(planned, inputs, doubts), _any_of(doubts)

    with _as_numpy():
        jitted = jax.jit(evaluate, out_shardings=sharding)
        return jitted.lower(*(each for each in operands if hasattr(each, "shape")))


@contextlib.contextmanager
def _as_numpy() -> Iterator[None]:
    with (
        jax.default_matmul_precision("highest"),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        np.errstate(all="ignore"),
    ):
        yield


def _evaluate(graph: Graph, *feeds: Array) -> tuple[list[Array], Array | None]:
    types = infer_types(graph)
    values = {**graph.constants, **dict(zip(graph.feeds, feeds, strict=True))}
    doubts: list[Array] = []
    for node in graph.nodes:
        planned = plan_of(node, types)
        assert planned is not None
        try:
            outputs = _apply(planned, [values[value] for value in node.inputs], doubts)
        except Exception as error:  # jax refuses with errors of every class.
            reason = str(error).partition("\n")[0]
            raise UnimplementedError(f"{node.op} is not compiled here: {reason:.300}") from None
        values.update(zip(node.outputs, outputs, strict=True))
    fetched = [jnp.asarray(values[value]) for value in graph.fetches]
    return fetched, _any_of(doubts)


def _any_of(doubts: list[Array]) -> Array | None:
    return functools.reduce(jnp.logical_or, doubts) if doubts else None


def _apply(planned: Plan, inputs: list[Any], doubts: list[Array]) -> list[Array]:
    if planned.scalar_dtypes:
        inputs = [
            each if dtype is None or hasattr(each, "dtype") else np.asarray(each, dtype)
            for each, dtype in zip(inputs, planned.scalar_dtypes, strict=True)
        ]
    site = Site(planned, inputs, doubts)
    arrays = [jnp.asarray(each) if hasattr(each, "dtype") else each for each in inputs]
    result = LOWERINGS[planned.op.name](site, *arrays)
    outputs = []
    for array, kind in zip(
        result if planned.op.several else [result], planned.outputs, strict=True
    ):
        if array.shape != kind.shape:
            raise ValueError(f"jax gives the shape {array.shape}, and not {kind.shape}")
        outputs.append(jnp.astype(array, kind.dtype))
    return outputs
