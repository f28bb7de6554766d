"""Rewrite the generated parts of docs/performance.md, and its plot, from the saved results."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.harness import plot, report
from benchmarks.harness.comparison import Comparison
from benchmarks.harness.records import Row, Run
from benchmarks.harness.results import Results

Sections = Mapping[str, Sequence[Comparison]]


def rewrite(page: Path, rows: Mapping[str, Sequence[Row]], results: Results) -> None:
    sections = {title: [results.comparison(row) for row in rows[title]] for title in rows}
    parts = {
        "table": _table(sections, results),
        "missed": _missed(sections),
        "runs": _runs(results.runs),
    }
    text = page.read_text(encoding="utf-8")
    for name, part in parts.items():
        start, end = f"<!-- generated: {name} -->", "<!-- end -->"
        found = re.search(f"{start}(.*?){end}", text, re.DOTALL)
        if found is None:
            raise ValueError(f"{page} has no place for the {name}: add {start} and {end}")
        text = f"{text[: found.start(1)]}\n\n{part}\n\n{text[found.end(1) :]}"
    page.write_text(text, encoding="utf-8")
    page.with_suffix(".svg").write_text(plot.draw(sections), encoding="utf-8")


def _table(sections: Sections, results: Results) -> str:
    lines: list[Sequence[str]] = []
    for title, comparisons in sections.items():
        lines.append((f"**{title}**", *[""] * len(report.HEADINGS)))
        lines += [(*report.cells(each), results.run_of(each.row)) for each in comparisons]
    return report.table((*report.HEADINGS, "Run"), lines)


def _missed(sections: Sections) -> str:
    missed = [each for section in sections.values() for each in section if each.verdict == "missed"]
    missed.sort(key=lambda each: each.margins[0])
    return "\n".join(f"- {each.title}" for each in missed) or "Every measured row meets its goal."


def _runs(runs: Mapping[str, Run]) -> str:
    """Say once whatever no two runs disagree on."""
    hardware = {run.hardware for run in runs.values()}
    seen: dict[str, set[str]] = {}
    for run in runs.values():
        for name, version in run.versions.items():
            seen.setdefault(name, set()).add(version)
    agreed = {name: min(versions) for name, versions in seen.items() if len(versions) == 1}

    def particulars(run: Run) -> str:
        own = report.listed({name: v for name, v in run.versions.items() if name not in agreed})
        return own if len(hardware) == 1 else f"{own}; {run.hardware}"

    lines = [(name, str(run.repeats), particulars(run)) for name, run in runs.items()]
    paragraphs = [report.table(("Run", "Repeats", "Measured with"), lines)]
    if len(hardware) == 1:
        paragraphs.append(f"Hardware: {min(hardware)}.")
    paragraphs.append(f"Versions: {report.listed(agreed)}.")
    return "\n\n".join(paragraphs)
