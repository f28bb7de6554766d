"""What Triton's model configuration means in our keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc.items.grammar import MAX_RANK
from execsvc.serving.config import MAX_INSTANCES, MAX_PRIORITY, MAX_THREADS
from execsvc_server.repository.reshaping import Reshape, Reshapes
from execsvc_server.repository.triton_fields import BadField, Fields

GUIDE = "docs/moving/triton.md"

_DTYPES = {
    "TYPE_BOOL": "bool",
    **{f"TYPE_UINT{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"TYPE_INT{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"TYPE_FP{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "TYPE_BF16": "bfloat16",
    "TYPE_STRING": "bytes",
}
_FILES_OF_BACKEND = {
    "onnxruntime": ("model.onnx",),
    "pytorch": ("model.pt", "model.pt2"),
    "python": ("model.py",),
}
_BACKEND_OF_PLATFORM = {
    "onnxruntime_onnx": "onnxruntime",
    "pytorch_libtorch": "pytorch",
    "pytorch_export": "pytorch",
    "python": "python",
}
_KINDS = ("KIND_AUTO", "KIND_CPU", "KIND_GPU", "KIND_MODEL")
_THREAD_PARAMETER = "intra_op_thread_count"
_PYTHON_BACKEND_PARAMETERS = ("EXECUTION_ENV_PATH", "FORCE_CPU_ONLY_INPUT_TENSORS")
_MOST_MICROSECONDS = 10**14

# Even an empty one of these picks a scheduler.
_REFUSED_SCHEDULERS = {
    "sequence_batching": "no state is kept between requests",
    "ensemble_scheduling": "call the models from one model.py, or join them with pipes",
}
_REFUSED = {
    "batch_input": "the model would lack the inputs that Triton makes up",
    "batch_output": "outputs are split only along axis 0",
    "cc_model_filenames": "another file would run than under Triton",
    "model_operations": "custom operator libraries are not loaded",
    "model_repository_agents": "the files would be loaded without the agents' checks and changes",
    "runtime": "there are no custom backends",
}
_REFUSED_OF_TENSOR = {
    "allow_ragged_batch": "requests are never joined end to end; see pad",
    "is_shape_tensor": "it would be batched like any other tensor",
    "is_non_linear_format_io": "tensors are always row-major",
}
_IGNORED = {
    "optimization": "the runtime's own defaults apply",
    "model_warmup": "a model is warmed up with made-up inputs",
    "response_cache": "every request runs",
    "metric_tags": "metrics have fixed labels",
    "model_metrics": "histograms have fixed buckets",
}
_IGNORED_OF_TENSOR = {
    "format": "tensors are passed on as they come",
    "optional": "every request must have this input",
    "label_filename": "outputs are not turned into classes",
}
_IGNORED_OF_BATCHING = {
    "preferred_batch_size": "a batch takes all that waits, up to max_batch_size",
    "preserve_ordering": "each request is answered as soon as it is done",
    "priority_queue_policy": "all priorities share default_queue_policy",
}
_IGNORED_OF_POLICY = {"allow_timeout_override": "a request's own timeout always applies as well"}
_IGNORED_OF_GROUP = {
    "rate_limiter": "there is no rate limiter",
    "secondary_devices": "only CPUs and CUDA devices are used",
    "profile": "it is for TensorRT",
    "host_policy": "instances are not pinned to CPUs",
}


@dataclass(slots=True)
class Translation:
    config: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    name: str = ""
    filenames: tuple[str, ...] = ()
    """What to look for in a version's folder, if the configuration says."""
    reshapes: Reshapes = field(default_factory=Reshapes)

    def warn(self, fields: Fields, key: str, consequence: str) -> None:
        self.warnings.append(f"{'.'.join((*fields.path, key))} is ignored: {consequence}")

    def ignore(self, fields: Fields, consequences: Mapping[str, str]) -> None:
        for key, consequence in consequences.items():
            if fields.is_set(key):
                self.warn(fields, key, consequence)


