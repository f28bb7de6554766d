"""Readers for the models, queues and pipes that the operator declares.

What checks their keys is imported only for a table, since that brings NumPy in.
"""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from execsvc.checks import check_count, check_name, nearest_word
from execsvc.errors import InvalidArgumentError, NotFoundError
from execsvc.units import parse_seconds, parse_size
from execsvc_server.settings.values import model_source, one_or_many, split_pairs

_PIPE_KEYS = ("source", "through", "version", "sink", "keep", "errors")
_MAX_SPEC_DEPTH = 32


@dataclass(frozen=True, slots=True)
class DeclaredModel:
    source: str
    config: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class DeclaredPipe:
    source: str
    through: str
    version: int | None
    sink: str
    keep: tuple[str, ...]
    errors: str | None

    def check_model(self, models: Collection[str]) -> None:
        if self.through not in models:
            raise NotFoundError(
                f"through names the model {self.through!r}, which is neither under [model] "
                f"nor in a model_repository{_suggestion(self.through, models)}"
            )

    def check_queues(self, queues: Collection[str]) -> None:
        for key in ("source", "sink", "errors"):
            if (queue := getattr(self, key)) is not None and queue not in queues:
                nearest = nearest_word(queue, queues)
                advice = f"did you mean {nearest}? If not, " if nearest else ""
                raise NotFoundError(f"{key} names the queue {queue!r}; {advice}add [queue.{queue}]")


def queues_made_by(declared: Mapping[str, Mapping[str, Any]]) -> set[str]:
    """Their own names, and those of their dead-letter queues."""
    return set(declared) | {
        asked.get("dead_letter", f"{name}.dead")
        for name, asked in declared.items()
        if "max_attempts" in asked
    }


def parse_models(value: object, folder: str) -> dict[str, str | DeclaredModel]:
    models: dict[str, str | DeclaredModel] = {}
    for name, given in _named_sources(value):
        if not isinstance(name, str) or not name or not name.isprintable():
            raise InvalidArgumentError(f"{name!r} is not a name for a model")
        if name in models:
            raise InvalidArgumentError(f"the model {name!r} is named twice")
        is_table = isinstance(given, Mapping)
        models[name] = (_model if is_table else model_source)(name, given, folder)
    return models


def parse_queues(value: object, folder: str) -> dict[str, Mapping[str, Any]]:
    queues = {}
    for name, table in _tables("queue", value).items():
        with _under(f"[queue.{name}]"):
            queues[name] = _queue(name, table)
    return dict(queues)


def parse_pipes(value: object, folder: str) -> dict[str, DeclaredPipe]:
    pipes = {}
    for name, table in _tables("pipe", value).items():
        with _under(f"[pipe.{name}]"):
            pipes[name] = _pipe(table)
    return pipes


def _named_sources(value: object) -> Iterator[tuple[object, object]]:
    if isinstance(value, Mapping):
        yield from value.items()
        return
    for entry in one_or_many(value):
        if not isinstance(entry, str) or "=" not in entry:
            raise InvalidArgumentError(f"{entry!r} is not NAME=PATH or NAME=hf:ORG/REPO/FILE")
        yield from split_pairs(entry)


def _model(name: str, table: Any, folder: str) -> DeclaredModel:
    from execsvc.serving.config import KEYS, ModelConfig

    with _under(f"[model.{name}]"):
        table = _respelt(table, ("source", *KEYS))
        if "source" not in table:
            misspelt = nearest_word("source", [key for key in map(str, table) if key not in KEYS])
            if misspelt:
                _check_keys({misspelt: None}, ("source",))
            raise InvalidArgumentError(
                'it needs source = "PATH"; in TOML, a name with a dot needs quotes'
            )
        config = {key: value for key, value in table.items() if key != "source"}
        ModelConfig.checked(config)
    return DeclaredModel(model_source(name, table["source"], folder), config)


def _tables(kind: str, value: object) -> dict[str, Mapping[str, Any]]:
    tables: dict[str, Mapping[str, Any]] = {}
    for entry in one_or_many(value):
        written = _inline_table(entry) if isinstance(entry, str) else entry
        if not isinstance(written, Mapping):
            raise InvalidArgumentError(f"each {kind} needs a table, such as [{kind}.NAME]")
        for name, table in written.items():
            if check_name(kind, name) in tables:
                raise InvalidArgumentError(f"the {kind} {name!r} is named twice")
            if not isinstance(table, Mapping):
                raise InvalidArgumentError(
                    f"{name} is not a table; put each {kind}'s keys under a line [{kind}.NAME]"
                )
            tables[name] = table
    return tables


