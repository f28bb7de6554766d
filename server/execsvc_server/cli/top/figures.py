"""Figures, in the few characters that a live view has for them."""

from collections.abc import Callable, Sequence

from execsvc_server.text import format_duration


def count(number: float) -> str:
    return f"{number:,.0f}"


def rate(series: Sequence[float]) -> str:
    """The newest value. There is none until two snapshots have come."""
    if not series:
        return "-"
    return f"{series[-1]:.1f}" if 0 < series[-1] < 10 else count(series[-1])


def age(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f}ms"
    return format_duration(seconds)


def share(used: float, limit: float | None, show: Callable[[float], str] = count) -> str:
    return show(used) if limit is None else f"{show(used)} of {show(limit)}"
