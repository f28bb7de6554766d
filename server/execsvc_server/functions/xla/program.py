"""A graph compiled by XLA, with NumPy at hand for the calls on which the two would disagree."""

import gc
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from execsvc.errors import CancelledError, ResourceExhaustedError, UnimplementedError
from execsvc.graph.graph import Graph, operand_of
from execsvc_server.functions.callers import Caller
from execsvc_server.functions.program import TURN_NANOSECONDS, NumpyProgram
from execsvc_server.functions.xla.prelude import split_prelude
from execsvc_server.functions.xla.tracing import lower
from execsvc_server.memory.budget import Budget, Charge

# XLA reads an array in place only if it is contiguous and starts at a multiple of this.
_ALIGNMENT = 64
_MAX_BAKED_BYTES = 1024
_WORTH_COLLECTING_BYTES = 2**20
_OPTIONS: dict[str, Any] = {
    # Or a float16 value would keep the precision of float32 on its way to the next node.
    "xla_allow_excess_precision": False,
    "xla_cpu_enable_fast_min_max": False,
    # XLA keeps to 256 bits otherwise, and NumPy does not. A CPU without AVX-512 ignores this.
    "xla_cpu_prefer_vector_width": 512,
    # The first makes x of log(exp(x)), and a product of x / 3. The second obeys no memory limit.
    "xla_disable_hlo_passes": "algsimp,constant_folding",
}


class XlaProgram:
    def __init__(self, graph: Graph) -> None:
        self._numpy = NumpyProgram(graph)
        prelude, rest = split_prelude(graph)
        self._prelude = None if prelude is None else NumpyProgram(prelude)
        self._feed_bytes = sum(kind.nbytes for kind in rest.feeds.values())
        rest, large = _with_large_constants_fed(rest)
        with jax.enable_x64(True):
            self._executable = compile_lowered(lambda: lower(rest))
            self._constants = jax.device_put(large)
        config: Any = jax.config  # Its options are added at run time.
        device = jax.devices(config.jax_default_device)[0]
        memory = self._executable.memory_analysis()
        self.device = f"jax:{device.platform}:{device.id}"
        self.cheap = False
        """The estimates are NumPy's, so only the last run's time can tell."""
        self._timed = self._numpy.may_be_cheap and device.platform == "cpu"
        self.held_bytes = sum(each.nbytes for each in large if is_copied(each))
        """Its copies of constants, which last as long as it does."""
        self.reruns = 0
        """How many calls NumPy had to run again."""
        self.peak_bytes: int = memory.temp_size_in_bytes + memory.output_size_in_bytes
        if self._prelude is not None:
            self.peak_bytes += self._prelude.peak_bytes

    def run(self, feeds: Sequence[Any], caller: Caller, budget: Budget) -> list[Any]:
        began = time.perf_counter_ns()
        fetched = self._run_compiled(feeds, caller, budget)
        if fetched is None:
            self.reruns += 1
            room = Charge(budget, max(self._numpy.peak_bytes - self.peak_bytes, 0), "a function")
            fetched = self._numpy.run(feeds, caller, budget)
            del room
        self.cheap = self._timed and time.perf_counter_ns() - began <= TURN_NANOSECONDS
        return fetched

    def stats(self) -> dict[str, Any]:
        return {"reruns": self.reruns}

    def _run_compiled(
        self, feeds: Sequence[Any], caller: Caller, budget: Budget
    ) -> list[Any] | None:
        """Return None if a node met a value that NumPy refuses, or treats in its own way."""
        if self._prelude is not None:
            feeds = [*feeds, *map(np.asarray, self._prelude.run(feeds, caller, budget))]
        if caller.over:
            raise CancelledError("the function was cancelled")
        copied = sum(each.nbytes for each in feeds if is_copied(each))
        room = Charge(budget, copied, "aligning a compiled function's arguments")
        try:
            with jax.enable_x64(True):
                fetched, in_doubt = self._executable(*feeds, *self._constants)
            if in_doubt is not None and np.asarray(in_doubt):
                return None
            return list(map(np.asarray, fetched))
        except jax.errors.JaxRuntimeError as error:
            if is_out_of_memory(error):
                raise ResourceExhaustedError(f"{self.device} is out of memory") from None
            raise
        finally:
            release_arguments(self._feed_bytes)
            del room


def release_arguments(nbytes: int) -> None:
    """jax holds on to the NumPy arrays that it was given until a collection, or its next call."""
    if nbytes > _WORTH_COLLECTING_BYTES:
        gc.collect(0)


def is_out_of_memory(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)


def is_copied(array: Any) -> bool:
    return not array.flags.c_contiguous or array.ctypes.data % _ALIGNMENT != 0


def _with_large_constants_fed(graph: Graph) -> tuple[Graph, list[Any]]:
    """Baked in, they would be copied several times over, and slow the compiler."""
    used = {*graph.fetches, *(value for node in graph.nodes for value in node.inputs)}
    small = {value: each for value, each in graph.constants.items() if value in used}
    large: dict[int, Any] = {
        value: small.pop(value)
        for value in list(small)
        if getattr(small[value], "nbytes", 0) > _MAX_BAKED_BYTES
    }
    types: dict[int, Any] = {value: operand_of(each) for value, each in large.items()}
    return graph._replace(feeds={**graph.feeds, **types}, constants=small), list(large.values())


def compile_lowered(lowering: Callable[[], Any]) -> Any:
    try:
        return lowering().compile(_OPTIONS)
    except UnimplementedError as refusal:
        reason = str(refusal)
    except Exception as error:  # jax refuses with errors of every class.
        reason = f"XLA refused it: {error!r:.300}"
    raise UnimplementedError(reason)
