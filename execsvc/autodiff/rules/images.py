"""Derivatives of padding and resizing, and their adjoints."""

from execsvc.autodiff.adjoints import adjoint_rule, original_rule
from execsvc.autodiff.derivative import Derivative, Linear

RULES: dict[str, Derivative] = {
    # Not `Linear`, which would fill the tangent's border with the value too.
    "pad": Derivative([adjoint_rule("pad_adjoint")], [original_rule("pad")]),
    "pad_adjoint": Linear(original_rule("pad")),
    "resize": Linear(adjoint_rule("resize_adjoint")),
    "resize_adjoint": Linear(original_rule("resize")),
}
