"""Where a model's outputs go: to a person, to a program, or into files."""

import argparse
import json
from typing import Any

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc_server.cli.files.destinations import Files, StandardOutput, encode
from execsvc_server.cli.files.formats import JSON, NPY
from execsvc_server.cli.files.previews import preview_as_text
from execsvc_server.text import format_table, printable


class Outputs:
    def __init__(self, arguments: argparse.Namespace) -> None:
        """Raises what can be foreseen, before the model has done any work."""
        self._as_json: bool = arguments.json
        self._destination = _destination_of(arguments)
        if self._destination is not None:
            self._destination.check(0)

    def write(self, number: int, outputs: dict[str, Any]) -> None:
        destination = self._destination
        if destination is None:
            rows = [(printable(name), _preview(value)) for name, value in outputs.items()]
            print("\n".join(format_table(rows)), flush=True)
            return
        item: Any = outputs
        if destination.format is JSON:
            item = {name: _as_lists(value) for name, value in outputs.items()}
        elif destination.format is NPY and len(outputs) == 1:
            [item] = outputs.values()
        destination.write(number, encode(item, destination.format))
        if isinstance(destination, Files):
            name = destination.name(number)
            line = json.dumps({"file": name}) if self._as_json else f"wrote {printable(name)}"
            print(line, flush=True)


def _destination_of(arguments: argparse.Namespace) -> Files | StandardOutput | None:
    if arguments.output not in (None, "-"):
        return Files(arguments.output, arguments.format, arguments.generate, arguments.force)
    if arguments.json and arguments.format not in (None, "json"):
        raise InvalidArgumentError(f"--json contradicts --format {arguments.format}")
    if arguments.output or arguments.json or arguments.format:
        return StandardOutput(arguments.format, arguments.generate)
    return None


def _preview(value: Any) -> str:
    return printable(preview_as_text(value))


def _as_lists(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
