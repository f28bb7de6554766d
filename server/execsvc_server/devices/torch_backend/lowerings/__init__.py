"""How each op is written in torch, so that it gives NumPy's results."""

from execsvc_server.devices.torch_backend.lowerings import (
    arrangement,
    creation,
    decompositions,
    elementwise,
    images,
    indexing,
    networks,
    products,
    reductions,
    sorting,
    windows,
)
from execsvc_server.devices.torch_backend.site import Lowering

LOWERINGS: dict[str, Lowering] = {
    **arrangement.LOWERINGS,
    **creation.LOWERINGS,
    **decompositions.LOWERINGS,
    **elementwise.LOWERINGS,
    **images.LOWERINGS,
    **indexing.LOWERINGS,
    **networks.LOWERINGS,
    **products.LOWERINGS,
    **reductions.LOWERINGS,
    **sorting.LOWERINGS,
    **windows.LOWERINGS,
}

CHECKING_VALUES = frozenset({"getitem", "take", "setitem", "add_at", "one_hot", "repeat"})
"""The ops that may refuse a value even when their result is empty."""
