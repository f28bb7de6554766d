"""The body of an inference response."""

import functools
import math
from typing import Any

import numpy as np

from execsvc.items.dtypes import DType
from execsvc.serving.tensors import Arrays, types_of
from execsvc_server.http.infer_request import Wishes
from execsvc_server.http.json_tensors import json_elements
from execsvc_server.http.responses import JSON, Response, to_json
from execsvc_server.inference_protocol.datatypes import Shape, datatype_of, raw_from_array
from execsvc_server.inference_protocol.parameters import check_requested
from execsvc_server.models.deployment import Deployment

_BINARY = b"Content-Type: application/octet-stream\r\nInference-Header-Content-Length: %d\r\n"
_BINARY_OUTPUT = b'%s"parameters":{"binary_data_size":%d}}'
_SMALL_BYTES = 2**16
_JSON_COST_PER_ELEMENT = 16
_COPIED_BYTES_PER_COST = 16


def infer_response(deployment: Deployment, outputs: Arrays, wishes: Wishes, id: bytes) -> Response:
    described, raws = [], []
    for name, array in outputs.items():
        opening = _output_opening(name, array.dtype, array.shape)
        if wishes.outputs.get(name, wishes.all_binary):
            raws.append(raw := raw_from_array(array))
            described.append(_BINARY_OUTPUT % (opening, len(raw)))
        else:
            described.append(b'%s"data":[%s]}' % (opening, json_elements(name, array)))
    text = b'%s,"outputs":[%s]}' % (reply_opening(deployment, id), b",".join(described))
    return Response(200, _BINARY % len(text) if raws else JSON, [text, *raws])


def small_binary_response(deployment: Deployment, outputs: Arrays, id: bytes) -> Response | None:
    """The same for outputs that are all wanted as binary, or None unless they are a few numbers."""
    if (described := _describe_small(types_of(outputs))) is None:
        return None
    text = reply_opening(deployment, id) + described
    return Response(200, _BINARY % len(text), [text, *map(np.ndarray.tobytes, outputs.values())])


def chosen_outputs(deployment: Deployment, outputs: Arrays, wishes: Wishes) -> Arrays:
    if not wishes.outputs:
        return outputs
    check_requested(deployment.name, wishes.outputs, outputs)
    return {name: outputs[name] for name in wishes.outputs}


def cost_of(outputs: Arrays, wishes: Wishes | None) -> int:
    """Return the work of encoding them, as the bytes of JSON that would take as long."""
    cost = 0
    for name, array in outputs.items():
        binary = wishes is not None and wishes.outputs.get(name, wishes.all_binary)
        if binary and not array.dtype.hasobject:
            cost += array.nbytes // _COPIED_BYTES_PER_COST
        else:
            cost += array.size * _JSON_COST_PER_ELEMENT
    return cost


def reply_opening(deployment: Deployment, id: bytes) -> bytes:
    """Return a JSON object that is still open."""
    opening = _model_opening(deployment.name, deployment.version)
    return b'%s,"id":%s' % (opening, id) if id else opening


@functools.lru_cache(maxsize=1024)
def _describe_small(types: tuple[Any, ...]) -> bytes | None:
    described, total = [], 0
    for name, dtype, shape in zip(types[::3], types[1::3], types[2::3], strict=True):
        total += (nbytes := math.prod(shape) * dtype.itemsize)
        if dtype.kind not in "biuf" or not dtype.isnative or total > _SMALL_BYTES:
            return None
        described.append(_BINARY_OUTPUT % (_output_opening(name, dtype, shape), nbytes))
    return b',"outputs":[%s]}' % b",".join(described) if described else None


@functools.lru_cache(maxsize=1024)
def _model_opening(name: str, version: int) -> bytes:
    return to_json({"model_name": name, "model_version": str(version)})[:-1].encode()


@functools.lru_cache(maxsize=1024)
def _output_opening(name: str, dtype: DType, shape: Shape) -> bytes:
    fields = {"name": name, "datatype": datatype_of(name, dtype), "shape": shape}
    return to_json(fields)[:-1].encode() + b","
