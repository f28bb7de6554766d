"""The rows for work between two daemons, over TCP."""

from benchmarks.harness.records import Goal, Row, Trial


def isolated(label: str, function: str, *arguments: str, package: str, once: bool = False) -> Trial:
    return Trial(label, f"isolated.{function}", arguments, (package,), package, once)


def large_sends(name: str, held: bool, peer: Trial, goal: Goal | None) -> Row:
    work = "6.2 MB `send` to `recv` between two daemons"
    work += "" if held else ", from the program's own array"
    trial = Trial("execsvc", "isolated.send_execsvc:throughput", ("6.2 MB", held))
    return Row(name, work, "items/s", trial, (peer,), goal)


SOCKET = Trial("a bare socket", "isolated.send_socket:throughput", ("6.2 MB",))
GLOO = isolated("gloo", "send_gloo:throughput", "6.2 MB", package="torch")

CLUSTER_ROWS = (
    large_sends("cluster-send-socket", True, SOCKET, Goal("≥", 0.8)),
    large_sends("cluster-send-gloo", True, GLOO, Goal("≥", 1)),
    large_sends("cluster-send-array", False, GLOO, None),
    Row(
        "cluster-round-trip",
        "1 KiB there and back between two daemons",
        "µs",
        Trial("execsvc", "isolated.send_execsvc:round_trip"),
        (
            isolated("torch RPC", "torch_rpc:round_trip", package="torch"),
            isolated("Ray actor", "ray_nodes:round_trip", package="ray", once=True),
        ),
        Goal("≤", 0.5),
    ),
    Row(
        "cluster-ray-queue",
        "602 KB items between Ray actors on two nodes",
        "items/s",
        isolated("execsvc", "queue_on_ray:measure", "602 KB", package="ray"),
        (isolated("`ray.util.queue`", "ray_nodes:queue", "602 KB", package="ray"),),
        Goal("≥", 5),
    ),
)
