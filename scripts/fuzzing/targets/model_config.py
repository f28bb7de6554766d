"""A model's configuration: our own keys, Triton's as JSON, and config.pbtxt."""

import json
from random import Random
from typing import Any

from execsvc.serving.config import KEYS, ModelConfig
from execsvc_server.repository.pbtxt import read_pbtxt
from execsvc_server.repository.triton_config import config_from_triton
from scripts.fuzzing.mutation import mutate_text, mutate_tree, pick, words_in
from scripts.fuzzing.target import Target

_OURS = [
    {"max_batch_size": 8, "max_delay": 0.002, "max_queue": 9, "instances": 2, "threads": 1},
    {"device": "cpu", "warmup": False, "priority": 1, "timeout": 1.5, "run_timeout": 0},
    {"pad": {"x": 0, "text": ""}, "unpad": {"y": {"1": "x"}}, "versions": [1, 2]},
    {"inputs": {"x": {"dtype": "float32", "shape": [-1, 3]}}, "outputs": {"y": {"dtype": "str"}}},
    {"parameters": {"a": [1, {"b": "c"}]}, "versions": "all", "load_timeout": 5},
]
_TENSOR = {"name": "x", "data_type": "TYPE_FP32", "dims": [-1, 3]}
_POLICY = {"max_queue_size": 4, "default_timeout_microseconds": "1000", "timeout_action": "REJECT"}
_TRITON: list[dict[str, Any]] = [
    {"name": "m", "platform": "onnxruntime_onnx", "max_batch_size": 8, "input": [_TENSOR]},
    {"output": [{**_TENSOR, "dims": [1], "reshape": {"shape": []}}], "max_batch_size": 2},
    {"input": [{**_TENSOR, "dims": [-1, 6], "reshape": {"shape": [-1, 2, 3]}}]},
    {"dynamic_batching": {"max_queue_delay_microseconds": 100, "default_queue_policy": _POLICY}},
    {"instance_group": [{"count": 2, "kind": "KIND_CPU"}, {"kind": "KIND_GPU", "gpus": [0, 1]}]},
    {"version_policy": {"specific": {"versions": [1, 3]}}, "default_model_filename": "a.onnx"},
    {"version_policy": {"all": {}}, "dynamic_batching": {"priority_levels": 2}},
    {"version_policy": {"latest": {"num_versions": 2}}, "backend": "python"},
    {"backend": "onnxruntime", "parameters": {"intra_op_thread_count": {"string_value": "2"}}},
]
_WORDS = (
    *words_in([_OURS, _TRITON]),
    *KEYS,
    *("TYPE_STRING", "TYPE_BF16", "TYPE_INVALID", "KIND_MODEL", "DELAY", "maxBatchSize", "²"),
    *("sequence_batching", "optimization", "optional", "allow_ragged_batch", "9" * 5000),
)


class Configs(Target):
    def generate(self, random: Random) -> tuple[str, Any]:
        way = random.randrange(8)
        if way < 4:
            return "ours", mutate_tree(random, pick(random, _OURS), _WORDS)
        seed = pick(random, _TRITON)
        if way == 4:
            return "pbtxt", mutate_text(random, _pbtxt(seed), _WORDS)
        changed = mutate_tree(random, seed, _WORDS)
        fields = json.loads(json.dumps(changed, default=bytes.hex))
        fields = fields if isinstance(fields, dict) else {"input": fields}
        return ("pbtxt", _pbtxt(fields)) if way == 5 else ("triton", fields)

    def run(self, case: tuple[str, Any]) -> None:
        kind, given = case
        if kind == "pbtxt":
            path = self.folder / "config.pbtxt"
            path.unlink(missing_ok=True)  # Some file systems flush a file that is overwritten.
            path.write_bytes(given.encode())
            given = read_pbtxt(str(path), "m").config
        elif kind == "triton":
            given, _ = config_from_triton(given)
        ModelConfig.checked(given).as_plain()


def _pbtxt(fields: dict[str, Any]) -> str:
    return "\n".join(f"{key}: {_value(key, value)}" for key, value in fields.items())


def _value(key: str, value: Any) -> str:
    match value:
        case dict() if key == "parameters":
            return _value("", [{"key": name, "value": each} for name, each in value.items()])
        case dict():
            return "{\n" + _pbtxt(value) + "\n}"
        case list():
            return "[" + ", ".join([_value("", each) for each in value]) + "]"
        case str() if value.isupper() or key.endswith("microseconds"):
            return value
    return json.dumps(value)
