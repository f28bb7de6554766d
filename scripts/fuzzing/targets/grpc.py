"""The tensors and parameters of a gRPC inference request."""

import warnings
from random import Random
from typing import Any

from execsvc_server.grpc.messages import parameters_of, parse, protocol
from execsvc_server.grpc.tensors import read_inputs
from execsvc_server.inference_protocol.parameters import priority_of, refuse_unsupported, timeout_of
from scripts.fuzzing.mutation import mutate_bytes, mutate_tree, pick, words_in
from scripts.fuzzing.target import Target
from scripts.fuzzing.targets.inference import DATATYPES, SPECS, STRINGS

_MOST_BYTES = 2**20

# Of the fuzzer's own requests, as it builds them.
warnings.filterwarnings("ignore", "Field .* got a boolean", DeprecationWarning)


def _typed(name: str, datatype: str, shape: list[int], **contents: Any) -> dict[str, Any]:
    return {"inputs": [{"name": name, "datatype": datatype, "shape": shape, "contents": contents}]}


def _raw(name: str, datatype: str, shape: list[int], raw: bytes) -> dict[str, Any]:
    tensor = {"name": name, "datatype": datatype, "shape": shape}
    return {"inputs": [tensor], "raw_input_contents": [raw]}


_PARAMETERS = {"priority": {"uint64_param": 1}, "timeout": {"int64_param": 1000}}
_SEEDS = [
    _typed("x", "FP32", [1, 2], fp32_contents=[1.0, 2.0]) | {"parameters": _PARAMETERS},
    _typed("n", "INT8", [2], int_contents=[1, -2]),
    _typed("n", "UINT16", [], uint_contents=[7]),
    _typed("b", "BOOL", [1], bool_contents=[True]),
    _typed("e", "FP16", [0, 2]),
    _typed("text", "BYTES", [2], bytes_contents=[b"a", b"bc"]),
    _raw("x", "FP32", [1, 2], bytes(8)),
    _raw("e", "BYTES", [2, 0], b""),
    _raw("b", "BOOL", [2], b"\0\1"),
    _raw("text", "BYTES", [2], STRINGS),
    _raw("raw", "BYTES", [1, 2], STRINGS),
    _typed("n", "INT8", [1], int_contents=[1]) | {"raw_input_contents": [b"\1"]},
    {"inputs": [{"name": "e", "datatype": "FP32", "shape": [0], "parameters": _PARAMETERS}]},
]
_WORDS = (*words_in(_SEEDS), *DATATYPES, "sequence_id", "double_param", "string_param")


class Tensors(Target):
    def generate(self, random: Random) -> tuple[bytes, bool]:
        seed, declares = pick(random, _SEEDS), random.random() < 0.5
        for _ in range(pick(random, (0, 3, 3, 3, 3))):
            try:
                request = protocol.ModelInferRequest(**mutate_tree(random, seed, _WORDS))
                return request.SerializeToString(), declares
            except (TypeError, ValueError, OverflowError, SystemError):
                continue  # Protobuf has no way to say this.
        return mutate_bytes(
            random, protocol.ModelInferRequest(**seed).SerializeToString()
        ), declares

    def run(self, case: tuple[bytes, bool]) -> None:
        data, declares = case
        request = parse(protocol.ModelInferRequest, data, _MOST_BYTES)
        parameters = parameters_of(request)
        refuse_unsupported(parameters, "the request")
        priority_of(parameters)
        timeout_of(parameters)
        read_inputs(request, SPECS if declares else {})
