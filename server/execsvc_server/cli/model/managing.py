"""`load` and `unload`."""

import argparse
import os
from typing import Any

from execsvc_server.cli.model.pairs import merged, read_pair
from execsvc_server.cli.talking import PATIENCE, connect, report
from execsvc_server.settings.config_file import read_config_file
from execsvc_server.text import printable


def run_load(arguments: argparse.Namespace) -> None:
    name, config = arguments.name, merged(map(_read_config, arguments.config))
    with connect(arguments) as svc:
        svc.load_model(name, config, timeout=arguments.timeout)
        versions = svc.stats(timeout=PATIENCE)["models"][name]["versions"]
    line = f"loaded {printable(name)}, in version {', '.join(map(str, versions))}"
    report(arguments, {"model": name, "versions": versions}, [line])


def run_unload(arguments: argparse.Namespace) -> None:
    name = arguments.name
    with connect(arguments) as svc:
        svc.unload_model(name, timeout=arguments.timeout)
    report(arguments, {"model": name, "versions": []}, [f"unloaded {printable(name)}"])


def _read_config(text: str) -> dict[str, Any]:
    if "=" in text and not os.path.isfile(text):
        return read_pair("--config", text)
    return read_config_file(text)
