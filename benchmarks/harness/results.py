"""The latest figures of each row, kept in benchmarks/results.json."""

import dataclasses
import itertools
import json
import string
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness.comparison import Comparison
from benchmarks.harness.records import Row, Run

FORMAT = 1
DIGITS = 5  # more than the page shows, so that rounding does not decide a verdict


class Results:
    """Figures only. Goals come from the rows, so a new goal needs no new measurement."""

    def __init__(self, path: Path, rows: Iterable[Row]) -> None:
        """Read what `path` holds for `rows`, and forget the rest."""
        saved = json.loads(path.read_text(encoding="utf-8"))
        if saved["format"] != FORMAT:
            raise ValueError(f"{path} has format {saved['format']}, and this code reads {FORMAT}")
        self._path = path
        self._runs = {name: Run(**run) for name, run in saved["runs"].items()}
        self._entries: dict[str, Any] = {row.key: saved["rows"].get(row.key) for row in rows}

    @property
    def runs(self) -> dict[str, Run]:
        """Those that some row still comes from, by name."""
        names = {entry["run"] for entry in self._entries.values() if entry}
        return {name: self._runs[name] for name in sorted(names)}

    def run_of(self, row: Row) -> str:
        return entry["run"] if (entry := self._entries[row.key]) else ""

    def comparison(self, row: Row) -> Comparison:
        entry = self._entries[row.key] or {"ours": "not run"}
        labels = [peer.label for peer in row.peers]
        peers = {name: figure for name, figure in entry.get("peers", {}).items() if name in labels}
        peers |= {name: "not run" for name in labels if name not in peers}
        return Comparison(row, entry["ours"], peers, tuple(entry.get("ratio", ())))

    def merge(self, comparisons: Iterable[Comparison], run: Run) -> None:
        """Take each row that has a figure to judge. The others keep what they had."""
        taken = [each for each in comparisons if each.judged and each.row.key in self._entries]
        self._entries |= dict.fromkeys(each.row.key for each in taken)
        runs = self.runs
        same = (name for name, other in runs.items() if other == run)
        name = next(same, None) or next(name for name in _names() if name not in runs)
        self._runs[name] = run
        for each in taken:
            entry = {"run": name, "ours": _shortened(each.ours)}
            if each.peers:
                entry["peers"] = {label: _shortened(side) for label, side in each.peers.items()}
                entry["ratio"] = [_shortened(value) for value in each.ratio]
            self._entries[each.row.key] = entry

    def save(self) -> None:
        runs = _one_to_a_line({name: dataclasses.asdict(run) for name, run in self.runs.items()})
        rows = _one_to_a_line({key: entry for key, entry in self._entries.items() if entry})
        text = f'{{\n  "format": {FORMAT},\n  "runs": {runs},\n  "rows": {rows}\n}}\n'
        self._path.write_text(text, encoding="utf-8")


def _names() -> Iterator[str]:
    for length in itertools.count(1):
        yield from map("".join, itertools.product(string.ascii_uppercase, repeat=length))


def _shortened(figure: float | str) -> float | str:
    return figure if isinstance(figure, str) else float(f"{figure:.{DIGITS}g}")


def _one_to_a_line(entries: dict[str, Any]) -> str:
    """So that a diff shows which rows changed."""
    lines = (json.dumps({key: entry}, ensure_ascii=False)[1:-1] for key, entry in entries.items())
    return "{" + ",".join(f"\n    {line}" for line in lines) + "\n  }"
