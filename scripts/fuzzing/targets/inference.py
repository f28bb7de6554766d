"""The JSON and binary bodies of infer and generate requests."""

import json
import warnings
from random import Random
from typing import Any

from execsvc.items.spec import Spec
from execsvc.serving.signature import Signature
from execsvc_server.http.generate_request import read_prompt
from execsvc_server.http.infer_request import read_request
from execsvc_server.http.json_text import read_object
from scripts.fuzzing.mutation import mutate_bytes, mutate_text, mutate_tree, pick, words_in
from scripts.fuzzing.target import Target

DATATYPES = (
    *(f"{kind}{bits}" for kind in ("INT", "UINT") for bits in (8, 16, 32, 64)),
    *("BOOL", "FP16", "BF16", "FP32", "FP64", "BYTES"),
)
SPECS = {"x": Spec("f4", (None, 2)), "text": Spec("T", (None,)), "raw": Spec("S", None)}
STRINGS = b"\1\0\0\0a\2\0\0\0\xc3\xa9"

warnings.simplefilter("ignore", RuntimeWarning)  # As the daemon does.

_SIGNATURES = (Signature("python"), Signature("python", SPECS | {"n": Spec("i1", ())}))
_PARAMETERS = {"priority": 1, "timeout": 1000, "binary_data_output": True, "sequence_id": 0}
_OUTPUTS = [{"name": "y", "parameters": {"binary_data": False}}]


def _json(name: str, datatype: str, shape: list[int], data: list[Any]) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": shape, "data": data}


def _binary(name: str, datatype: str, shape: list[int], nbytes: int) -> dict[str, Any]:
    size = {"binary_data_size": nbytes}
    return {"name": name, "datatype": datatype, "shape": shape, "parameters": size}


# A request's JSON, and the bytes after it. None marks a generate request.
_SEEDS: list[tuple[dict[str, Any], bytes | None]] = [
    ({"id": "a", "inputs": [_json("x", "FP32", [2, 2], [[1, 2.5], [3, 4]])]}, b""),
    ({"inputs": [_json("n", "INT8", [2], [1, 2.0])], "outputs": _OUTPUTS}, b""),
    ({"inputs": [_json("b", "BOOL", [1], [True])], "parameters": _PARAMETERS}, b""),
    ({"inputs": [_json("text", "BYTES", [2], ["a", "é"]), _json("e", "FP16", [0, 2], [])]}, b""),
    ({"id": "a", "inputs": [_binary("x", "FP32", [1, 2], 8)]}, bytes(8)),
    ({"inputs": [_binary("text", "BYTES", [2], len(STRINGS))]}, STRINGS),
    ({"inputs": [_binary("raw", "BYTES", [1], 5), _binary("b", "BOOL", [1], 1)]}, STRINGS[:6]),
    ({"inputs": [_binary("e", "BF16", [2, 0], 0), _binary("n", "INT8", [], 1)]}, b"\1"),
    ({"id": "a", "text": "hi", "n": 3, "parameters": {"top": [0.5, {"k": 1}], "timeout": 9}}, None),
    ({"x": [[1, 2.5]], "raw": ["a"], "flag": True, "none": []}, None),
]
_WORDS = (*words_in(_SEEDS), *DATATYPES, "sequence_id", "classification", "\ud800", 10**400)
_TOKENS = (*DATATYPES, "null", "true", "NaN", "Infinity", "data", "shape")


class Bodies(Target):
    def generate(self, random: Random) -> tuple[Any, ...]:
        return *garbled_body(random), random.randrange(2), random.random() < 0.5

    def run(self, case: tuple[Any, ...]) -> None:
        generates, body, json_length, signature, on_loop = case
        if generates:
            read_prompt(read_object(body), _SIGNATURES[signature])
        else:
            read_request(body, json_length, _SIGNATURES[signature], on_loop)


def garbled_body(random: Random) -> tuple[bool, bytes, int | None]:
    """Return whether it is a generate request, the body, and the length of its JSON."""
    fields, tail = pick(random, _SEEDS)
    way = random.randrange(10)
    if way < 7:
        fields = _mutate(random, fields)
    text = json.dumps(fields, separators=(",", ":"), default=bytes.hex)
    head = (mutate_text(random, text, _TOKENS) if way == 7 else text).encode()
    head = mutate_bytes(random, head) if way == 8 or (way == 9 and not tail) else head
    length = len(head) + (random.random() < 0.02) if tail else None
    body = head + (mutate_bytes(random, tail) if tail and way == 9 else tail or b"")
    return tail is None, body, length


def _mutate(random: Random, fields: dict[str, Any]) -> Any:
    if "inputs" in fields and random.random() < 0.3:
        first, *others = fields["inputs"]
        fields = fields | {"inputs": [first | {"datatype": pick(random, DATATYPES)}, *others]}
    return mutate_tree(random, fields, _WORDS)
