"""ONNX models, run by onnxruntime."""

import logging
import time
from typing import Any

from execsvc.errors import (
    InvalidArgumentError,
    ResourceExhaustedError,
    UnimplementedError,
    missing_extra,
)
from execsvc.items.arrays import Array
from execsvc.items.cache import BoundedCache
from execsvc.items.spec import Spec
from execsvc.serving.signature import Signature
from execsvc.serving.tensors import TEXT, Arrays, types_of
from execsvc_server.models.instance import Instance
from execsvc_server.models.onnx_graph import shapes_decide_cost
from execsvc_server.runtime.jobs import Event, Steps, in_thread
from execsvc_server.runtime.scheduler import Scheduler

logger = logging.getLogger("execsvc")

_NUMPY_NAMES = {"float": "float32", "double": "float64"}
_ONLY_FATAL_MESSAGES = 4
# Half of the turn that a connection gets. For shorter runs, the hop to a thread costs too much.
_QUICK_SECONDS = 0.0005


def launch_onnx(
    scheduler: Scheduler, name: str, path: str, device: str, threads: int
) -> Steps[Instance]:
    return (
        yield from in_thread(
            scheduler, lambda: OnnxInstance(scheduler, name, path, device, threads)
        )
    )


class OnnxInstance(Instance):
    """Runs on a thread of the daemon, since onnxruntime releases the GIL.

    A run stays on the loop if the graph's cost depends on shapes alone, and the last run on the
    same shapes was quick.
    """

    def __init__(
        self, scheduler: Scheduler, name: str, path: str, device: str, threads: int
    ) -> None:
        super().__init__()
        try:
            import onnxruntime
        except ImportError:
            raise missing_extra("onnx", "an ONNX model") from None
        options = onnxruntime.SessionOptions()
        # Spinning threads would take the cores that the daemon and its clients need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.intra_op_num_threads = threads
        providers = _providers(name, device, onnxruntime.get_available_providers())
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers)
        except Exception as error:
            raise InvalidArgumentError(f"onnxruntime cannot load {path}: {error}") from None
        self._scheduler = scheduler
        self._options = onnxruntime.RunOptions()
        # The caller gets the error, so a bad or cancelled request should not fill the log.
        self._options.log_severity_level = _ONLY_FATAL_MESSAGES
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        self._output_names = [node.name for node in outputs]
        self.signature = Signature(
            "onnxruntime_onnx",
            {node.name: _spec_of(node) for node in inputs},
            {node.name: _spec_of(node) for node in outputs},
            {node.name: _axis_names(node) for node in inputs},
            {node.name: _axis_names(node) for node in outputs},
        )
        has_text = any(node.type == "tensor(string)" for node in (*inputs, *outputs))
        self._is_steady = device == "cpu" and not has_text and shapes_decide_cost(path)
        self._was_quick: BoundedCache[tuple[Any, ...], bool] = BoundedCache(max_entries=256)
        self._next_turn = Event()
        self._next_turn.set()

    def run(self, inputs: Arrays) -> Steps[Arrays]:
        self._options.terminate = False
        if not self._is_steady:
            return in_thread(self._scheduler, lambda: self._run(inputs))
        if self._was_quick.get(types := types_of(inputs)):
            return self._run_on_loop(inputs, types)
        return in_thread(self._scheduler, lambda: self._run_timed(inputs, types))

    def interrupt(self) -> None:
        self._options.terminate = True

    close = interrupt

    def _run_on_loop(self, inputs: Arrays, types: tuple[Any, ...]) -> Steps[Arrays]:
        # One in each turn, or a long line of quick runs would hold the loop like a slow one.
        yield self._next_turn
        self._next_turn = Event()
        self._scheduler.soon(self._next_turn.set)
        return self._run_timed(inputs, types)

    def _run_timed(self, inputs: Arrays, types: tuple[Any, ...]) -> Arrays:
        began = time.thread_time()  # The wall clock would count waits for the GIL and for a core.
        outputs = self._run(inputs)
        is_quick = time.thread_time() - began < _QUICK_SECONDS
        if is_quick is not self._was_quick.get(types):
            self._was_quick.put(types, is_quick, len(types))
        return outputs

    def _run(self, inputs: Arrays) -> Arrays:
        try:
            given = {name: _to_runtime(array) for name, array in inputs.items()}
            results = self._session.run(self._output_names, given, self._options)
        except Exception as error:
            exhausted = isinstance(error, MemoryError) or "Failed to allocate" in str(error)
            kind = ResourceExhaustedError if exhausted else InvalidArgumentError
            raise kind(f"onnxruntime: {error}") from None
        return dict(zip(self._output_names, map(_from_runtime, results), strict=True))


def _providers(model: str, device: str, available: list[str]) -> list[Any]:
    if device == "cpu":
        return ["CPUExecutionProvider"]
    if "CUDAExecutionProvider" not in available:
        logger.warning(
            "model %r runs on the CPU: it has device=%r, but onnxruntime-gpu is not installed",
            model,
            device,
        )
        return ["CPUExecutionProvider"]
    options = {"device_id": int(device.partition(":")[2] or 0)}
    return [("CUDAExecutionProvider", options), "CPUExecutionProvider"]


def _axis_names(node: Any) -> tuple[str | None, ...]:
    return tuple(size if isinstance(size, str) and size else None for size in node.shape)


def _spec_of(node: Any) -> Spec:
    if not node.type.startswith("tensor("):
        raise UnimplementedError(
            f"{node.name!r} is a {node.type}, and only tensors are served; "
            "export the model without sequences and maps (zipmap=False in skl2onnx)"
        )
    element = node.type.removeprefix("tensor(").removesuffix(")")
    dtype = TEXT if element == "string" else _NUMPY_NAMES.get(element, element)
    # onnxruntime reports an unknown rank like that of a scalar, so () promises nothing.
    shape = tuple(size if isinstance(size, int) and size >= 0 else None for size in node.shape)
    return Spec(dtype, shape or None)


def _to_runtime(array: Array) -> Array:
    return array.astype(object) if array.dtype.kind in "TU" else array


def _from_runtime(array: Array) -> Array:
    return array.astype(TEXT) if array.dtype == object else array
