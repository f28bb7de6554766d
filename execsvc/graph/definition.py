"""A function as traced for one signature, and its form on the wire."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgpack
import numpy as np

from execsvc.errors import InvalidArgumentError, UnimplementedError
from execsvc.graph import nests
from execsvc.graph.checking import check_size
from execsvc.graph.graph import Graph, Node
from execsvc.items.arraytype import ArrayType
from execsvc.items.dtypes import describe_dtype, parse_dtype
from execsvc.ops.attributes import MAX_DIMENSIONS
from execsvc.ops.op import MAX_OUTPUTS

FORMAT = 1

Signature = tuple[nests.Structure, tuple[ArrayType, ...]]
"""The structure of `(args, kwargs)`, and the type of each array in it."""


class Update(NamedTuple):
    variable: str
    adds: bool


class CustomGradient(NamedTuple):
    """Nodes that only a tape runs, when it differentiates the function."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    cotangents: tuple[int, ...]
    nodes: tuple[Node, ...]
    gradients: tuple[int | None, ...]


class Definition(NamedTuple):
    """The graph is pure: variables are its last feeds, and their updates its last fetches."""

    graph: Graph
    arguments: nests.Structure
    results: nests.Structure
    reads: tuple[str, ...] = ()
    updates: tuple[Update, ...] = ()
    custom_gradients: tuple[CustomGradient, ...] = ()

    @property
    def signature(self) -> Signature:
        types = tuple(self.graph.feeds.values())
        return self.arguments, types[: len(types) - len(self.reads)]

    @property
    def result_count(self) -> int:
        return len(self.graph.fetches) - len(self.updates)


def describe_signature(signature: Signature) -> str:
    (_, _, (args, kwargs)), types = signature[0], iter(signature[1])
    parts = [nests.describe(each, types) for each in args[2]]
    named = zip(kwargs[1], kwargs[2], strict=True)
    parts += [f"{key}={nests.describe(each, types)}" for key, each in named]
    return f"({', '.join(parts)})"


def to_item(definition: Definition) -> tuple[bytes, list[Any]]:
    """Return a msgpack map, and the constants that are no Python numbers, in its order."""
    graph = definition.graph
    numbers = {value: each for value, each in graph.constants.items() if _is_number(each)}
    arrays = {value: each for value, each in graph.constants.items() if value not in numbers}
    fields = {
        "format": FORMAT,
        "feeds": [(value, describe_dtype(t.dtype), t.shape) for value, t in graph.feeds.items()],
        "numbers": [(value, *nests.flatten(each, [], False)) for value, each in numbers.items()],
        "arrays": list(arrays),
        "nodes": [node[:4] for node in graph.nodes],
        "fetches": graph.fetches,
        "arguments": definition.arguments,
        "results": definition.results,
        "reads": definition.reads,
        "updates": definition.updates,
        "custom_gradients": [
            each._replace(nodes=[node[:4] for node in each.nodes])  # type: ignore[arg-type]
            for each in definition.custom_gradients
        ],
    }
    return msgpack.packb(fields), list(arrays.values())


def from_item(item: Any) -> Definition:
    """Check the form alone. `checking.checked` does the rest."""
    try:
        packed, arrays = item
        fields = msgpack.unpackb(packed, use_list=False)
        version = fields["format"]
        definition = _read(fields, arrays) if version == FORMAT else None
    except InvalidArgumentError:
        raise
    except (LookupError, TypeError, ValueError, OverflowError, msgpack.UnpackException) as error:
        raise InvalidArgumentError(f"malformed function: {error!r:.120}") from None
    if definition is None:
        raise UnimplementedError(f"the function is in format {version!r:.20}, and not {FORMAT}")
    _check_counts(definition)
    return definition


def _is_number(constant: object) -> bool:
    return type(constant) in (bool, int, float, complex)


def _read(fields: Mapping[str, Any], arrays: Sequence[Any]) -> Definition:
    customs = fields.get("custom_gradients", ())
    check_size(len(fields["nodes"]) + sum(len(each[3]) for each in customs))
    feeds = [(_value(value), _array_type(dtype, shape)) for value, dtype, shape in fields["feeds"]]
    constants = [(_value(value), _number(kind, text)) for value, kind, text in fields["numbers"]]
    constants += zip(_values(fields["arrays"]), map(_array, arrays), strict=True)
    if len(dict(feeds)) + len(dict(constants)) < len(feeds) + len(constants):
        raise ValueError("a value is given twice")
    nodes = tuple(map(_node, fields["nodes"]))
    return Definition(
        Graph(dict(feeds), dict(constants), nodes, _values(fields["fetches"])),
        fields["arguments"],
        fields["results"],
        tuple(_typed(name, str) for name in fields.get("reads", ())),
        tuple(Update(_typed(name, str), bool(adds)) for name, adds in fields.get("updates", ())),
        tuple(map(_custom_gradient, customs)),
    )


def _check_counts(definition: Definition) -> None:
    arguments = nests.count_arrays(definition.arguments)
    match definition.arguments:
        case ("tuple", _, (("tuple", _, _), ("dict", _, _))):
            pass
        case _:
            raise InvalidArgumentError("malformed function: its arguments are not (args, kwargs)")
    if arguments + len(definition.reads) != len(definition.graph.feeds):
        raise InvalidArgumentError("malformed function: its feeds are not its arguments and reads")
    if nests.count_arrays(definition.results) != definition.result_count:
        raise InvalidArgumentError("malformed function: its fetches are not results and updates")
    if len({update.variable for update in definition.updates}) < len(definition.updates):
        raise InvalidArgumentError("malformed function: it updates a variable twice")
    if max(arguments, definition.result_count) > MAX_OUTPUTS:
        raise InvalidArgumentError(f"a function takes and returns at most {MAX_OUTPUTS} arrays")


def _typed(field: Any, kind: type) -> Any:
    if type(field) is not kind:
        raise TypeError(f"expected {kind.__name__}, not {field!r:.40}")
    return field


def _value(field: Any) -> int:
    value: int = _typed(field, int)
    return value


def _values(field: Any) -> tuple[int, ...]:
    return tuple(map(_value, _typed(field, tuple)))


def _number(kind: str, text: str) -> Any:
    if kind not in ("bool", "int", "float", "complex"):
        raise TypeError(f"{kind!r:.40} is no kind of number")
    return nests.rebuild((kind, _typed(text, str)), iter(()))


def _array(constant: Any) -> np.ndarray[Any, Any]:
    if not isinstance(constant, np.ndarray | np.generic):
        raise TypeError(f"a constant is a {type(constant).__name__}, not an array")
    return np.asarray(constant)


def _array_type(dtype: Any, shape: Any) -> ArrayType:
    if len(shape) > MAX_DIMENSIONS or min(_values(shape), default=0) < 0:
        raise ValueError(f"{shape!r:.60} is no shape")
    return ArrayType(parse_dtype(dtype), shape)


def _node(field: Any) -> Node:
    op, inputs, attrs, outputs = field[:4]
    return Node(_typed(op, str), _values(inputs), _typed(attrs, bytes), _values(outputs))


def _custom_gradient(field: Any) -> CustomGradient:
    inputs, outputs, cotangents, nodes, gradients = field
    return CustomGradient(
        _values(inputs),
        _values(outputs),
        _values(cotangents),
        tuple(map(_node, nodes)),
        tuple(None if each is None else _value(each) for each in gradients),
    )
