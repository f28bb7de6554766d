"""Every row, in the order and under the headings of docs/performance.md."""

from benchmarks.harness.records import Row
from benchmarks.rows.arrays import ARRAY_ROWS
from benchmarks.rows.checkpoints import CHECKPOINT_ROWS
from benchmarks.rows.cluster import CLUSTER_ROWS
from benchmarks.rows.devices import DEVICE_ROWS
from benchmarks.rows.files import FILE_ROWS
from benchmarks.rows.memory import MEMORY_ROWS
from benchmarks.rows.one_client import ONE_CLIENT_ROWS
from benchmarks.rows.queues import (
    BROKER_ROWS,
    HEADLINE_QUEUE_ROWS,
    PROCESS_QUEUE_ROWS,
    RESERVE_ROWS,
)
from benchmarks.rows.scale import SCALE_ROWS
from benchmarks.rows.serving import HEADLINE_SERVING_ROWS, SERVING_ROWS
from benchmarks.rows.small_ops import SMALL_OP_ROWS

HEADLINE_ROWS = HEADLINE_QUEUE_ROWS + SMALL_OP_ROWS + HEADLINE_SERVING_ROWS

SECTIONS: dict[str, tuple[Row, ...]] = {
    "Headline": HEADLINE_ROWS,
    "Between daemons, over TCP": CLUSTER_ROWS,
    "More queues": RESERVE_ROWS + BROKER_ROWS + PROCESS_QUEUE_ROWS,
    "Serving": SERVING_ROWS,
    "Functions": ARRAY_ROWS,
    "Devices and files": DEVICE_ROWS + CHECKPOINT_ROWS + FILE_ROWS,
    "One client, and the daemon's memory": ONE_CLIENT_ROWS + MEMORY_ROWS,
}

# The figures for scale are in docs/testing.md.
ROWS = (*(row for section in SECTIONS.values() for row in section), *SCALE_ROWS)
NAMES = ("headline", *dict.fromkeys(row.name for row in ROWS))


def select(prefixes: list[str]) -> list[Row]:
    """The rows whose names start with any of these, or all rows if there are none."""
    chosen = HEADLINE_ROWS if "headline" in prefixes else ()
    return [row for row in ROWS if row in chosen or row.name.startswith(tuple(prefixes) or "")]
