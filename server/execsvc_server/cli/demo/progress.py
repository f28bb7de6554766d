"""A progress bar that redraws itself on a terminal, and prints a few plain lines elsewhere."""

import os
import shutil
from typing import Self, TextIO

_MAX_BAR_WIDTH = 40
_PLAIN_LINES = 4


class ProgressBar:
    def __init__(self, total: int, unit: str, output: TextIO) -> None:
        self._total = total
        self._unit = unit
        self._output = output
        self._redraws = output.isatty() and os.environ.get("TERM") != "dumb"
        self._drawn = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # Also after a failure, whose message would otherwise run on from the bar.
        if self._redraws and self._drawn:
            print(file=self._output, flush=True)

    def show(self, done: int) -> None:
        stage = done if self._redraws else done * _PLAIN_LINES // self._total
        if stage == self._drawn:
            return
        self._drawn = stage
        if self._redraws:
            print("\r" + self._line(done), end="", file=self._output, flush=True)
        else:
            print(self._line(done), file=self._output, flush=True)

    def _line(self, done: int) -> str:
        count = f"{done:>{len(str(self._total))}}/{self._total} {self._unit}"
        # A line that wraps cannot be redrawn with a carriage return.
        room = shutil.get_terminal_size().columns - len(f"  [] {count} ")
        width = max(0, min(_MAX_BAR_WIDTH, room))
        bar = "#" * (width * done // self._total)
        return f"  [{bar:.<{width}}] {count}"
