"""Convolution and pooling, by torch's own routines for batches of images."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_input, conv2d_weight

from execsvc.ops.convolution import convolution_windows
from execsvc.ops.pooling import pooling_windows
from execsvc.ops.windows import Window
from execsvc_server.devices.torch_backend.site import (
    Lowering,
    Site,
    each,
    from_ordered,
    ordered,
)


class _Layout:
    """Windows over one or two axes, as torch's arguments for two."""

    def __init__(self, windows: list[Window]) -> None:
        self._ndim = len(windows)
        both = [Window(1, 1, 1, 1, 0, 1), *windows][-2:]
        self.sizes = [each.size for each in both]
        self.padding = [each.before for each in both]
        # What has no effect could be too large for torch's 32 bits.
        self.dilation = [each.dilation if each.size > 1 else 1 for each in both]
        self.stride = [
            min(each.stride, each.length + 2 * each.before + _reach(each)) for each in both
        ]
        self.surplus = [max(_reach(each) - each.length - 2 * each.before, 0) for each in both]
        """torch pads both sides alike, but "same" may need one more element at the end."""

    def image_shape(self, shape: Sequence[int], has_channels: bool) -> list[int]:
        leading, plane = list(shape[: -self._ndim]), [1, *shape[-self._ndim :]][-2:]
        channels = leading.pop() if has_channels else 1
        return [math.prod(leading), channels, *plane]

    def images(self, x: Tensor, has_channels: bool = True) -> Tensor:
        return x.reshape(self.image_shape(x.shape, has_channels))

    def extended(self, images: Tensor) -> Tensor:
        rows, columns = self.surplus
        return functional.pad(images, (0, columns, 0, rows)) if rows or columns else images


def _reach(window: Window) -> int:
    return (window.count - 1) * window.stride + (window.size - 1) * window.dilation + 1


def _convolution(
    site: Site, x: Sequence[int], weight: Sequence[int]
) -> tuple[_Layout, dict[str, Any]]:
    geometry = site.attributes_but("has_bias", "shape", "groups")
    layout = _Layout(convolution_windows(tuple(x), tuple(weight), **geometry))
    options = {"stride": layout.stride, "padding": layout.padding, "dilation": layout.dilation}
    return layout, options | {"groups": site.attributes["groups"]}


def _conv(site: Site, *inputs: Tensor) -> Tensor:
    x, weight, *bias = map(site.operand, inputs)
    layout, options = _convolution(site, x.shape, weight.shape)
    images = layout.extended(layout.images(x))
    return torch.conv2d(images, layout.images(weight), bias[0] if bias else None, **options)


def _conv_input_adjoint(site: Site, *inputs: Tensor) -> Any:
    layout, options = _convolution(site, site.shape, inputs[1].shape)
    y, weight = (layout.images(site.operand(x)) for x in inputs)
    *leading, rows, columns = layout.image_shape(site.shape, has_channels=True)
    extended = (*leading, rows + layout.surplus[0], columns + layout.surplus[1])
    return conv2d_input(extended, weight, y, **options)[..., :rows, :columns]  # type: ignore[no-untyped-call]


def _conv_weight_adjoint(site: Site, *inputs: Tensor) -> Any:
    layout, options = _convolution(site, inputs[1].shape, site.shape)
    y, x = (layout.images(site.operand(x)) for x in inputs)
    shape = layout.image_shape(site.shape, has_channels=True)
    return conv2d_weight(layout.extended(x), shape, y, **options)  # type: ignore[no-untyped-call]


def _pooling(site: Site, shape: Sequence[int], **ndim: Any) -> _Layout:
    geometry = site.attributes_but("count_include_pad", "shape")
    return _Layout(pooling_windows(tuple(shape), **geometry, **ndim))


def _maxima(site: Site, layout: _Layout, images: Tensor) -> tuple[Tensor, Tensor]:
    window = layout.sizes, layout.stride, layout.padding, layout.dilation
    maxima, places = torch.ops.aten.max_pool2d_with_indices(
        images, *window, site.attributes["ceil_mode"]
    )
    return maxima, places


def _max_pool(ndim: int, site: Site, x: Tensor) -> Tensor:
    layout = _pooling(site, x.shape, ndim=ndim)
    maxima, _ = _maxima(site, layout, layout.images(ordered(x), has_channels=False))
    return from_ordered(maxima, site.dtype)


def _max_pool_indices(site: Site, x: Tensor) -> Tensor:
    layout = _pooling(site, x.shape)
    images = layout.images(ordered(x), has_channels=False)
    maxima, places = _maxima(site, layout, images)
    if (is_nan := maxima.isnan()).any():  # torch finds a window's last NaN, and not its first.
        places = torch.where(is_nan, _maxima(site, layout, images.isnan().float())[1], places)
    return places + site.arange(len(images)).reshape(-1, 1, 1, 1) * images[0].numel()


def _averaging(site: Site, layout: _Layout) -> tuple[Any, ...]:
    flags = site.attributes["ceil_mode"], site.attributes["count_include_pad"]
    return layout.sizes, layout.stride, layout.padding, *flags, None


def _avg_pool(ndim: int, site: Site, x: Tensor) -> Tensor:
    layout = _pooling(site, x.shape, ndim=ndim)
    images = layout.images(site.operand(x), has_channels=False)
    return functional.avg_pool2d(images, *_averaging(site, layout))


def _avg_pool_adjoint(site: Site, y: Tensor) -> Any:
    layout = _pooling(site, site.shape)
    y = layout.images(site.operand(y), has_channels=False)
    like = y.new_empty(layout.image_shape(site.shape, has_channels=False))
    return torch.ops.aten.avg_pool2d_backward(y, like, *_averaging(site, layout))


LOWERINGS: dict[str, Lowering] = {
    **each("conv1d conv2d", _conv),
    **{f"max_pool{ndim}d": partial(_max_pool, ndim) for ndim in (1, 2)},
    **{f"avg_pool{ndim}d": partial(_avg_pool, ndim) for ndim in (1, 2)},
    "conv_input_adjoint": _conv_input_adjoint,
    "conv_weight_adjoint": _conv_weight_adjoint,
    "max_pool_indices": _max_pool_indices,
    "avg_pool_adjoint": _avg_pool_adjoint,
}
