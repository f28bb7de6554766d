"""The record of one op: its signature, and its shape and dtype rule."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import msgpack
import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.ops.attributes import FLAG, REQUIRED, Attribute
from execsvc.ops.cost import SIMPLE

if TYPE_CHECKING:
    from execsvc.autodiff.derivative import Derivative

Operand: TypeAlias = ArrayType | type[bool] | type[int] | type[float] | type[complex]
"""What a rule knows of an input. A Python scalar is known by its type."""

Bound: TypeAlias = tuple[tuple[Any, ...], bytes]
"""A call's inputs, and its packed attributes."""

MAX_INPUTS = 4096
MAX_OUTPUTS = 4096
MAX_ATTRIBUTE_BYTES = 16 * 1024


class Prediction(NamedTuple):
    """What a rule says of one call."""

    outputs: tuple[ArrayType, ...]

    exact: bool = True
    """False if the shapes depend on the data, and so are upper bounds."""

    work: int | None = None
    """How many elements the kernel visits, if not those of its largest array."""

    rearranges: bool = False
    """True if the outputs hold each input element at most once, and nothing larger."""

    scalar_dtypes: tuple[np.dtype[Any] | None, ...] = ()
    """For each input, the dtype of the 0-d array that a weak scalar must become, if any."""

    slice_size: int = 0
    """If not 0, NumPy would hold the GIL too long, and this is how much to give it at a time."""

    open_axes: tuple[tuple[int, ...], ...] = ()
    """If not exact: for each output, the axes that depend on the data. Empty means all."""


