"""Attributes that name one of a few alternatives."""

from typing import Any

from execsvc.ops.attributes import Kind


def one_of(*choices: str | float) -> Kind:
    def check(value: Any) -> str | float:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise TypeError
        if value not in choices:
            raise ValueError
        return choices[choices.index(value)]

    *others, last = map(repr, choices)
    return Kind(f"{', '.join(others)} or {last}", check, check)
