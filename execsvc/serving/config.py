"""How a model is served."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgpack

from execsvc.checks import check_count, check_delay, check_name, check_seconds, nearest_word
from execsvc.errors import InvalidArgumentError
from execsvc.items.grammar import MAX_RANK
from execsvc.items.leafspec import Spec
from execsvc.items.padding import check_pad
from execsvc.units import parse_seconds

MAX_INSTANCES = 256
MAX_THREADS = 4096
MAX_PRIORITY = 2**31


@dataclass(frozen=True, slots=True)
class ModelConfig:
    max_batch_size: int | None = None
    """In rows along axis 0. 0 turns batching off, and None leaves it to the warm-up probe."""
    max_delay: float = 0.0
    max_queue: int = 1024
    instances: int = 1
    threads: int | None = None
    device: str = "cpu"
    pad: Mapping[str, Any] = field(default_factory=dict)
    """The value that pads each of these inputs."""
    unpad: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """For an output's axis, the padded input to whose own length it is cut."""
    inputs: Mapping[str, Spec] | None = None
    outputs: Mapping[str, Spec] | None = None
    warmup: bool = True
    priority: int = 0
    """Of a request that gives none."""
    timeout: float | None = None
    """The longest that a request may wait in the queue."""
    run_timeout: float | None = 300.0
    """After this long in one call, a worker counts as hung."""
    load_timeout: float | None = 600.0
    versions: int | tuple[int, ...] | Literal["all"] = 1
    """How many of the latest to serve, or which."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """For a Python model's own use."""

    @classmethod
    def checked(cls, given: object) -> "ModelConfig":
        """Read a configuration as users write it. None leaves a key at its default."""
        values = {key: value for key, value in _table("config", given).items() if value is not None}
        config = cls(**{key: _check(key, value) for key, value in values.items()})
        for output, axes in config.unpad.items():
            if unknown := set(axes.values()) - set(config.pad):
                raise InvalidArgumentError(
                    f"unpad cuts {output!r} to the length of {unknown.pop()!r}, which is not in pad"
                )
        if config.pad and config.max_batch_size == 0:
            raise InvalidArgumentError("pad is for batches, but max_batch_size=0 turns them off")
        return config

    def as_plain(self) -> dict[str, Any]:
        """Return what `checked` reads, in types that msgpack, JSON and TOML all have."""
        plain = {key: getattr(self, key) for key in KEYS}
        for side in ("inputs", "outputs"):
            if plain[side] is not None:
                plain[side] = {name: _plain_spec(spec) for name, spec in plain[side].items()}
        plain["pad"] = {name: _plain_scalar(value) for name, value in self.pad.items()}
        plain["unpad"] = {
            output: {str(axis): source for axis, source in axes.items()}
            for output, axes in self.unpad.items()
        }
        for key in ("run_timeout", "load_timeout"):
            plain[key] = plain[key] or 0
        return plain


KEYS = tuple(each.name for each in dataclasses.fields(ModelConfig))


def plain_overrides(given: object) -> dict[str, Any]:
    """Return only the keys given, each checked by itself, ready to send."""
    values = {key: value for key, value in _table("config", given).items() if value is not None}
    plain = ModelConfig(**{key: _check(key, value) for key, value in values.items()}).as_plain()
    return {key: plain[key] for key in values}


def check_priority(priority: object) -> int:
    return check_count("priority", priority, least=-MAX_PRIORITY, most=MAX_PRIORITY)


def _check(key: str, value: Any) -> Any:
    match key:
        case "max_batch_size":
            return check_count(key, value, least=0)
        case "max_queue":
            return check_count(key, value)
        case "instances":
            return check_count(key, value, most=MAX_INSTANCES)
        case "threads":
            return check_count(key, value, most=MAX_THREADS)
        case "priority":
            return check_priority(value)
        case "max_delay":
            return check_delay(_in_seconds(key, value), key)
        case "timeout" | "run_timeout" | "load_timeout":
            return check_seconds(key, _in_seconds(key, value)) or None
        case "device":
            if not isinstance(value, str) or not re.fullmatch(
                r"cpu|cuda(:\d{1,3})?", value.lower()
            ):
                raise InvalidArgumentError(f"device must be cpu, cuda or cuda:N, not {value!r:.80}")
            return value.lower()
        case "warmup":
            if not isinstance(value, bool):
                raise InvalidArgumentError(f"warmup must be true or false, not {value!r:.80}")
            return value
        case "pad":
            for each in _table(key, value).values():
                check_pad(() if each is None else each)
            return dict(value)
        case "unpad":
            return {output: _axes(output, axes) for output, axes in _table(key, value).items()}
        case "inputs" | "outputs":
            return {name: _spec(key, name, spec) for name, spec in _table(key, value).items()}
        case "versions":
            return _versions(value)
        case "parameters":
            _check_plain(value)
            return _table(key, value)
    nearest = nearest_word(key, KEYS)
    advice = f"did you mean {nearest}?" if nearest else f"the keys are {', '.join(KEYS)}"
    raise InvalidArgumentError(f"a model's configuration has no key {key!r:.80}; {advice}")


def _in_seconds(key: str, value: object) -> object:
    try:
        return parse_seconds(value) if isinstance(value, str) else value
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{key}: {error}") from None


def _check_plain(parameters: Any) -> None:
    try:
        msgpack.packb(parameters)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(
            f"parameters may hold only text, numbers, lists and dicts: {error}"
        ) from None


def _table(key: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        raise InvalidArgumentError(f"{key} must be a dict with str keys, not {value!r:.80}")
    return dict(value)


def _axes(output: str, axes: object) -> dict[int, str]:
    setting = f"an axis of {output!r} in unpad"
    if not isinstance(axes, Mapping):
        axes = {1: axes}
    return {
        check_count(setting, _axis(axis), most=MAX_RANK): check_name("padded input", source)
        for axis, source in axes.items()
    }


def _axis(key: object) -> object:
    """TOML and JSON have only text for keys."""
    return int(key) if isinstance(key, str) and key.isdecimal() and len(key) < 20 else key


def _spec(side: str, name: str, spec: object) -> Spec:
    if isinstance(spec, Spec):
        return spec
    for key in spec if isinstance(spec, Mapping) else ():
        nearest = nearest_word(str(key), ("dtype", "shape"))
        if nearest and nearest != key:
            raise InvalidArgumentError(
                f"{name!r} in {side} has no key {key!r:.80}; did you mean {nearest}?"
            )
    if not isinstance(spec, Mapping) or not {"dtype"} <= set(spec) <= {"dtype", "shape"}:
        raise InvalidArgumentError(
            f"{name!r} in {side} must be a Spec, or have a dtype and a shape, not {spec!r:.80}"
        )
    shape = spec.get("shape")
    if isinstance(shape, list | tuple):
        shape = [None if size == -1 else size for size in shape]
    try:
        return Spec(spec["dtype"], shape)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{name!r} in {side}: {error}") from None


def _versions(value: object) -> int | tuple[int, ...] | str:
    if isinstance(value, list | tuple) and value:
        return tuple(sorted({check_count("a version", version) for version in value}))
    if isinstance(value, str) and value.lower() == "all":
        return "all"
    return check_count('versions, if not "all" or a list,', value)


def _plain_spec(spec: Spec) -> dict[str, Any]:
    kind = spec.dtype.kind
    shape = spec.shape and [-1 if size is None else size for size in spec.shape]
    dtype = "str" if kind in "TU" else "bytes" if kind == "S" else spec.dtype.name
    return {"dtype": dtype, "shape": None if shape is None else list(shape)}


def _plain_scalar(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value