def config_from_triton(fields: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return our keys for the configuration of a load request, and warnings."""
    try:
        found = translate(fields)
    except BadField as error:
        raise InvalidArgumentError(f"in the model's configuration, {error}") from None
    if found.reshapes:
        found.warnings.append("reshape is ignored in a load request: that of config.pbtxt applies")
    if fields.get("default_model_filename") or fields.get("defaultModelFilename"):
        found.warnings.append("default_model_filename is ignored in a load request")
    return found.config, found.warnings


def translate(message: Mapping[str, Any]) -> Translation:
    fields, found = Fields(message), Translation()
    for key, reason in _REFUSED_SCHEDULERS.items():
        if fields.take(key) is not None:
            raise _unsupported(fields, key, reason)
    _refuse(fields, _REFUSED)
    found.ignore(fields, _IGNORED)
    found.name = fields.text("name")
    fields.take("model_transaction_policy")  # A model streams if it has a generate method.
    backend = _backend(fields)
    found.filenames = _filenames(fields, backend)
    _read_tensors(fields, found)
    _read_batching(fields.message("dynamic_batching"), found)
    _read_instances(fields.messages("instance_group"), found)
    _read_versions(fields.message("version_policy"), found)
    _read_parameters(fields, backend, found)
    fields.finish()
    return found


def _unsupported(fields: Fields, key: str, reason: str) -> BadField:
    return fields.bad(key, f"is not supported: {reason} (see {GUIDE})")


def _refuse(fields: Fields, reasons: Mapping[str, str]) -> None:
    for key, reason in reasons.items():
        if fields.is_set(key):
            raise _unsupported(fields, key, reason)


def _backend(fields: Fields) -> str:
    platform, backend = fields.text("platform"), fields.text("backend")
    for key, value, known in (
        ("platform", platform, _BACKEND_OF_PLATFORM),
        ("backend", backend, _FILES_OF_BACKEND),
    ):
        if value and value not in known:
            raise _unsupported(fields, key, f"{value!r:.80} is not one of {', '.join(known)}")
    implied = _BACKEND_OF_PLATFORM.get(platform, backend)
    if backend and backend != implied:
        raise fields.bad("backend", f"is {backend!r}, which does not run platform {platform!r}")
    return implied


def _filenames(fields: Fields, backend: str) -> tuple[str, ...]:
    name = fields.text("default_model_filename")
    if "/" in name or "\0" in name or name.startswith("."):
        raise fields.bad(
            "default_model_filename", f"must name a file in a version's folder, not {name!r:.80}"
        )
    return (name,) if name else _FILES_OF_BACKEND.get(backend, ())


def _read_tensors(fields: Fields, found: Translation) -> None:
    is_given, rows = fields.has("max_batch_size"), fields.count("max_batch_size")
    for side, reshapes in (("input", found.reshapes.inputs), ("output", found.reshapes.outputs)):
        for tensor in fields.messages(side):
            specs = found.config.setdefault(side + "s", {})
            if not (name := tensor.text("name")):
                raise tensor.bad("name", "is missing")
            if name in specs:
                raise tensor.bad("name", f"is {name!r:.80} twice")
            tensor.path = (side, name)
            specs[name], reshape = _read_tensor(tensor, [-1] if rows else [], found)
            if reshape is not None:
                reshapes[name] = reshape
    # A configuration that says nothing of shapes leaves batching to the probe.
    if is_given or "inputs" in found.config or "outputs" in found.config:
        found.config["max_batch_size"] = rows


def _read_tensor(
    tensor: Fields, batch_axis: list[int], found: Translation
) -> tuple[dict[str, Any], Reshape | None]:
    _refuse(tensor, _REFUSED_OF_TENSOR)
    found.ignore(tensor, _IGNORED_OF_TENSOR)
    data_type, dims = tensor.text("data_type"), tensor.integers("dims", least=-1)
    has_reshape, reshape = tensor.has("reshape"), tensor.message("reshape")
    inner = reshape.integers("shape", least=-1)
    reshape.finish()
    tensor.finish()
    if data_type not in _DTYPES:
        raise tensor.bad("data_type", f"must be one of {', '.join(_DTYPES)}, not {data_type!r:.80}")
    if max(len(dims), len(inner)) >= MAX_RANK:
        raise tensor.bad("dims", f"must have fewer than {MAX_RANK} sizes")
    spec = {"dtype": _DTYPES[data_type], "shape": batch_axis + dims}
    if not has_reshape or inner == dims:
        return spec, None
    change = Reshape(tuple(batch_axis + dims), tuple(batch_axis + inner))
    if not change.is_possible:
        raise tensor.bad("reshape", f"to {inner} does not hold the same elements as dims {dims}")
    return spec, change


def _read_batching(batching: Fields, found: Translation) -> None:
    found.ignore(batching, _IGNORED_OF_BATCHING)
    if delay := batching.count("max_queue_delay_microseconds", _MOST_MICROSECONDS):
        found.config["max_delay"] = delay / 1e6
    levels = batching.count("priority_levels", 2**64 - 1)
    default = batching.count("default_priority_level", MAX_PRIORITY)
    if default > levels or (levels and not default):
        raise batching.bad(
            "default_priority_level", f"must be from 1 to priority_levels ({levels}), not {default}"
        )
    if default:
        found.config["priority"] = default
    _read_queue_policy(batching.message("default_queue_policy"), found)
    batching.finish()


def _read_queue_policy(policy: Fields, found: Translation) -> None:
    found.ignore(policy, _IGNORED_OF_POLICY)
    if size := policy.count("max_queue_size"):
        found.config["max_queue"] = size
    timeout = policy.count("default_timeout_microseconds", _MOST_MICROSECONDS)
    action = policy.text("timeout_action") or "REJECT"
    if action == "DELAY":
        found.warn(policy, "timeout_action", "a late request keeps its place, and is not rejected")
    elif action != "REJECT":
        raise policy.bad("timeout_action", f"must be REJECT or DELAY, not {action!r:.80}")
    elif timeout:
        found.config["timeout"] = timeout / 1e6
    policy.finish()


def _read_instances(groups: list[Fields], found: Translation) -> None:
    devices: list[str] = []
    for group in groups:
        devices += _devices_of(group, found)
        if len(devices) > MAX_INSTANCES:
            raise group.bad("count", f"makes more than {MAX_INSTANCES} instances in all")
    if devices:
        found.config |= {"instances": len(devices), "device": devices[0]}
    if len(set(devices)) > 1:
        found.warnings.append(
            f"instance_group has several devices, but all instances run on {devices[0]}"
        )


def _devices_of(group: Fields, found: Translation) -> list[str]:
    """One for each instance."""
    group.take("name")
    found.ignore(group, _IGNORED_OF_GROUP)
    kind, gpus = group.text("kind") or "KIND_AUTO", group.integers("gpus", least=0)
    count, passive = group.count("count", MAX_INSTANCES) or 1, group.is_set("passive")
    group.finish()
    if kind not in _KINDS:
        raise group.bad("kind", f"must be one of {', '.join(_KINDS)}, not {kind!r:.80}")
    if passive:
        found.warn(group, "passive", "instances that would get no requests are not started")
        return []
    if gpus and kind in ("KIND_CPU", "KIND_MODEL"):
        raise group.bad("gpus", f"cannot be given for {kind}")
    return count * ([f"cuda:{gpu}" for gpu in gpus] or ["cuda" if kind == "KIND_GPU" else "cpu"])


def _read_versions(policy: Fields, found: Translation) -> None:
    if policy.has("all"):
        policy.take("all")
        found.config["versions"] = "all"
    elif policy.has("latest"):
        latest = policy.message("latest")
        found.config["versions"] = latest.integer("num_versions", latest.count("num_versions"), 1)
        latest.finish()
    elif policy.has("specific"):
        specific = policy.message("specific")
        found.config["versions"] = specific.integers("versions", least=1)
        specific.finish()
        if not found.config["versions"]:
            raise specific.bad("versions", "must name at least one version")
    policy.finish()


def _read_parameters(fields: Fields, backend: str, found: Translation) -> None:
    for name, parameter in fields.mapped("parameters"):
        value = parameter.text("string_value")
        parameter.finish()
        if name.lower() == _THREAD_PARAMETER:
            if threads := parameter.integer("string_value", value, 0, MAX_THREADS):
                found.config["threads"] = threads
        elif backend in ("onnxruntime", "pytorch") or name in _PYTHON_BACKEND_PARAMETERS:
            found.warn(fields, f"parameters.{name}", "it is an option of Triton's own backend")
        else:
            found.config.setdefault("parameters", {})[name] = value
