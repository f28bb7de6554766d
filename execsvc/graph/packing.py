"""A definition's form on the wire."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgpack
import numpy as np

from execsvc.checks import check_name
from execsvc.errors import InvalidArgumentError, UnimplementedError
from execsvc.graph import nests
from execsvc.graph.checking import check_size, checked_definition
from execsvc.graph.definition import CustomGradient, Definition, Update
from execsvc.graph.graph import Graph, Node
from execsvc.items.arraytype import ArrayType
from execsvc.items.dtypes import describe_dtype, parse_dtype
from execsvc.ops.attributes import MAX_DIMENSIONS, MAX_INT64
from execsvc.ops.cost import extent
from execsvc.ops.op import MAX_OUTPUTS

FORMAT = 1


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
    """Return a definition that can run, or raise. It trusts nothing."""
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
    return checked_definition(definition)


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
        tuple(check_name("variable", name) for name in fields.get("reads", ())),
        tuple(map(_update, fields.get("updates", ()))),
        tuple(map(_custom_gradient, customs)),
    )


def _check_counts(definition: Definition) -> None:
    arguments = nests.count_arrays(definition.arguments, takes_names=True)
    match definition.arguments:
        case ("tuple", _, (("tuple", _, _), ("dict", _, _))):
            pass
        case _:
            raise InvalidArgumentError("malformed function: its arguments are not (args, kwargs)")
    if arguments + len(definition.reads) != len(definition.graph.feeds):
        raise InvalidArgumentError("malformed function: its feeds are not its arguments and reads")
    if nests.count_arrays(definition.results, takes_names=False) != definition.result_count:
        raise InvalidArgumentError("malformed function: its fetches are not results and updates")
    if len({update.variable for update in definition.updates}) < len(definition.updates):
        raise InvalidArgumentError("malformed function: it updates a variable twice")
    counts = (arguments, len(definition.reads), definition.result_count, len(definition.updates))
    if max(counts) > MAX_OUTPUTS:
        raise InvalidArgumentError(
            f"a function takes, reads, returns and updates at most {MAX_OUTPUTS} arrays each"
        )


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
    # A handle that was picked out of a nested item may hold a Python number.
    if not isinstance(constant, np.ndarray | np.generic | int | float):
        raise TypeError(f"a constant is a {type(constant).__name__}, not an array")
    return np.asarray(constant)


def _array_type(dtype: Any, shape: Any) -> ArrayType:
    if len(shape) > MAX_DIMENSIONS or min(_values(shape), default=0) < 0:
        raise ValueError(f"{shape!r:.60} is no shape")
    kind = ArrayType(parse_dtype(dtype), shape)
    if extent(shape) * (kind.dtype.itemsize or 1) > MAX_INT64:
        raise ValueError(f"no array has the shape {shape!r:.60}")
    return kind


def _update(field: Any) -> Update:
    name, adds = field
    return Update(check_name("variable", name), _typed(adds, bool))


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
