"""The body of a generate request, whose fields are inputs with no datatype or shape."""

import math
from typing import Any, NamedTuple

from execsvc.errors import InvalidArgumentError
from execsvc.items.arrays import Array
from execsvc.items.leafspec import Spec
from execsvc.serving.signature import Signature
from execsvc.serving.tensors import Arrays
from execsvc_server.http.infer_request import id_in
from execsvc_server.http.json_tensors import array_from_json
from execsvc_server.http.json_text import Literal, object_in
from execsvc_server.inference_protocol.datatypes import Shape, checked_shape, datatype_of
from execsvc_server.inference_protocol.parameters import priority_of, refuse_unsupported, timeout_of

_GUESSED = {str: "BYTES", bool: "BOOL", int: "INT64"}
_MAX_PARAMETER_DEPTH = 32


class Prompt(NamedTuple):
    id: bytes
    inputs: Arrays
    parameters: dict[str, Any]
    priority: int | None
    timeout: float | None


def read_prompt(fields: dict[str, Any], signature: Signature) -> Prompt:
    """A field that names an input is that input, and any other is a parameter."""
    specs = signature.inputs
    outer = {key: value for key, value in fields.items() if key not in ("id", "parameters")}
    given = object_in(fields, "parameters", "the request") | outer
    names = outer if specs is None else specs
    inputs = {
        name: _array(name, value, (specs or {}).get(name))
        for name, value in given.items()
        if name in names
    }
    parameters = {key: _plain(key, value) for key, value in given.items() if key not in names}
    refuse_unsupported(parameters, "the request")
    priority, timeout = priority_of(parameters), timeout_of(parameters)
    return Prompt(id_in(fields), inputs, parameters, priority, timeout)


def _array(name: str, value: Any, spec: Spec | None) -> Array:
    sizes, first = [], value
    while type(first) is list:
        sizes.append(len(first))
        first = first[0] if first else None
    shape = checked_shape(name, sizes)
    if spec is None:
        return array_from_json(name, _guessed(value, first), shape or (1,), value, None)
    array = array_from_json(name, datatype_of(name, spec.dtype), shape, value, spec)
    return array.reshape(_fitted(shape, spec))


def _guessed(value: Any, first: Any) -> str:
    # Level by level, since a ragged value may nest deeper than a function can recurse.
    level = [value]
    while level:
        if any(isinstance(each, float) for each in level):
            return "FP64"
        level = [inner for each in level if type(each) is list for inner in each]
    return _GUESSED.get(type(first), "FP64")


def _fitted(shape: Shape, spec: Spec) -> Shape:
    """Add the leading axes that the client left out."""
    if spec.shape is None:
        return shape or (1,)
    if not spec.shape and math.prod(shape) == 1:
        return ()
    return (1,) * (len(spec.shape) - len(shape)) + shape


def _plain(key: str, value: Any, depth: int = 0) -> Any:
    """Return what can be sent on to a model's process."""
    if depth > _MAX_PARAMETER_DEPTH or (type(value) is int and not -(2**63) <= value < 2**64):
        raise InvalidArgumentError(f"the parameter {key!r:.80} is too large or nested too deeply")
    if type(value) is list:
        return [_plain(key, each, depth + 1) for each in value]
    if type(value) is dict:
        return {_plain(key, name): _plain(key, each, depth + 1) for name, each in value.items()}
    try:
        key.encode()
        if type(value) is str:
            value.encode()
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"the parameter {key!r:.80} has a lone surrogate") from None
    return float(value) if type(value) is Literal else value
