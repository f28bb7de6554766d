"""NumPy's keys. torch has no negative steps, and puts gathered axes elsewhere."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from array_api_compat import torch as xp
from torch import Tensor

from execsvc.ops.keys import fill_key
from execsvc.ops.shapes import Shape
from execsvc_server.devices.torch_backend.site import Site


def checked(index: Tensor, length: int, axis: int) -> Tensor:
    """Return int64 indices that count from the start."""
    index = index.to(torch.int64)
    if not index.numel():
        return index
    least, most = map(int, torch.aminmax(index))
    for extreme in (least, most):
        if not -length <= extreme < length:
            raise IndexError(f"index {extreme} is out of bounds for axis {axis} with size {length}")
    return index % length if least < 0 else index


class _Gather(NamedTuple):
    position: int
    """In the key."""
    source_axis: int
    view_axis: int
    indices: Tensor


class Selection:
    """A key, as a view by its slices, then flips, then a gather along some of the view's axes."""

    def __init__(self, site: Site, x: Tensor, indices: Sequence[Tensor]) -> None:
        self.view = x
        self._site = site
        self._flips: list[int] = []
        self._gathers: list[_Gather] = []
        self._axis = self._added_axes = 0
        parts = fill_key(site.attributes["key"], indices)
        spare_axes = x.ndim - sum(map(_axes_used, parts))
        for position, part in enumerate(parts):
            if part is ...:
                self._axis += spare_axes
            elif isinstance(part, int) and not indices:
                self.view = self.view.select(self._axis, part)
            else:
                self._apply(position, part)

    def _apply(self, position: int, part: Any) -> None:
        if isinstance(part, slice):
            self._slice(part)
        elif part is None:
            self._add_axis()
            self._axis += 1
        elif isinstance(part, int) or part.dtype is not torch.bool:
            self._note_gather(position, torch.as_tensor(part, device=self._site.device))
        else:
            if not part.ndim:
                self._add_axis()
                part = part[None]
            for indices in part.nonzero(as_tuple=True):
                self._note_gather(position, indices)

    def _add_axis(self) -> None:
        self.view = self.view.unsqueeze(self._axis)
        self._added_axes += 1

    def _slice(self, part: slice) -> None:
        chosen = range(self.view.shape[self._axis])[part]
        if len(chosen) > 1 and chosen.step < 0:
            self._flips.append(self._axis)
            chosen = chosen[::-1]
        step = chosen.step if len(chosen) > 1 else 1
        forwards = slice(chosen[0], chosen[-1] + 1, step) if chosen else slice(0)
        self.view = self.view[(*[slice(None)] * self._axis, forwards)]
        self._axis += 1

    def _note_gather(self, position: int, indices: Tensor) -> None:
        self._gathers.append(_Gather(position, self._axis - self._added_axes, self._axis, indices))
        self._axis += 1

    def flipped(self, part: Tensor) -> Tensor:
        return part.flip(self._flips) if self._flips else part

    def gather(self, part: Tensor) -> Tensor:
        if not self._gathers:
            return part
        indices = self._indices()
        return self._gathered_first(part)[indices].movedim(*self._placement(indices[0].ndim))

    def scatter(self, part: Tensor, value: Tensor, accumulate: bool) -> None:
        if not self._gathers:
            (part.add_ if accumulate else part.copy_)(value)
            return
        indices, part = self._indices(), self._gathered_first(part)
        gathered, others = indices[0].shape, part.shape[len(indices) :]
        first, placed = self._placement(len(gathered))
        start, is_uniform = min(placed, default=0), value.numel() == 1
        value = value.expand((*others[:start], *gathered, *others[start:])).movedim(placed, first)
        if not (accumulate or is_uniform) and gathered.numel() > 1:
            # Of repeated indices the last must count, and torch promises no order.
            value = value.reshape(gathered.numel(), *others)[self._last_uses(indices, part.shape)]
        part.index_put_(indices, value, accumulate)

    def _indices(self) -> tuple[Tensor, ...]:
        try:
            spread = xp.broadcast_arrays(*(each.indices for each in self._gathers))
        except RuntimeError:
            raise IndexError("the indexing arrays could not be broadcast together") from None
        return tuple(
            checked(indices, self.view.shape[each.view_axis], each.source_axis)
            for indices, each in zip(spread, self._gathers, strict=True)
        )

    def _gathered_first(self, part: Tensor) -> Tensor:
        axes = tuple(each.view_axis for each in self._gathers)
        return part.movedim(axes, tuple(range(len(axes))))

    def _placement(self, ndim: int) -> tuple[Shape, Shape]:
        """Gathered axes stay in place if their indices are neighbours in the key, else go first."""
        positions = {each.position for each in self._gathers}
        are_neighbours = max(positions) - min(positions) == len(positions) - 1
        start = self._gathers[0].view_axis if are_neighbours else 0
        return tuple(range(ndim)), tuple(range(start, start + ndim))

    def _last_uses(self, indices: tuple[Tensor, ...], lengths: Sequence[int]) -> Tensor:
        """For each selected element, the last place in the selection that is the same element."""
        flat = indices[0]
        for index, length in zip(indices[1:], lengths[1:], strict=False):
            flat = flat * length + index
        members, order = flat.reshape(-1).sort(stable=True)
        return order[torch.searchsorted(members, flat.contiguous(), side="right") - 1]


def _axes_used(part: Any) -> int:
    if isinstance(part, Tensor):
        return part.ndim if part.dtype is torch.bool else 1
    return int(isinstance(part, int | slice))