class Op:
    """An op with a fixed number of inputs.

    `rule(*operands, **attributes)` refuses a call by raising `ValueError`, `TypeError` or
    `IndexError`. It sees Python scalars as 0-d arrays of the default dtypes, unless `weak_scalars`
    is set and some input is an array.

    `cost` is the kernel's nanoseconds for each element. An op that returns a tuple gives either
    `fields`, the names of its parts, or `outputs`, which maps the number of inputs to its length
    or to None. `doc` is a sentence for an op that NumPy lacks, or does differently.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[str],
        rule: Callable[..., Prediction],
        *attributes: Attribute,
        cost: int = SIMPLE,
        weak_scalars: bool = False,
        outputs: Callable[[int], int | None] | None = None,
        ufunc: np.ufunc | None = None,
        fields: Sequence[str] = (),
        doc: str = "",
    ) -> None:
        self.name = name
        self.doc = doc
        self.fields = tuple(fields)
        self.inputs = tuple(inputs)
        self.rule = rule
        self.attributes = {attribute.name: attribute for attribute in attributes}
        self.cost = cost
        self.ufunc = ufunc
        """Set if the kernel is this ufunc and no more."""
        self.weak_scalars = weak_scalars
        self._outputs = (lambda inputs: len(fields)) if fields else outputs
        self.several = self._outputs is not None
        self._positional = [attribute.name for attribute in attributes if attribute.positional]
        needs_attributes = any(attribute.default is REQUIRED for attribute in attributes)
        self._bare_arity = -1 if needs_attributes else len(self.inputs)

    def __repr__(self) -> str:
        return f"<op {self.signature}>"

    @property
    def signature(self) -> str:
        parts = [*self.inputs, *(str(self.attributes[name]) for name in self._positional)]
        keywords = [str(each) for each in self.attributes.values() if not each.positional]
        if keywords:
            parts += keywords if parts and parts[-1].startswith("*") else ["*", *keywords]
        return f"{self.name}({', '.join(parts)})"

    @functools.cached_property
    def derivative(self) -> "Derivative":
        """Its rules, which are imported only by a program that differentiates."""
        from execsvc.autodiff.table import derivative_of

        return derivative_of(self.name)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        """Split a call into its inputs, which are never inspected, and its packed attributes."""
        if not kwargs and len(args) == self._bare_arity:
            return args, b""
        arity = len(self.inputs)
        self.check_input_count(min(len(args), arity), {})
        return args[:arity], self.pack_attrs(self._name_values(args, self._positional, kwargs))

    def pack_attrs(self, values: dict[str, Any]) -> bytes:
        self._check_names(values)
        # In the order declared, so that equal calls share a cached plan.
        fields = {
            name: attribute.convert(self.name, attribute.kind.to_wire, values[name])
            for name, attribute in self.attributes.items()
            if name in values and values[name] is not attribute.default
        }
        self._check_required(fields)
        return msgpack.packb(fields) if fields else b""

    def parse_attrs(self, packed: bytes) -> dict[str, Any]:
        """Validate untrusted attributes, and return the kernel's keyword arguments."""
        fields = self._unpack(packed) if packed else {}
        self._check_names(fields)
        self._check_required(fields)
        return {
            name: attribute.convert(self.name, attribute.kind.from_wire, fields[name])
            if name in fields
            else attribute.default
            for name, attribute in self.attributes.items()
        }

    def count_outputs(self, input_count: int) -> int | None:
        """Return the number of outputs, or None if it takes the inputs' shapes to tell."""
        return 1 if self._outputs is None else self._outputs(input_count)

    def check_input_count(self, count: int, attributes: dict[str, Any]) -> None:
        expected = self._count_inputs(attributes)
        if count != expected:
            raise self._misuse(f"takes {expected} input{'s' * (expected != 1)}, not {count}")

    def _count_inputs(self, attributes: dict[str, Any]) -> int:
        return len(self.inputs)

    def _name_values(
        self, args: tuple[Any, ...], names: Sequence[str], kwargs: dict[str, Any]
    ) -> dict[str, Any]:
        """Merge the keywords with the positional arguments that follow the inputs."""
        most = len(self.inputs) + len(names)
        if len(args) > most:
            plural = "s" * (most != 1)
            raise self._misuse(f"takes at most {most} positional argument{plural}, not {len(args)}")
        values = dict(zip(names, args[len(self.inputs) :], strict=False))
        for name in values:
            if name in kwargs:
                raise self._misuse(f"got {name!r} both by position and by keyword")
        return values | kwargs

    def _unpack(self, packed: bytes) -> dict[str, Any]:
        if len(packed) > MAX_ATTRIBUTE_BYTES:
            raise InvalidArgumentError(
                f"{self.name}: the attributes take {len(packed)} bytes, "
                f"and the limit is {MAX_ATTRIBUTE_BYTES}"
            )
        try:
            fields = msgpack.unpackb(packed)
        except (ValueError, TypeError, OverflowError, msgpack.UnpackException):
            fields = None
        if not isinstance(fields, dict):
            raise InvalidArgumentError(f"{self.name}: the attributes are not a msgpack map")
        return fields

    def _check_names(self, values: dict[str, Any]) -> None:
        for name in values:
            if name not in self.attributes:
                raise self._misuse(f"has no attribute {name[:80]!r}")

    def _check_required(self, values: dict[str, Any]) -> None:
        for name, attribute in self.attributes.items():
            if attribute.default is REQUIRED and name not in values:
                raise self._misuse(f"needs the attribute {name!r}, {attribute.kind.accepts}")

    def _misuse(self, complaint: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{self.name} {complaint}; its signature is {self.signature}")


class VariadicOp(Op):
    """An op on any number of arrays, given as one list or as separate arguments."""

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        if args and isinstance(args[0], list | tuple):
            if len(args) > 1:
                raise self._misuse("takes only keywords after a list of arrays")
            args = tuple(args[0])
        self.check_input_count(len(args), {})
        return args, self.pack_attrs(kwargs)

    def check_input_count(self, count: int, attributes: dict[str, Any]) -> None:
        if not 1 <= count <= MAX_INPUTS:
            raise self._misuse(f"takes from 1 to {MAX_INPUTS} inputs, not {count}")


class OptionalInputsOp(Op):
    """An op whose `optional` inputs follow the others, each with a flag such as `has_min`."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[str],
        rule: Callable[..., Prediction],
        *attributes: Attribute,
        optional: Sequence[str],
        by_position: bool = False,
        **options: Any,
    ) -> None:
        flags = [Attribute(f"has_{each}", FLAG, False) for each in optional]
        super().__init__(name, inputs, rule, *attributes, *flags, **options)
        self._optional = tuple(optional)
        self._by_position = by_position
        self._keywords = attributes

    @property
    def signature(self) -> str:
        optional = [f"{each}=None" for each in self._optional]
        keywords = [*map(str, self._keywords), *([] if self._by_position else optional)]
        parts = [*self.inputs, *(optional if self._by_position else [])]
        return f"{self.name}({', '.join([*parts, '*', *keywords] if keywords else parts)})"

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        arity = len(self.inputs)
        if len(args) < arity:
            raise self._misuse("needs an input" if arity == 1 else f"needs {arity} inputs")
        values = self._name_values(args, self._optional if self._by_position else (), kwargs)
        inputs = list(args[:arity])
        for name in self._optional:
            if f"has_{name}" in values:
                raise self._misuse(f"has no attribute 'has_{name}'")
            if (given := values.pop(name, None)) is not None:
                inputs.append(given)
                values[f"has_{name}"] = True
        return tuple(inputs), self.pack_attrs(values)

    def _count_inputs(self, attributes: dict[str, Any]) -> int:
        return len(self.inputs) + sum(int(attributes[f"has_{name}"]) for name in self._optional)
