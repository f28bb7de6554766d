"""ONNX models, run by onnxruntime."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from execsvc.errors import (
    InvalidArgumentError,
    ResourceExhaustedError,
    UnimplementedError,
    missing_extra,
)
from execsvc.items.spec import Spec

Arrays = dict[str, NDArray[Any]]

_NUMPY_NAMES = {"float": "float32", "double": "float64"}
_ONLY_FATAL_MESSAGES = 4


class Run(NamedTuple):
    work: Callable[[], Arrays]
    stop: Callable[[], None]


class OnnxSession:
    def __init__(self, path: str) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise missing_extra("onnx", "an ONNX model") from None
        options = onnxruntime.SessionOptions()
        # Spinning threads would take the cores that the daemon and its clients need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) != os.cpu_count():
            options.intra_op_num_threads = len(os.sched_getaffinity(0))
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise InvalidArgumentError(f"onnxruntime cannot load {path}: {error}") from None
        self._new_run_options = onnxruntime.RunOptions
        self.inputs = {node.name: _spec_of(node) for node in self._session.get_inputs()}
        self.outputs = {node.name: _spec_of(node) for node in self._session.get_outputs()}

    def prepare(self, feeds: Arrays) -> Run:
        options = self._new_run_options()
        # The caller gets the error, so a bad or cancelled request should not fill the log.
        options.log_severity_level = _ONLY_FATAL_MESSAGES

        def work() -> Arrays:
            try:
                given = {name: _to_runtime(array) for name, array in feeds.items()}
                results = self._session.run(None, given, options)
            except Exception as error:
                exhausted = isinstance(error, MemoryError) or "Failed to allocate" in str(error)
                kind = ResourceExhaustedError if exhausted else InvalidArgumentError
                raise kind(f"onnxruntime: {error}") from None
            return dict(zip(self.outputs, map(_from_runtime, results), strict=True))

        return Run(work, lambda: setattr(options, "terminate", True))


def _spec_of(node: Any) -> Spec:
    if not node.type.startswith("tensor("):
        raise UnimplementedError(
            f"{node.name!r} is a {node.type}, and only tensors are served; "
            "export the model without sequences and maps (zipmap=False in skl2onnx)"
        )
    element = node.type.removeprefix("tensor(").removesuffix(")")
    dtype = np.dtypes.StringDType() if element == "string" else _NUMPY_NAMES.get(element, element)
    # onnxruntime reports an unknown rank like that of a scalar, so () promises nothing.
    shape = tuple(size if isinstance(size, int) and size >= 0 else None for size in node.shape)
    return Spec(dtype, shape or None)


def _to_runtime(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(object) if array.dtype.kind in "TU" else array


def _from_runtime(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.dtypes.StringDType()) if array.dtype == object else array
