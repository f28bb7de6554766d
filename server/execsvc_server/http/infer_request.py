"""The body of an inference request: JSON, and after it the tensors that are binary."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from execsvc.checks import check_count
from execsvc.errors import InvalidArgumentError
from execsvc.items.cache import BoundedCache
from execsvc.items.dtypes import DType
from execsvc.serving.signature import Signature
from execsvc.serving.tensors import Arrays
from execsvc_server.http.json_tensors import array_from_json
from execsvc_server.http.json_text import flag_in, named_objects_in, object_in, read_object, text_in
from execsvc_server.http.responses import to_json
from execsvc_server.inference_protocol.datatypes import (
    Shape,
    array_from_raw,
    check_byte_count,
    checked_shape,
    dtype_of,
)
from execsvc_server.inference_protocol.parameters import priority_of, refuse_unsupported, timeout_of

_MAX_CACHED_BYTES = 4096
_MAX_SLICED_BYTES = 2**16
_LEADING_ID = re.compile(rb'\{"id":("[\w.:-]+"),(?=")')


class _Input(NamedTuple):
    name: str
    datatype: str
    shape: Shape
    nbytes: int | None
    """None if it is JSON."""
    data: Any
    plain_dtype: DType | None
    """If any bytes at all are good values of it."""


@dataclass(frozen=True, slots=True)
class Wishes:
    """What a request says, apart from its inputs."""

    outputs: dict[str, bool]
    """Whether each is wanted as binary. Empty means all."""
    all_binary: bool
    only_binary: bool
    """Whether no output is wanted as JSON."""
    priority: int | None
    timeout: float | None


class _Header(NamedTuple):
    id: bytes
    inputs: list[_Input]
    binary_bytes: int
    wishes: Wishes


# With binary tensors, a client's JSON is the same each time, but for its id.
_HEADERS: BoundedCache[tuple[bool, bytes], _Header] = BoundedCache()


def read_request(
    body: bytes | bytearray, json_length: int | None, signature: Signature, on_loop: bool
) -> tuple[Arrays, Wishes, bytes]:
    """Return also the id, as JSON, or nothing if there is none."""
    if json_length is None:
        json_length = len(body)
    elif not 0 < json_length <= len(body):
        raise InvalidArgumentError(
            f"Inference-Header-Content-Length is {json_length}, but it must be the length of the "
            f"JSON that starts this body of {len(body)} bytes"
        )
    if on_loop and json_length < len(body) and json_length <= _MAX_CACHED_BYTES:
        header, id = _cached_header(bytes(body[:json_length]))
    else:
        header = _read_header(body if json_length == len(body) else body[:json_length])
        id = header.id
    if json_length + header.binary_bytes != len(body):
        sizes = {each.name: each.nbytes for each in header.inputs if each.nbytes is not None}
        raise InvalidArgumentError(
            f"{len(body) - json_length} bytes follow the request's JSON, but the binary_data_size "
            f"of its inputs, {sizes!r:.200}, adds up to {header.binary_bytes}"
        )
    return _arrays(header.inputs, body, json_length, signature), header.wishes, id


def _cached_header(text: bytes) -> tuple[_Header, bytes]:
    leading = _LEADING_ID.match(text)
    key = (leading is None, text if leading is None else text[leading.end() :])
    if (header := _HEADERS.get(key)) is None:
        header = _read_header(text)
        _HEADERS.put(key, header, 8 * len(text))
    return header, header.id if leading is None else leading[1]


def _arrays(inputs: list[_Input], body: bytes | bytearray, at: int, signature: Signature) -> Arrays:
    arrays: Arrays = {}
    for name, datatype, shape, nbytes, data, plain_dtype in inputs:
        if nbytes is not None and plain_dtype is not None and nbytes <= _MAX_SLICED_BYTES:
            # The slice is a copy, and so is aligned.
            arrays[name] = np.ndarray(shape, plain_dtype, body[at : at + nbytes])
        else:
            spec = (signature.inputs or {}).get(name)
            arrays[name] = (
                array_from_json(name, datatype, shape, data, spec)
                if nbytes is None
                else array_from_raw(name, datatype, shape, memoryview(body)[at : at + nbytes], spec)
            )
        at += nbytes or 0
    return arrays


def _read_header(text: bytes | bytearray) -> _Header:
    fields = read_object(text)
    if fields.get("inputs") is None:
        raise InvalidArgumentError(
            "the request has no 'inputs': an array of objects with name, datatype, shape and data"
        )
    inputs = [_input(*each) for each in named_objects_in(fields, "inputs").items()]
    parameters = _parameters(fields, "the request")
    all_binary = flag_in(parameters, "binary_data_output", "the request", False)
    outputs = {
        name: flag_in(_parameters(each, whose), "binary_data", whose, all_binary)
        for name, each in named_objects_in(fields, "outputs").items()
        if (whose := f"output {name!r:.80}")
    }
    only_binary = all(outputs.values()) if outputs else all_binary
    wishes = Wishes(
        outputs, all_binary, only_binary, priority_of(parameters), timeout_of(parameters)
    )
    return _Header(id_in(fields), inputs, sum(each.nbytes or 0 for each in inputs), wishes)


def id_in(fields: dict[str, Any]) -> bytes:
    id = text_in(fields, "id", "the request")
    return to_json(id).encode() if id else b""


def _input(name: str, fields: dict[str, Any]) -> _Input:
    whose, datatype, data = f"input {name!r:.80}", fields.get("datatype"), fields.get("data")
    dtype, shape = dtype_of(name, datatype), checked_shape(name, fields.get("shape"))
    nbytes = _parameters(fields, whose).get("binary_data_size")
    if (nbytes is None) == (data is None):
        raise InvalidArgumentError(
            f"{whose} must have either 'data' or the parameter 'binary_data_size'"
        )
    if nbytes is not None:
        check_count(f"binary_data_size of {whose}", nbytes, least=0)
        check_byte_count(name, str(datatype), shape, nbytes)
    return _Input(name, str(datatype), shape, nbytes, data, None if dtype.kind in "bO" else dtype)


def _parameters(fields: dict[str, Any], whose: str) -> dict[str, Any]:
    if parameters := object_in(fields, "parameters", whose):
        refuse_unsupported(parameters, whose)
    return parameters
