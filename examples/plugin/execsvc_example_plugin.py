"""An op, `log1pexp`, and an optimizer that saves `log1p(exp(x))` from overflowing.

pip install ./examples/plugin
execsvc serve --plugin log1pexp --plugin stable_log1pexp
"""

from typing import Any

from execsvc.plugins import (
    ArrayType,
    Elementwise,
    Graph,
    Node,
    Op,
    OpPlugin,
    OptimizerPlugin,
    Prediction,
    infer_types,
)


def rule(x: ArrayType) -> Prediction:
    if x.dtype.kind != "f":
        raise TypeError(f"it needs floats, not {x.dtype}")
    return Prediction((x,))


def kernel(xp: Any, x: Any) -> Any:
    return xp.logaddexp(x, 0)


LOG1PEXP = OpPlugin(
    interface_version=1,
    op=Op("log1pexp", ["x"], rule, cost=40, doc="Return log(1 + exp(x)), without overflow."),
    kernel=kernel,
    derivative=Elementwise(lambda xp, g, x, out: g * -xp.expm1(-out)),
)


def stabilize(graph: Graph) -> Graph:
    """Turn log1p(exp(x)) into logaddexp(x, 0). Pruning then drops the exp, if it is unread."""
    types = infer_types(graph)
    zero = max(types, default=0) + 1
    exponents = {
        node.outputs[0]: node.inputs[0]
        for node in graph.nodes
        if node.op == "exp" and is_float(types[node.inputs[0]])
    }
    nodes = tuple(
        Node("logaddexp", (exponents[node.inputs[0]], zero), b"", node.outputs)
        if node.op == "log1p" and node.inputs[0] in exponents
        else node
        for node in graph.nodes
    )
    if nodes == graph.nodes:
        return graph
    return graph._replace(nodes=nodes, constants={**graph.constants, zero: 0})


def is_float(kind: object) -> bool:
    return isinstance(kind, ArrayType) and kind.dtype.kind == "f"


STABLE_LOG1PEXP = OptimizerPlugin(interface_version=1, optimize=stabilize)
