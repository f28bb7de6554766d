"""Derivatives of pooling."""

from execsvc.autodiff.adjoints import Attributes, adjoint_rule, original_rule
from execsvc.autodiff.call import Array, Ops
from execsvc.autodiff.derivative import Derivative, Linear, not_differentiable


def _max_pool(ndim: int) -> Derivative:
    def chosen(xp: Ops, x: Array, attributes: Attributes) -> Array:
        return xp.max_pool_indices(x, ndim=ndim, **attributes)

    def reverse(xp: Ops, g: Array, x: Array, attributes: Attributes) -> Array:
        indices = xp.reshape(chosen(xp, x, attributes), -1)
        flat = xp.add_at(xp.zeros(x.size, dtype=g.dtype), indices, xp.reshape(g, -1))
        return xp.reshape(flat, x.shape)

    def forward(xp: Ops, g: Array, x: Array, attributes: Attributes) -> Array:
        return xp.reshape(g, -1)[chosen(xp, x, attributes)]

    return Derivative([reverse], [forward])


RULES: dict[str, Derivative] = {
    **{f"max_pool{ndim}d": _max_pool(ndim) for ndim in (1, 2)},
    **{f"avg_pool{ndim}d": Linear(adjoint_rule("avg_pool_adjoint", ndim=ndim)) for ndim in (1, 2)},
    "avg_pool_adjoint": Linear(original_rule("avg_pool{ndim}d")),
    **not_differentiable("max_pool_indices"),
}
