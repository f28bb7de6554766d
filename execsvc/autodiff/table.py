"""Finds the derivative for an op's record, the first time that one is needed."""

import importlib

from execsvc.autodiff.derivative import Derivative, Unimplemented
from execsvc.ops.table import family_of


def rules_of(family: str) -> dict[str, Derivative]:
    rules: dict[str, Derivative] = importlib.import_module(f"execsvc.autodiff.rules.{family}").RULES
    return rules


def derivative_of(name: str) -> Derivative:
    """An op that declares nothing, as a plugin's may, must not pass for a constant."""
    family = family_of(name)
    return (rules_of(family).get(name) if family else None) or Unimplemented(name)
