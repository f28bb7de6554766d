"""A soak's outcome as Markdown."""

from scripts.soaking.run import Outcome
from scripts.soaking.verdict import Series, Verdict, Window, windows

_LOADS = {"own CPU seconds": "The soak's load", "other CPU seconds": "Other load"}


def as_markdown(outcome: Outcome, verdict: Verdict, seconds: float) -> str:
    both = windows(seconds)
    spans = [f"Minutes {window.start / 60:.3g} to {window.end / 60:.3g}" for window in both]
    rows = [["", *spans, "Allowed", "Result"], ["---"] * 5]
    for trend in verdict.trends:
        figures = [f"{value:.1f}" for value in (trend.early, trend.late, trend.allowed)]
        rows.append([trend.name, *figures, "ROSE" if trend.rose else "flat"])
    for gauge, name in _LOADS.items():
        shares = [_percent_of_a_core(outcome.gauges[gauge], window) for window in both]
        rows.append([f"{name}, % of a core", *shares, "", ""])
    fates = "; ".join(f"{count:,} {fate}" for fate, count in sorted(outcome.fates.items()))
    lines = [f"| {' | '.join(cells)} |" for cells in rows]
    lines += [
        "",
        f"Native messages: {outcome.samples[-1]['messages']:,}. "
        f"Timed rounds: {sum(map(len, outcome.timings.values())):,}.",
        f"Visitors: {fates or 'none ended'}.",
    ]
    return "\n".join(lines)


def _percent_of_a_core(cpu_seconds: Series, window: Window) -> str:
    inside = [pair for pair in cpu_seconds if window.start <= pair[0] <= window.end]
    if len(inside) < 2:
        return ""
    (start, before), (end, after) = inside[0], inside[-1]
    return f"{max(0, 100 * (after - before) / (end - start)):.0f}"
