"""Tells from an ONNX file whether the shapes of its inputs decide how much work a run is."""

import os
from collections.abc import Iterator

# None loops, or takes a shape, an axis or a count from the values of a tensor.
_STEADY_OPS = b"""
    Abs Add ArgMax ArgMin AveragePool BatchNormalization Clip Concat Constant Conv Div Elu Erf Exp
    Flatten Gather Gelu Gemm GlobalAveragePool HardSigmoid HardSwish Identity LayerNormalization
    LeakyRelu Log LogSoftmax MatMul Max MaxPool Min Mul Neg PRelu Relu Selu Sigmoid Softmax Softplus
    Sqrt Sub Sum Tanh Transpose
""".split()
_MOST_BYTES = 2**24

# Field numbers in onnx.proto. The `onnx` package is too heavy to need for this.
_MODEL_GRAPH, _MODEL_FUNCTIONS, _GRAPH_NODE, _NODE_OP, _NODE_DOMAIN = 7, 25, 1, 4, 7
_VARINT, _BYTES = 0, 2


def shapes_decide_cost(path: str) -> bool:
    """False if in any doubt."""
    try:
        if os.path.getsize(path) > _MOST_BYTES:
            return False
        with open(path, "rb") as file:
            model = memoryview(file.read())
        nodes = [
            node for graph in _fields(model, _MODEL_GRAPH) for node in _fields(graph, _GRAPH_NODE)
        ]
        return (
            bool(nodes)
            and all(map(_is_steady, nodes))
            and not any(_fields(model, _MODEL_FUNCTIONS))
        )
    except (OSError, ValueError, IndexError):
        return False


def _is_steady(node: memoryview) -> bool:
    is_standard = all(bytes(domain) in (b"", b"ai.onnx") for domain in _fields(node, _NODE_DOMAIN))
    return is_standard and all(bytes(op) in _STEADY_OPS for op in _fields(node, _NODE_OP))


def _fields(message: memoryview, number: int) -> Iterator[memoryview]:
    """Yield the strings or messages that a protobuf message has under this number."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        if tag & 7 not in (_VARINT, _BYTES):
            raise ValueError("no model, graph or node has such a field")
        value, at = _varint(message, at)
        if tag & 7 == _BYTES:
            if tag >> 3 == number:
                yield message[at : at + value]
            at += value


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            return value, at + place + 1
    raise ValueError("the number does not end")
