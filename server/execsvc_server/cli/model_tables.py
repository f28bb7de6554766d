"""Models and pipes as tables, for `status` and `model`."""

import json
from collections.abc import Mapping
from typing import Any

from execsvc_server.cli.queue_tables import Stats
from execsvc_server.text import brief, counted, format_table, printable


def describe_models(models: Mapping[str, Stats]) -> list[str]:
    if not models:
        return ["no models"]
    rows = [
        (
            printable(name),
            ",".join(map(str, model["versions"])) or "-",
            *(f"{model[count]:,}" for count in ("instances", "requests", "failures")),
            _mean_batch(model),
            f"{model['run_seconds']:,.2f}s",
            _model_state(model),
        )
        for name, model in sorted(models.items())
    ]
    heading = ("MODEL", "VERSIONS", "INSTANCES", "REQUESTS", "FAILURES", "MEAN BATCH", "RUN TIME")
    return format_table([(*heading, "STATE"), *rows])


def describe_pipes(pipes: Mapping[str, Stats]) -> list[str]:
    rows = [
        (
            *map(printable, (name, pipe["source"], pipe["through"] or "-", pipe["sink"])),
            *(f"{pipe[count]:,}" for count in ("in_flight", "forwarded", "failed")),
            _pipe_state(pipe),
        )
        for name, pipe in sorted(pipes.items())
    ]
    heading = ("PIPE", "SOURCE", "THROUGH", "SINK", "IN FLIGHT", "FORWARDED", "FAILED", "STATE")
    return format_table([heading, *rows]) if rows else []


def describe_model(model: Stats) -> list[str]:
    """Everything, under the names that it has in `m.config` and `m.stats()`."""
    tensors = [
        (side, printable(name), spec["dtype"], _value(spec["shape"], absent="any shape"))
        for side in ("input", "output")
        for name, spec in model[f"{side}s"].items()
    ]
    figures = {"name": model["name"], "platform": model["platform"], **model["stats"]}
    config = {key: value for key, value in model["config"].items() if key not in model}
    sections = [_keyed(figures), format_table(tensors), _keyed(config)]
    return [line for lines in sections if lines for line in ("", *lines)][1:]


def _keyed(values: Stats) -> list[str]:
    return format_table([(key, _value(value)) for key, value in values.items()])


def _value(value: Any, absent: str = "-") -> str:
    if value is None or value == {}:
        return absent
    if isinstance(value, float):
        return f"{value:.6g}"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=repr)
    return printable(text)


def _mean_batch(model: Stats) -> str:
    rows = sum(int(size) * count for size, count in model["batch_sizes"].items())
    return f"{rows / model['batches']:,.1f}" if model["batches"] else "-"


def _model_state(model: Stats) -> str:
    parts = [model["state"]]
    parts += [f"{model[key]:,} {key}" for key in ("running", "waiting", "generating") if model[key]]
    if model["restarts"]:
        parts.append(counted(model["restarts"], "restart"))
    return ", ".join(parts + _error(model))


def _pipe_state(pipe: Stats) -> str:
    waiting = [f"waiting: {brief(pipe['waiting_for'])}"] if pipe["waiting_for"] else []
    return ", ".join([pipe["state"], *waiting, *_error(pipe)])


def _error(stats: Stats) -> list[str]:
    return [] if stats["error"] is None else [f"error: {brief(stats['error'])}"]
