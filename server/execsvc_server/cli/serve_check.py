"""`execsvc serve --check`: print the settings in force, and what would stop a start."""

import dataclasses
import json
import re
import sys
from collections.abc import Iterator, Mapping

from execsvc.address import default_address
from execsvc.units import write_size
from execsvc_server.preflight import examine
from execsvc_server.settings import Settings
from execsvc_server.settings.declarations import OPTIONS, SECRETS
from execsvc_server.settings.loading import ARGUMENTS, ENVIRONMENT
from execsvc_server.settings.option import Topic, flag_for, variable_for
from execsvc_server.settings.roots import DeclaredRoot
from execsvc_server.settings.tables import DeclaredModel, DeclaredPipe
from execsvc_server.text import printable

_HIDDEN = "<hidden>"
_ORIGIN_COLUMN = 44


def check_and_print(settings: Settings, warnings: list[str], mistakes: list[str]) -> int:
    if not mistakes:  # Otherwise defaults stand in for what could not be read.
        print("\n".join(_lines(settings)), flush=True)
    findings = examine(settings)
    findings.errors[:0] = mistakes
    remarks = [f"warning: {each}" for each in (*warnings, *findings.warnings)]
    for remark in (*remarks, *findings.errors):
        print(f"execsvc: {printable(' '.join(remark.splitlines()))}", file=sys.stderr)
    if not findings.errors:
        print("# No mistake was found.")
    return 1 if findings.errors else 0


def _lines(settings: Settings) -> Iterator[str]:
    for topic in Topic:
        yield f"# {topic.value.capitalize()}"
        for name in (name for name, option in OPTIONS.items() if option.topic is topic):
            for line in _assignments(name, getattr(settings, name)):
                yield printable(f"{line:{_ORIGIN_COLUMN}}  # {_remark(settings, name)}")
        yield ""


def _remark(settings: Settings, name: str) -> str:
    origin = settings.origins.get(name, "default")
    remark = {ARGUMENTS: flag_for(name), ENVIRONMENT: variable_for(name)}.get(origin, origin)
    value = getattr(settings, name)
    if name == "listen" and not value:
        return f"{remark}: {default_address()}"
    if OPTIONS[name].metavar == "SIZE" and value > 2**30 and value % 2**20:
        return f"{remark}: about {value / 2**30:.1f}GiB"
    return remark


def _assignments(name: str, value: object) -> list[str]:
    if isinstance(value, Mapping) and value:
        return [f"{name}.{_key(key)} = {_written(_table(each))}" for key, each in value.items()]
    unit = OPTIONS[name].metavar
    if name in SECRETS and value is not None:
        value = _HIDDEN
    elif unit == "SIZE" and isinstance(value, int):
        value = write_size(value)
    elif unit.startswith("TIME"):
        value = "off" if value is None else f"{value:g}s"
    return [f"{name} = {_written(value)}"]


def _table(declared: object) -> object:
    if isinstance(declared, DeclaredModel):
        table = {"source": declared.source, **declared.config}
        if parameters := table.get("parameters"):  # They are where a model's own keys go.
            table["parameters"] = dict.fromkeys(parameters, _HIDDEN)
        return table
    if isinstance(declared, DeclaredRoot):
        options = dict.fromkeys(declared.options, _HIDDEN)
        return {"url": declared.shown, "options": options} if options else declared.shown
    if isinstance(declared, DeclaredPipe):
        return {key: value for key, value in dataclasses.asdict(declared).items() if value}
    if isinstance(declared, Mapping) and "spec" in declared:
        from execsvc.items.spec import unpack_spec

        return {**declared, "spec": unpack_spec(declared["spec"])}
    return declared


def _written(value: object) -> str:
    if value is None:
        return "none"
    if isinstance(value, Mapping):
        pairs = (f"{_key(str(key))} = {_written(each)}" for key, each in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_written, value)) + "]"
    return json.dumps(value if isinstance(value, int | float) else str(value), ensure_ascii=False)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _written(key)
