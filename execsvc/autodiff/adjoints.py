"""Rules for a linear op and its adjoint op.

Each is the other's reverse rule, so they differentiate to any order.
"""

from typing import Any

from execsvc.autodiff.call import Rule

Attributes = dict[str, Any]


def shared_settings(attributes: Attributes) -> Attributes:
    """Keep those that an op shares with its adjoint."""
    own = ("shape", "ndim", "has_bias", "value")
    return {name: value for name, value in attributes.items() if name not in own}


def adjoint_rule(name: str, **more: Any) -> Rule:
    return lambda xp, g, x_type, attributes: getattr(xp, name)(
        g, shape=x_type.shape, **shared_settings(attributes), **more
    )


def original_rule(name: str) -> Rule:
    return lambda xp, g, attributes: getattr(xp, name.format(**attributes))(
        g, **shared_settings(attributes)
    )
