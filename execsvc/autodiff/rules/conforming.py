"""Derivatives of the ops that give an array the shape of another."""

from execsvc.autodiff.derivative import Derivative, Linear

RULES: dict[str, Derivative] = {
    "conform_like": Linear(lambda xp, g: g),
    "reshape_like": Linear(lambda xp, g, x_type: xp.reshape_as(g, x_type)),
}
