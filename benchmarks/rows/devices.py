"""The rows for back ends and the parallel device."""

from benchmarks.harness.records import Goal, Row, Trial
from benchmarks.rows.arrays import TORCH


def matmul(library: str, device: str) -> Row:
    environment = TORCH if library == "torch" else None
    return Row(
        "devices-matmul",
        f"A product of two float32 matrices of 2,048 squared on `{device}`",
        "GFLOP/s",
        Trial("execsvc", "devices:in_daemon", (device,), (library,), environment),
        (
            Trial(
                f"{library} in process", "devices:in_process", (library,), (library,), environment
            ),
        ),
        Goal("≥", 0.95),
    )


DEVICE_ROWS = (
    matmul("numpy", "cpu:0"),
    matmul("torch", "torch:cpu:0"),
    matmul("jax", "jax:cpu:0"),
    Row(
        "devices-parallel",
        "Matrix products on a parallel device of two, one thread each",
        "GFLOP/s",
        Trial("execsvc", "devices:side_by_side", (2,)),
        (Trial("one device", "devices:side_by_side", (1,)),),
        Goal("≥", 1.7),
    ),
)
