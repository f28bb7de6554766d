"""The daemon's settings, from a file, flags and variables. They are loaded and never used."""

import json
import tomllib
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import Any
from unittest import mock

from execsvc.secret_files import read_secret
from execsvc_server.settings import loading
from execsvc_server.settings.declarations import OPTIONS
from execsvc_server.settings.option import variable_for
from scripts.fuzzing.mutation import mutate_bytes, mutate_text, mutate_tree, pick, words_in
from scripts.fuzzing.target import Target

_FILES = (
    'listen = ["unix:app.sock", "127.0.0.1:7400"]\nhttp = 8000\ndata_dir = "data"\n',
    'max-memory = "4GiB"\ngrace = "1m30s"\nmax_nesting = 8\nlog_level = "debug"\n',
    'auth_file = "secret"\ninference_auth = "another"\nallow_host = ["a.example"]\n',
    'tls_cert = "a.pem"\ntls_key = "b.pem"\nlog_format = "json"\nmax_connections = 100\n',
    '[model]\na = "hf:org/repo/model.onnx"\n[model.b]\nsource = "b.onnx"\nmax_delay = "2ms"\n',
    '[queue.a]\ncapacity = 64\nmax_bytes = "1MiB"\nmax_age = 1.5\norder = "priority"\n',
    '[queue.a]\ndurable = true\nspec = {x = {dtype = "float32", shape = [-1, 3]}}\n',
    '[pipe.p]\nsource = "a"\nthrough = "m"\nsink = "b"\nkeep = ["camera"]\nerrors = "c"\n',
)
_TABLES = [tomllib.loads(text) for text in _FILES]
_FLAGS = {
    "listen": "unix:app.sock,7400",
    "grpc": "[::1]:8001",
    "allow_host": "a.example:80",
    "max_memory": "1.5GiB",
    "max_frame_bytes": "64KiB",
    "max_client_queues": "10",
    "grace": "1h30m",
    "log_level": "info",
    "auth": "secret",
    "data_dir": "~/data",
    "model": "a=a.onnx",
    "queue": 'a={capacity=4, on_full="drop_oldest"}',
    "pipe": 'p={source="a", through="m", sink="b"}',
}
_WORDS = (*words_in(_TABLES), *OPTIONS, "true", "inf", "nan", "KB", "ms", "1979-05-27", "9" * 400)
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")


class Sources(Target):
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        super().__init__(folder, cleanup)
        self._path = folder / "execsvc.toml"
        self._file = cleanup.enter_context(self._path.open("wb", buffering=0))
        secret = folder / "secret"
        secret.write_text("a secret\n")
        # A garbled path could name any file on the machine.
        only_ours = mock.patch.object(loading, "read_secret", lambda _: read_secret(str(secret)))
        cleanup.enter_context(only_ours)

    def generate(self, random: Random) -> tuple[bytes, dict[str, Any], dict[str, str]]:
        name, value = pick(random, list(_FLAGS.items()))
        match random.randrange(8):
            case 0:
                return b"", {name: mutate_text(random, value, _WORDS)}, {}
            case 1:
                return b"", {}, {variable_for(name): mutate_text(random, value, _WORDS)}
            case 2:
                other = pick(random, list(OPTIONS))
                return b"", {other: mutate_tree(random, value, _WORDS)}, {}
            case 3:
                saved = pick(random, _FILES).encode(pick(random, _ENCODINGS))
                return mutate_bytes(random, saved), {}, {}
            case 4:
                return mutate_text(random, pick(random, _FILES), _WORDS).encode(), {name: value}, {}
        table = mutate_tree(random, pick(random, _TABLES), _WORDS)
        return "\n".join(_entries(table if isinstance(table, dict) else {})).encode(), {}, {}

    def run(self, case: tuple[bytes, dict[str, Any], dict[str, str]]) -> None:
        text, flags, variables = case
        self._file.seek(0)
        self._file.write(text)
        self._file.truncate()
        loading.load_settings(flags | {"config": str(self._path)}, variables)


def _entries(table: dict[str, Any]) -> list[str]:
    return [f"{_toml(key)} = {_toml(value)}" for key, value in table.items()]


def _toml(value: Any) -> str:
    match value:
        case dict():
            return "{" + ", ".join(_entries(value)) + "}"
        case list():
            return "[" + ", ".join(map(_toml, value)) + "]"
        case float():
            return repr(value)
        case None | bytes():
            return "1979-05-27T07:32:00Z"  # TOML has neither, but has dates.
    return json.dumps(value, ensure_ascii=False)
