"""Calls of the ops for networks, each as (op, shapes of the inputs, attributes)."""

import numpy as np

IMAGES = (2, 4, 7, 6)

ACTIVATIONS = [
    ("relu", [(3, 4)], {}),
    ("sigmoid", [(3, 4)], {}),
    ("softmax", [(3, 4)], {}),
    ("softmax", [(3, 4, 2)], {"axis": 1}),
    ("log_softmax", [(3, 4)], {"axis": 0}),
    ("layer_norm", [(3, 4)], {"eps": 0.1}),
    ("layer_norm", [(3, 4), (4,)], {}),
    ("layer_norm", [(2, 3, 4), (3, 4), (3, 4)], {"axis": (-2, -1)}),
    ("top_k", [(3, 5)], {"k": 2}),
    ("top_k", [(2, 5, 3)], {"k": 3, "axis": 1, "largest": False}),
]
CONVOLUTIONS = [
    ("conv1d", [(2, 3, 9), (4, 3, 3), (4,)], {"stride": 2, "padding": 4}),
    ("conv1d", [(4, 9), (2, 2, 2)], {"dilation": 3, "groups": 2, "padding": "same"}),
    ("conv2d", [IMAGES, (3, 4, 3, 2), (3,)], {"padding": "valid"}),
    ("conv2d", [IMAGES, (8, 1, 2, 3)], {"stride": (3, 2), "padding": (1, 2), "groups": 4}),
    ("conv2d", [IMAGES[1:], (6, 2, 3, 3), (6,)], {"dilation": (2, 9), "padding": 9, "groups": 2}),
]
POOLS = [
    ("max_pool1d", [(2, 3, 9)], {"kernel_size": 3, "stride": 2, "padding": 1}),
    ("max_pool2d", [IMAGES], {"kernel_size": 2, "ceil_mode": True}),
    ("max_pool2d", [IMAGES], {"kernel_size": (3, 2), "stride": 1, "padding": 1, "dilation": 2}),
    ("max_pool2d", [IMAGES], {"kernel_size": (3, 4), "padding": 1, "dilation": (3, 2)}),
    ("avg_pool1d", [(3, 9)], {"kernel_size": 4, "padding": 1, "ceil_mode": True}),
    ("avg_pool2d", [IMAGES], {"kernel_size": (7, 6)}),
    (
        "avg_pool2d",
        [IMAGES],
        {"kernel_size": 3, "stride": 2, "padding": 1, "count_include_pad": False},
    ),
]
PADS = [
    ("pad", [IMAGES], {"pad": (1, -2, 0, 3, -1, 1), "value": 2.5}),
    ("pad", [IMAGES], {"pad": (5, 0, 2, 6), "mode": "reflect"}),
    ("pad", [IMAGES], {"pad": (9, 1, 0, 2), "mode": "replicate"}),
    ("pad", [IMAGES], {"pad": (6, 1, 0, 3), "mode": "circular"}),
]
RESIZES = [
    ("resize", [IMAGES], {"size": (3, 13)}),
    ("resize", [IMAGES], {"size": (30, 1), "align_corners": True}),
    ("resize", [IMAGES], {"size": (2, 9), "antialias": True}),
    ("resize", [IMAGES], {"size": (7, 4), "antialias": True}),
    ("resize", [IMAGES], {"size": (3, 13), "mode": "nearest"}),
    ("resize", [IMAGES], {"size": (9, 4), "mode": "nearest-exact"}),
]
CASES = ACTIVATIONS + CONVOLUTIONS + POOLS + PADS + RESIZES


def noise(*shapes, dtype="f8"):
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(dtype) for shape in shapes]
