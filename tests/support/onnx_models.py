"""Small ONNX models, written to files."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node
from onnx.helper import make_tensor_value_info as value

FOR_EVER = {"steps": np.array(2**62)}
"""An input on which the counter runs until it is stopped."""


def _save(path, nodes, inputs, outputs, **constants):
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, path.stem, inputs, outputs, initializers)
    opsets = [helper.make_opsetid("", 20)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path


def write_scaler(folder):
    """`scaled` is x times [1, 2, 3], and `negated` is -x."""
    return _save(
        folder / "scaler.onnx",
        [node("Mul", ["x", "scale"], ["scaled"]), node("Neg", ["x"], ["negated"])],
        [value("x", TensorProto.FLOAT, ["batch", 3])],
        [value(name, TensorProto.FLOAT, ["batch", 3]) for name in ("scaled", "negated")],
        scale=np.array([1, 2, 3], "f4"),
    )


def write_picker(folder):
    """`picked` is words[at], and fails while running if `at` is out of range."""
    return _save(
        folder / "picker.onnx",
        [node("Gather", ["words", "at"], ["picked"])],
        [value("words", TensorProto.STRING, ["n"]), value("at", TensorProto.INT64, ["m"])],
        [value("picked", TensorProto.STRING, ["m"])],
    )


def write_counter(folder):
    """`count` is `steps`, reached one at a time."""
    body = helper.make_graph(
        [node("Identity", ["go"], ["go_on"]), node("Add", ["before", "one"], ["after"])],
        "step",
        [
            value("index", TensorProto.INT64, []),
            value("go", TensorProto.BOOL, []),
            value("before", TensorProto.INT64, []),
        ],
        [value("go_on", TensorProto.BOOL, []), value("after", TensorProto.INT64, [])],
    )
    return _save(
        folder / "counter.onnx",
        [node("Loop", ["steps", "yes", "zero"], ["count"], body=body)],
        [value("steps", TensorProto.INT64, [])],
        [value("count", TensorProto.INT64, [])],
        yes=np.array(True),
        zero=np.array(0),
        one=np.array(1),
    )
