"""Kernels that look values up."""

from execsvc_server.kernels.kernel import Array, Kernel, Namespace, ordering
from execsvc_server.kernels.sliced import blocks

_VALUES_AT_ONCE = 2**18


def _searchsorted(
    xp: Namespace, x1: Array, x2: Array, *sorter: Array, side: str, has_sorter: bool
) -> Array:
    order = xp.astype(sorter[0], xp.intp, copy=False) if has_sorter else None
    return xp.searchsorted(x1, x2, side=side, sorter=order)


def _isin(xp: Namespace, x1: Array, x2: Array, *, invert: bool) -> Array:
    """`numpy.isin` would hash with the GIL held, and take many times its result in memory."""
    found = xp.zeros(x1.shape, dtype=xp.bool)
    if x1.size and x2.size:
        members = xp.sort(xp.reshape(xp.astype(x2, xp.result_type(x1, x2), copy=False), (-1,)))
        for key in blocks(x1.shape, _VALUES_AT_ONCE) if x1.ndim else [...]:
            places = xp.minimum(xp.searchsorted(members, x1[key]), members.size - 1)
            found[key] = members[places] == x1[key]
    return ~found if invert else found


KERNELS: dict[str, Kernel] = {
    "searchsorted": ordering(_searchsorted, arrays=2, gives_values=False),
    "isin": ordering(_isin, arrays=2, gives_values=False),
}
