"""The rows for checkpoints."""

from benchmarks.harness.records import Goal, Row, Trial


def trial(label: str, function: str) -> Trial:
    return Trial(label, f"checkpoints:{function}", packages=("safetensors",), timeout=300)


LOAD, SAVE = trial("execsvc", "load"), trial("execsvc", "save")

CHECKPOINT_ROWS = (
    Row(
        "checkpoint-load",
        "Loading a 1 GB local checkpoint, from the page cache",
        "MB/s",
        LOAD,
        (trial("safetensors", "library_load"),),
        Goal("≥", 0.9),
    ),
    Row("checkpoint-load", "Peak memory of that load", "times its size", LOAD, goal=Goal("<", 1.2)),
    Row(
        "checkpoint-save",
        "Saving a 1 GB local checkpoint, synced to disk",
        "MB/s",
        SAVE,
        (trial("safetensors, then fsync", "library_save"),),
    ),
    Row(
        "checkpoint-save", "More memory for that save", "times its size", SAVE, goal=Goal("<", 0.1)
    ),
)
