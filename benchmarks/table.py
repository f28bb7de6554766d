"""Every row, in the order and under the headings of docs/performance.md."""

from benchmarks import rows
from benchmarks.array_rows import ARRAY_ROWS
from benchmarks.checkpoint_rows import CHECKPOINT_ROWS
from benchmarks.cluster_rows import CLUSTER_ROWS
from benchmarks.device_rows import DEVICE_ROWS
from benchmarks.file_rows import FILE_ROWS
from benchmarks.harness.records import Row
from benchmarks.scale_rows import SCALE_ROWS

HEADLINE_ROWS = rows.HEADLINE_QUEUE_ROWS + rows.SMALL_OP_ROWS + rows.HEADLINE_SERVING_ROWS

SECTIONS: dict[str, tuple[Row, ...]] = {
    "Headline": HEADLINE_ROWS,
    "Between daemons, over TCP": CLUSTER_ROWS,
    "More queues": rows.RESERVE_ROWS + rows.BROKER_ROWS + rows.PROCESS_QUEUE_ROWS,
    "Serving": rows.SERVING_ROWS,
    "Functions": ARRAY_ROWS,
    "Devices and files": DEVICE_ROWS + CHECKPOINT_ROWS + FILE_ROWS,
    "One client, and the daemon's memory": rows.WORK_ROWS + rows.MEMORY_ROWS,
}

# The figures for scale are in docs/testing.md.
ROWS = (*(row for section in SECTIONS.values() for row in section), *SCALE_ROWS)
NAMES = ("headline", *dict.fromkeys(row.name for row in ROWS))


def select(prefixes: list[str]) -> list[Row]:
    """The rows whose names start with any of these, or all rows if there are none."""
    chosen = HEADLINE_ROWS if "headline" in prefixes else ()
    return [row for row in ROWS if row in chosen or row.name.startswith(tuple(prefixes) or "")]
