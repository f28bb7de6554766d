"""Derivatives of the ops that make or cast an array."""

from execsvc.autodiff.derivative import Derivative, Linear, not_differentiable

RULES: dict[str, Derivative] = {
    "astype": Linear(lambda xp, g: g),
    **not_differentiable("""
        zeros ones empty full zeros_like ones_like empty_like full_like arange linspace eye
    """),
}
