"""Sizes and times as people write them: 512MiB, 30s, 2ms."""

import re

from execsvc.errors import InvalidArgumentError

_MAX_SIZE = 2**63 - 1
_SIZE = re.compile(r"(?P<whole>[0-9]{1,20})(?:\.(?P<fraction>[0-9]{1,20}))?\s*(?P<unit>[a-z]*)")
# A bare K, M, G or T is binary, as it is for Docker and systemd.
_SIZE_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024), ("", 1024))
}

_NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})(?:e[-+]?[0-9]{1,2})?"
_TIME_PART = rf"({_NUMBER})\s*([a-z\u00b5\u03bc]+)\s*"
_LONGEST_TIME_TEXT = 100
_MICROSECONDS = {
    unit: microseconds
    for units, microseconds in (
        ("us \u00b5s \u03bcs", 1),
        ("ms", 10**3),
        ("s sec secs second seconds", 10**6),
        ("m min mins minute minutes", 60 * 10**6),
        ("h hr hour hours", 3600 * 10**6),
        ("d day days", 86400 * 10**6),
    )
    for unit in units.split()
}


def parse_size(value: object) -> int:
    """Return bytes."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    match = _SIZE.fullmatch(str(value).strip().lower())
    unit = _SIZE_UNITS.get(match["unit"]) if match else None
    if match is None or unit is None or (match["fraction"] and unit == 1):
        raise InvalidArgumentError(
            f"{value!r:.80} is not a size: write a whole number of bytes, "
            "or a number with a unit, such as 512MiB or 1.5GB"
        )
    fraction = match["fraction"] or ""
    size: int = int(match["whole"] + fraction) * unit // 10 ** len(fraction)
    if size > _MAX_SIZE:
        raise InvalidArgumentError(f"{value!r} is more than 64 bits can count")
    return size


def parse_seconds(value: object) -> float:
    """Read a number of seconds, or a time with units, such as `2ms` or `1h30m`."""
    text = str(value).strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if len(text) <= _LONGEST_TIME_TEXT and re.fullmatch(rf"(?>{_TIME_PART})+", text):
        parts = re.findall(_TIME_PART, text)
        if all(unit in _MICROSECONDS for _, unit in parts):
            return sum(float(number) * _MICROSECONDS[unit] for number, unit in parts) / 10**6
    raise InvalidArgumentError(
        f"{value!r:.80} is not a time: write a number of seconds, 0 or more, "
        "or a number with a unit, such as 2ms, 30s, 5m or 1h"
    )


def write_size(size: int) -> str:
    """The shortest text that `parse_size` reads as exactly this size."""
    for power, prefix in zip((4, 3, 2, 1), "TGMK", strict=True):
        if size and size % 1024**power == 0:
            return f"{size // 1024**power}{prefix}iB"
    return str(size)
