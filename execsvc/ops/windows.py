"""The geometry of a window that slides over the last axes, as in convolution and pooling."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from execsvc.ops.shapes import Shape

PerAxis: TypeAlias = int | Shape
"""One value for all the axes, or one for each."""


class Tap(NamedTuple):
    """One element of the window, at those of its positions where it is not in the padding."""

    number: int
    outputs: slice
    inputs: slice


@dataclass(frozen=True, slots=True)
class Window:
    """A window on one axis. Output `o` sees inputs `o * stride + tap * dilation - before`."""

    length: int
    size: int
    stride: int
    dilation: int
    before: int
    count: int
    """The number of outputs."""

    def inputs_of(self, output: int) -> slice:
        """Select what one output sees, without the padding."""
        corner = output * self.stride - self.before
        stop = min(corner + (self.size - 1) * self.dilation + 1, self.length)
        return slice(corner if corner >= 0 else corner % self.dilation, stop, self.dilation)

    def taps(self, start: int, stop: int) -> Iterator[Tap]:
        """Cover a range of outputs, whose slices then count from its start."""
        for number in range(self.size):
            offset = number * self.dilation - self.before
            first = max(start, -(offset // self.stride))
            last = min(stop - 1, (self.length - 1 - offset) // self.stride)
            if first <= last:
                low, high = first * self.stride + offset, last * self.stride + offset
                outputs = slice(first - start, last - start + 1)
                yield Tap(number, outputs, slice(low, high + 1, self.stride))


def slide(
    length: int, size: int, stride: int, dilation: int, before: int, after: int, ceil: bool = False
) -> Window:
    span = (size - 1) * dilation + 1
    room = before + length + after - span
    if length == 0 or size == 0:
        raise ValueError("neither the window nor an axis that it slides over may be empty")
    count = (room + (stride - 1) * ceil) // stride + 1
    if count < 1:
        raise ValueError(f"a window of {span} does not fit in {room + span}, padding included")
    if ceil and (count - 1) * stride >= before + length:
        count -= 1  # It would start in the padding at the end.
    return Window(length, size, stride, dilation, before, count)


def per_axis(name: str, value: PerAxis, ndim: int, least: int = 1) -> Shape:
    values = (value,) * ndim if isinstance(value, int) else value
    if len(values) != ndim:
        raise ValueError(f"{name} needs an int or a tuple of {ndim}, not {value}")
    if min(values, default=least) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return values


def counts(windows: list[Window]) -> Shape:
    return tuple(window.count for window in windows)