def _inline_table(text: str) -> dict[str, Any]:
    """Read a flag's `NAME` or `NAME={KEY=VALUE, ...}`."""
    import tomllib

    name, _, table = text.partition("=")
    try:
        return {name.strip(): tomllib.loads(f"table = {table or '{}'}")["table"]}
    except (ValueError, RecursionError):
        raise InvalidArgumentError(
            f"{text!r:.200} is not NAME={{KEY=VALUE, ...}}, with values as in TOML"
        ) from None


def _queue(name: str, table: Mapping[str, Any]) -> Mapping[str, Any]:
    from execsvc.items.spec import pack_spec
    from execsvc.queues.settings import QueueSettings, check_settings

    keys = [key for key in QueueSettings.__dataclass_fields__ if key != "name"]
    given = _respelt(table, keys)
    if given.get("exclusive"):
        raise InvalidArgumentError("exclusive ties a queue to its client, and this one has none")
    _check_keys(given, keys)
    for key, parse in (("max_bytes", parse_size), ("max_age", parse_seconds)):
        if isinstance(given.get(key), str):
            with _under(key):
                given[key] = parse(given[key])
    if given.get("spec") is not None:
        with _under("spec"):
            given["spec"] = pack_spec(_spec_tree(given["spec"], 0))
    asked = check_settings(given)
    QueueSettings.for_new_queue(name, asked)
    return asked


@contextlib.contextmanager
def _under(key: str) -> Iterator[None]:
    try:
        yield
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{key}: {error}") from None


def _spec_tree(node: object, depth: int) -> Any:
    from execsvc.items.spec import Spec

    if depth > _MAX_SPEC_DEPTH:
        raise InvalidArgumentError("it is nested too deeply")
    if isinstance(node, list | tuple):
        return [_spec_tree(child, depth + 1) for child in node]
    if not isinstance(node, Mapping):
        raise InvalidArgumentError(
            f'{node!r:.80} is not a table such as {{dtype = "float32", shape = [-1, 3]}}'
        )
    # Text is never a subtree, so it marks a leaf even if its key is misspelt.
    if not any(isinstance(value, str) for value in node.values()):
        return {key: _spec_tree(child, depth + 1) for key, child in node.items()}
    _check_keys(node, ("dtype", "shape"))
    shape = node.get("shape")
    if isinstance(shape, list | tuple):
        shape = [None if size == -1 else size for size in shape]
    if not isinstance(node.get("dtype"), str):
        raise InvalidArgumentError('it needs a dtype, such as "float32"')
    return Spec(node["dtype"], shape)


def _pipe(table: Mapping[str, Any]) -> DeclaredPipe:
    table = _respelt(table, _PIPE_KEYS)
    _check_keys(table, _PIPE_KEYS)

    def name_at(key: str, kind: str) -> str:
        if key not in table:
            raise InvalidArgumentError(f"it needs {key}, the name of a {kind}")
        with _under(key):
            return check_name(kind, table[key])

    version, keep = table.get("version"), table.get("keep")
    return DeclaredPipe(
        name_at("source", "queue"),
        name_at("through", "model"),
        None if version is None else check_count("version", version),
        name_at("sink", "queue"),
        tuple(check_name("field to keep", each) for each in one_or_many(keep or ())),
        None if table.get("errors") is None else name_at("errors", "queue"),
    )


def _respelt(table: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """Read `max-age` and `MaxAge` as `max_age`, as is done for the settings themselves."""
    by_letters = {key.replace("_", ""): key for key in known}
    respelt = {}
    for key, value in table.items():
        name = by_letters.get("".join(filter(str.isalnum, str(key).lower())), key)
        if name in respelt:
            raise InvalidArgumentError(f"{name} is set twice, once as {key!r}")
        respelt[name] = value
    return respelt


def _suggestion(word: str, among: Collection[str]) -> str:
    return f"; did you mean {nearest}?" if (nearest := nearest_word(word, among)) else ""


def _check_keys(table: Mapping[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            nearest = nearest_word(str(key), known)
            advice = f"did you mean {nearest}?" if nearest else f"the keys are {', '.join(known)}"
            raise InvalidArgumentError(f"there is no key {key!r:.80}; {advice}")
