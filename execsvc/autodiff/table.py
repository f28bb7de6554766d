"""Finds the derivative for an op's record, the first time that one is needed."""

import functools
import importlib
import pkgutil

from execsvc.autodiff import rules
from execsvc.autodiff.derivative import Derivative, Unimplemented


@functools.cache
def declared() -> dict[str, Derivative]:
    found: dict[str, Derivative] = {}
    for module in pkgutil.iter_modules(rules.__path__, f"{rules.__name__}."):
        found |= importlib.import_module(module.name).RULES
    return found


def derivative_of(name: str) -> Derivative:
    """A plugin's op that declares nothing must not pass for a constant."""
    return declared().get(name) or Unimplemented(name)
