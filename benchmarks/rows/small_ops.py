"""The rows for small ops on a stream."""

from benchmarks.harness.records import Goal, Row, Trial


def peer(label: str, module: str, package: str, environment: str, once: bool = False) -> Trial:
    return Trial(label, f"isolated.{module}:measure", (), (package,), environment, once)


OUR_OPS = Trial("execsvc", "small_ops_execsvc:measure")
OP_PEERS = (
    peer("torch RPC", "torch_rpc", "torch", "torch"),
    peer("TensorFlow remote eager", "tensorflow_eager", "tensorflow-cpu", "tensorflow", once=True),
    peer("Ray actor", "ray_actor", "ray", "ray", once=True),
)

SMALL_OP_ROWS = (
    Row("ops-one", "One small op, result fetched", "µs", OUR_OPS, OP_PEERS, Goal("≤", 1 / 7)),
    Row("ops-chain", "10,000 dependent small ops", "ops/s", OUR_OPS, OP_PEERS, Goal("≥", 25)),
)
