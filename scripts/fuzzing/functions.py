"""Valid definitions of functions: a description before it is packed, and its constants."""

from typing import Any

import msgpack
import numpy as np

_ARRAY = ["array"]
_MATRIX = ["<f4", [2, 3]]


def _call(*arguments: Any, **keywords: Any) -> list[Any]:
    return ["tuple", [], [["tuple", [], arguments], ["dict", [*keywords], [*keywords.values()]]]]


def _node(op: str, inputs: list[int], *outputs: int, **attrs: Any) -> list[Any]:
    return [op, inputs, msgpack.packb(attrs) if attrs else b"", outputs]


_UPDATING = {
    "format": 1,
    "feeds": [[0, *_MATRIX], [1, *_MATRIX]],
    "numbers": [[2, "float", "0.5"]],
    "arrays": [3],
    "nodes": [_node("multiply", [0, 2], 4), _node("add", [4, 3], 5), _node("add", [5, 1], 6)],
    "fetches": [6, 4],
    "arguments": _call(["dict", ["x"], [_ARRAY]]),
    "results": ["dict", ["y", "n"], [_ARRAY, ["int", "3"]]],
    "reads": ["v"],
    "updates": [["v", True]],
}
_RESHAPING = {
    "format": 1,
    "feeds": [[0, *_MATRIX], [1, "<i8", [2]]],
    "numbers": [[2, "int", "1"]],
    "arrays": [],
    "nodes": [
        *(_node("unstack", [0], 3, 4), _node("take", [3, 1], 5), _node("greater", [4, 2], 6)),
        *(_node("nonzero", [6], 7), _node("sum", [7], 8, axis=[0]), _node("exp", [5], 9)),
        *(_node("reshape", [9], 10, shape=[1, -1]), _node("stop_gradient", [10], 11)),
    ],
    "fetches": [8, 11],
    "arguments": _call(_ARRAY, ["name", "v"], index=_ARRAY, dtype=["dtype", "float32"]),
    "results": ["namedtuple", ["Pair", "a", "b"], [_ARRAY, ["list", [], [_ARRAY]]]],
    "custom_gradients": [[[10], [11], [12], [_node("negative", [12], 13)], [13]]],
}

DEFINITIONS: list[tuple[dict[str, Any], list[Any]]] = [
    (_UPDATING, [np.ones(3, "f4")]),
    (_RESHAPING, []),
]
