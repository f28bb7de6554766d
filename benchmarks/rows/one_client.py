"""The rows for what one client waits for: a model's batches, and its first result."""

from benchmarks.harness.records import Goal, Row, Trial
from benchmarks.rows.serving import MODEL_PACKAGES

ONE_CLIENT_ROWS = (
    Row(
        "minilm",
        "MiniLM on batches of 32",
        "sentences/s",
        Trial("execsvc", "minilm:through_execsvc", packages=MODEL_PACKAGES, timeout=600),
        (Trial("onnxruntime", "minilm:in_process", packages=MODEL_PACKAGES, timeout=600),),
        Goal("≥", 0.95),
    ),
    Row(
        "startup",
        'A fresh interpreter, `connect("local")`, the first result',
        "ms",
        Trial("execsvc", "startup:first_result"),
        (Trial("`import numpy, trio`", "startup:bare_imports"),),
        Goal("<", 3),
    ),
)
