"""What a derivative rule is given: ops to run, and the parts of one call that it names.

A rule is `rule(xp, g, ...)`, where `g` is a cotangent or a tangent. Its other parameters are filled
by name, and a tape keeps only the values that are named:

    x, x1, ...      the input of that name in the op's signature; None if it was left out
    rest            the inputs after those
    full_key        the attribute `key`, with the last inputs put back as its arrays
    inputs          all of them
    out             the output, or the tuple of them
    x_type, ...     an input's `Type`, which keeps no memory; also `types` and `out_type`
    axis, ...       the attribute of that name; `attributes` is all of them, not to be changed
    index           the position of the input that the rule is asked about
    wanted          for a `Joint` rule, whether each input needs a gradient

A value is a handle, or a Python number where the caller gave one. Rules use no in-place operator.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from execsvc.ops.keys import Placeholder, fill_key
from execsvc.ops.op import Op

Array: TypeAlias = Any
Rule: TypeAlias = Callable[..., Any]


class Type(Protocol):
    """A value's dtype and shape. Asking for what depends on the data waits, or is an error."""

    @property
    def exact(self) -> bool:
        """Whether all of it is known already."""

    @property
    def may_be_complex(self) -> bool: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...


class Ops(Protocol):
    """Every op of the table, by its flat name. The helpers never wait for a shape."""

    def __getattr__(self, name: str) -> Callable[..., Array]: ...

    def apply(self, op: Op, inputs: Sequence[Array], attrs: bytes) -> Any: ...

    def type_of(self, x: Array) -> Type: ...

    def conj(self, x: Array) -> Array:
        """Runs nothing for a real value."""

    def adjoint(self, x: Array) -> Array:
        """The conjugate transpose of a stack of matrices."""

    def fit(self, x: Array, like: Type) -> Array:
        """Sum or broadcast to that shape and cast to that dtype, dropping an imaginary part."""

    def zeros_as(self, like: Type) -> Array: ...

    def reshape_as(self, x: Array, like: Type) -> Array: ...

    def slices(self, indices: Array, values: Array, like: Type) -> Array:
        """A sparse gradient, which holds `values` in the rows `indices`."""


@functools.cache
def parameters_of(rule: Rule) -> tuple[str, ...]:
    """Those that are filled by name. One with a default, as from `partial`, is left alone."""
    _xp, _g, *others = inspect.signature(rule).parameters.values()
    return tuple(each.name for each in others if each.default is each.empty)


_attributes = functools.lru_cache(maxsize=1024)(Op.parse_attrs)


class Call(NamedTuple):
    op: Op
    attrs: bytes
    inputs: Sequence[Array]
    outputs: Sequence[Array]
    types: Sequence[Type]
    out_types: Sequence[Type]

    def keeping(self, rules: Iterable[Rule]) -> Self:
        """Return it without the values that these rules do not name."""
        names = {name for rule in rules for name in parameters_of(rule)}
        declared = self.op.inputs
        inputs = [
            value if names & {"inputs", declared[at] if at < len(declared) else "rest"} else None
            for at, value in enumerate(self.inputs)
        ]
        if "full_key" in names:
            inputs[self._key_start :] = self.inputs[self._key_start :]
        return self._replace(inputs=inputs, outputs=self.outputs if "out" in names else ())

    def ask(self, rule: Rule, xp: Ops, g: Any, **given: Any) -> Any:
        named = {
            name: given[name] if name in given else self._part(name) for name in parameters_of(rule)
        }
        return rule(xp, g, **named)

    def again(self, xp: Ops, inputs: Sequence[Array]) -> Any:
        """Run the same op on other inputs."""
        return xp.apply(self.op, inputs, self.attrs)

    def as_returned(self, outputs: Sequence[Any]) -> Any:
        return tuple(outputs) if self.op.several else outputs[0]

    @property
    def _key_start(self) -> int:
        return len(self.inputs) - int(self._part("key").count(Placeholder.INPUT))

    def _part(self, name: str) -> Any:
        match name:
            case "inputs" | "types":
                return getattr(self, name)
            case "attributes":
                return _attributes(self.op, self.attrs)
            case "rest":
                return self.inputs[len(self.op.inputs) :]
            case "full_key":
                return fill_key(self._part("key"), self.inputs[self._key_start :])
            case "out":
                return self.as_returned(self.outputs)
            case "out_type":
                return self.as_returned(self.out_types)
        if name in self.op.attributes:
            return _attributes(self.op, self.attrs)[name]
        position = self.op.inputs.index(name.removesuffix("_type"))
        parts = self.types if name.endswith("_type") else self.inputs
        return parts[position] if position < len(parts) else None
