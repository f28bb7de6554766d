"""How each op is written in jax: mostly its own kernel, on inputs that are cast as NumPy would."""

from execsvc_server.functions.xla.lowerings import (
    arrangement,
    decompositions,
    elementwise,
    images,
    indexing,
    networks,
    reductions,
    windows,
)
from execsvc_server.functions.xla.lowerings.site import Lowering

LOWERINGS: dict[str, Lowering] = {
    **arrangement.LOWERINGS,
    **decompositions.LOWERINGS,
    **elementwise.LOWERINGS,
    **images.LOWERINGS,
    **indexing.LOWERINGS,
    **networks.LOWERINGS,
    **reductions.LOWERINGS,
    **windows.LOWERINGS,
}
