"""Merges the sources of settings: a flag beats a variable, which beats the file."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from execsvc.checks import nearest_word
from execsvc.errors import InvalidArgumentError
from execsvc.secret_files import read_secret
from execsvc_server.settings.config_file import read_config_file
from execsvc_server.settings.declarations import OPTIONS, SECRETS, Settings
from execsvc_server.settings.mistakes import Mistakes
from execsvc_server.settings.option import VARIABLE_PREFIX, Option, variable_for
from execsvc_server.settings.values import absolute_path

ARGUMENTS, ENVIRONMENT = "the arguments", "the environment"
"""The origins of settings, beside the path of a file."""

_CONFIG = "config"
_TABLES = ("model", "queue", "pipe")
_NEEDS = {
    "inference_auth": "auth",
    "tls_key": "tls_cert",
    "tls_client_ca": "tls_cert",
    "join": "name",
    "advertise": "name",
}
_CLIENT_VARIABLES = ("EXECSVC_TARGET",)
# Kubernetes and users set EXECSVC_* variables of their own, so only a near miss is an error.
_MISSPELT_VARIABLE_LIKENESS = 0.8


def load_settings(
    given: Mapping[str, object], environ: Mapping[str, str], mistakes: Mistakes | None = None
) -> Settings:
    """Return the settings in force.

    `given` holds flags or the keywords of `connect("local", ...)`, where None means not given.
    A value that a stronger source overrides is checked all the same. If `mistakes` goes on,
    what it finds is left out of the settings.
    """
    mistakes = mistakes or Mistakes(go_on=False)
    arguments = {key: value for key, value in given.items() if value is not None}
    variables = _own_variables(environ, mistakes)
    config = arguments.pop(_CONFIG, variables.pop(variable_for(_CONFIG), None))
    sources = [] if config is None else [_read_file(config, mistakes)]
    for source, written in ((ENVIRONMENT, variables), (ARGUMENTS, arguments)):
        sources.append((source, _read_source(written, source, mistakes)))
    chosen: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for source, parsed in sources:
        for name in _displaced_by(parsed, source, mistakes):
            chosen.pop(name, None)
            origins.pop(name, None)
        chosen |= parsed
        origins |= dict.fromkeys(parsed, source)
    _read_secret_files(chosen, origins, mistakes)
    _check_together(chosen, origins, mistakes)
    if mistakes.left_out:
        chosen["pipe"] = _without_loose_ends(chosen.get("pipe", {}), mistakes.left_out)
    return Settings(
        **chosen, origins=origins, config_file=None if config is None else sources[0][0]
    )


def _displaced_by(parsed: Mapping[str, object], source: str, mistakes: Mistakes) -> Iterator[str]:
    """A secret and its file are one setting, so either overrides both."""
    for name in SECRETS:
        twins = (name, f"{name}_file")
        if all(twin in parsed for twin in twins):
            mistakes.add(f"{name} and {name}_file are both in {source}; keep one")
        if any(twin in parsed for twin in twins):
            yield from twins


def _read_secret_files(chosen: dict[str, Any], origins: dict[str, str], mistakes: Mistakes) -> None:
    for name in SECRETS:
        if (key := f"{name}_file") in chosen:
            with mistakes.noted(f"bad {key} in {origins[key]}: "):
                chosen[name] = read_secret(chosen[key])
                origins[name] = chosen[key]


def _check_together(
    chosen: Mapping[str, Any], origins: Mapping[str, str], mistakes: Mistakes
) -> None:
    for name, needed in _NEEDS.items():
        if name in chosen and needed not in chosen and needed not in mistakes.written:
            mistakes.add(f"{name} in {origins[name]} needs {needed} to be set too")
    if "auth" in chosen and chosen["auth"] == chosen.get("inference_auth"):
        mistakes.add("inference_auth must differ from auth, which grants everything")


def _nearest_setting(name: str, likeness: float = 0.55) -> str | None:
    return nearest_word(_plain(name), [*OPTIONS, _CONFIG], likeness)


def _plain(key: str) -> str:
    """Read `max-memory`, `MaxMemory` and `EXECSVC_MAX_MEMORY` all as `max_memory`."""
    key = key.removeprefix(VARIABLE_PREFIX).lower()
    letters = "".join(filter(str.isalnum, key))
    return next((name for name in OPTIONS if name.replace("_", "") == letters), key)


def _own_variables(environ: Mapping[str, str], mistakes: Mistakes) -> dict[str, object]:
    known = {variable_for(name) for name in (*OPTIONS, _CONFIG)}
    variables: dict[str, object] = {}
    for key, value in environ.items():
        if not key.startswith(VARIABLE_PREFIX) or not value:
            continue
        if key in _CLIENT_VARIABLES:
            continue
        if key in known:
            variables[key] = value
        elif nearest := _nearest_setting(key, _MISSPELT_VARIABLE_LIKENESS):
            mistakes.add(
                f"unknown setting {key!r} in the environment; did you mean {variable_for(nearest)}?"
            )
    return variables


def _read_file(config: object, mistakes: Mistakes) -> tuple[str, dict[str, Any]]:
    if not isinstance(config, str) or not config:
        raise InvalidArgumentError(f"config must be the path of a TOML file, not {config!r}")
    path = absolute_path(config, "")
    written = read_config_file(path)
    _refuse_settings_inside_tables(written, path)
    return path, _read_source(written, path, mistakes, folder=os.path.dirname(path))


def _refuse_settings_inside_tables(written: Mapping[str, object], path: str) -> None:
    # TOML puts every line after [model] into that table, where `auth = ...` would name a model.
    for heading, table in written.items():
        if not isinstance(table, dict):
            continue
        _refuse_settings_in(table, heading, path)
        for name, inner in table.items():
            if isinstance(inner, dict):
                _refuse_settings_in(inner, f"{heading}.{name}", path)


def _refuse_settings_in(table: Mapping[str, object], heading: str, path: str) -> None:
    for key, value in table.items():
        if _plain(key) in OPTIONS and _plain(key) not in _TABLES and not isinstance(value, dict):
            raise InvalidArgumentError(
                f"{key} in {path} is a setting, so it must stand above the line [{heading}]"
            )


def _read_source(
    written: Mapping[str, object], source: str, mistakes: Mistakes, folder: str = ""
) -> dict[str, Any]:
    parsed: dict[str, Any] = {}
    for key, value in written.items():
        name, blame = _plain(key), f"bad {key} in {source}: "
        if name not in OPTIONS:
            mistakes.add(f"unknown setting {key!r} in {source}; {_advice_for(key)}")
        elif name in parsed:
            mistakes.add(f"{name} is set twice in {source}, once as {key!r}")
        else:
            mistakes.written.add(name)
            if mistakes.go_on and name in _TABLES and isinstance(value, Mapping):
                value = _sound_tables(OPTIONS[name], value, folder, mistakes, blame)
            with mistakes.noted(blame):
                parsed[name] = OPTIONS[name].parse(value, folder)
    return parsed


def _sound_tables(
    option: Option, tables: Mapping[str, object], folder: str, mistakes: Mistakes, blame: str
) -> dict[str, object]:
    sound = {}
    for name, table in tables.items():
        with mistakes.noted(blame):
            option.parse({name: table}, folder)
            sound[name] = table
    mistakes.left_out |= tables.keys() - sound.keys()
    return sound


def _without_loose_ends(pipes: Mapping[str, Any], left_out: set[object]) -> dict[str, Any]:
    """A pipe is not to blame if what it names was left out for a mistake of its own."""
    return {
        name: pipe
        for name, pipe in pipes.items()
        if left_out.isdisjoint((pipe.source, pipe.through, pipe.sink, pipe.errors))
    }


def _advice_for(key: str) -> str:
    if _plain(key) == _CONFIG:
        return "one configuration file cannot name another"
    if nearest := _nearest_setting(key):
        return f"did you mean {nearest}?"
    return f"the settings are {', '.join(OPTIONS)}"
