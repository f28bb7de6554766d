"""The server and its models, as plain dicts in the shapes that Triton gives them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from execsvc.errors import InvalidArgumentError
from execsvc.items.leafspec import Spec
from execsvc.version import VERSION
from execsvc_server.inference_protocol.datatypes import known_datatype
from execsvc_server.models.deployment import Deployment
from execsvc_server.models.model import Model

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

Fields = dict[str, Any]

_EXTENSIONS = (
    "binary_tensor_data",
    "generate",
    "model_configuration",
    "model_repository",
    "schedule_policy",
    "statistics",
)
_MAX_VERSION_DIGITS = 18


def version_from(text: str) -> int | None:
    """An empty one means the latest."""
    if text and not (text.isascii() and text.isdecimal() and len(text) <= _MAX_VERSION_DIGITS):
        raise InvalidArgumentError(f"a model's version is a whole number, not {text!r:.80}")
    return int(text) if text else None


def model_ready(daemon: "Daemon", name: str, version: str) -> bool:
    if daemon.stopping or (model := daemon.models.by_name.get(name)) is None:
        return False
    if not version:
        return model.state == "ready"
    return any(str(number) == version and each.ready for number, each in model.versions.items())


def server_metadata() -> Fields:
    return {"name": "execsvc", "version": VERSION, "extensions": list(_EXTENSIONS)}


def model_metadata(daemon: "Daemon", name: str, version: int | None) -> Fields:
    signature = daemon.models.serving(name, version).signature
    model = daemon.models.find(name)
    return {
        "name": model.name,
        "versions": [str(each) for each in sorted(model.versions) if version in (None, each)],
        "platform": signature.platform,
        "inputs": _tensors(signature.inputs),
        "outputs": _tensors(signature.outputs),
    }


def model_config(deployment: Deployment) -> Fields:
    config, signature = deployment.config, deployment.signature
    batched = deployment.max_batch_size > 0
    device, _, index = config.device.partition(":")
    place = {"kind": "KIND_CPU"} if device == "cpu" else {"kind": "KIND_GPU"}
    gpus = [] if device == "cpu" else [int(index or 0)]
    fields: Fields = {
        "name": deployment.name,
        "platform": signature.platform,
        "backend": signature.platform.partition("_")[0],
        "version_policy": _version_policy(config.versions),
        "max_batch_size": deployment.max_batch_size,
        "input": [_configured(each, batched) for each in _tensors(signature.inputs)],
        "output": [_configured(each, batched) for each in _tensors(signature.outputs)],
        "instance_group": [
            {"name": deployment.name, "count": config.instances, "gpus": gpus, **place}
        ],
        "model_transaction_policy": {"decoupled": signature.generates and not signature.infers},
    }
    if batched:
        fields["dynamic_batching"] = {
            "max_queue_delay_microseconds": round(config.max_delay * 1e6),
            "default_queue_policy": {
                "max_queue_size": config.max_queue,
                "default_timeout_microseconds": round((config.timeout or 0) * 1e6),
            },
        }
        if config.priority > 0:
            levels = {"priority_levels": config.priority, "default_priority_level": config.priority}
            fields["dynamic_batching"] |= levels
    return fields


def model_statistics(daemon: "Daemon", name: str, version: int | None) -> Fields:
    """Of every model, if `name` is empty."""
    models = [daemon.models.find(name)] if name else list(daemon.models.by_name.values())
    if name:
        models[0].deployment(version)
    return {
        "model_stats": [
            _statistics(deployment)
            for model in models
            for number, deployment in sorted(model.versions.items())
            if version in (None, number)
        ]
    }


def repository_index(daemon: "Daemon", only_ready: bool) -> list[Fields]:
    entries = [
        entry for _, model in sorted(daemon.models.by_name.items()) for entry in _entries(model)
    ]
    return [entry for entry in entries if entry["state"] == "READY" or not only_ready]


def _entries(model: Model) -> list[Fields]:
    if not model.versions:
        state = "LOADING" if model.state == "loading" else "UNAVAILABLE"
        return [{"name": model.name, "state": state, "reason": str(model.error or model.state)}]
    return [
        {"name": model.name, "version": str(number)}
        | ({"state": "READY"} if each.ready else {"state": "UNAVAILABLE", "reason": "restarting"})
        for number, each in sorted(model.versions.items())
    ]


def _tensors(specs: Mapping[str, Spec] | None) -> list[Fields]:
    return [
        {
            "name": name,
            "datatype": known_datatype(spec.dtype) or "INVALID",
            "shape": [-1] if spec.shape is None else [-1 if n is None else n for n in spec.shape],
        }
        for name, spec in (specs or {}).items()
    ]


def _configured(tensor: Fields, batched: bool) -> Fields:
    datatype = "STRING" if tensor["datatype"] == "BYTES" else tensor["datatype"]
    dims = tensor["shape"][1:] if batched else tensor["shape"]
    return {"name": tensor["name"], "data_type": f"TYPE_{datatype}", "dims": dims}


def _version_policy(versions: int | tuple[int, ...] | str) -> Fields:
    if isinstance(versions, tuple):
        return {"specific": {"versions": list(versions)}}
    return {"all": {}} if versions == "all" else {"latest": {"num_versions": versions}}


def _statistics(deployment: Deployment) -> Fields:
    counted = deployment.statistics
    successes = counted.successes
    # Each request spends the whole of its batch's time, so this is more than the sum over runs.
    computing = max(0.0, counted.success_seconds - counted.queue_time.total)
    return {
        "name": deployment.name,
        "version": str(deployment.version),
        "last_inference": round(counted.last_request * 1000),
        "inference_count": counted.rows,
        "execution_count": counted.runs.total(),
        "inference_stats": {
            "success": _duration(successes, counted.success_seconds),
            "fail": _duration(counted.failures.total(), counted.failure_seconds),
            "queue": _duration(successes, counted.queue_time.total),
            **_compute(successes, computing),
            "cache_hit": _duration(0, 0),
            "cache_miss": _duration(0, 0),
        },
        "batch_stats": [
            {"batch_size": rows, **_compute(count, counted.run_seconds[rows])}
            for rows, count in sorted(counted.runs.items())
        ],
    }


def _compute(count: int, seconds: float) -> Fields:
    return {
        "compute_input": _duration(count, 0),
        "compute_infer": _duration(count, seconds),
        "compute_output": _duration(count, 0),
    }


def _duration(count: int, seconds: float) -> Fields:
    return {"count": count, "ns": round(seconds * 1e9)}
