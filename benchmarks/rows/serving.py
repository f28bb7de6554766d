"""The rows for serving models to many clients."""

from benchmarks.harness.records import Goal, Row, Trial

MODEL_PACKAGES = ("onnxruntime", "huggingface_hub")

PREPARATIONS = {
    model: Trial(
        "preparation", f"serving.prepare:{model}", packages=(*MODEL_PACKAGES, "onnx"), timeout=600
    )
    for model in ("mlp", "minilm")
}


def server(label: str, module: str, function: str, package: str | None = None) -> Trial:
    """A peer has a package, and an environment named like its module."""
    return Trial(
        label,
        f"isolated.serve_{module}:{function}",
        packages=(package or "onnxruntime",),
        environment=module if package else None,
        timeout=60,
        after=PREPARATIONS[function.partition("_")[0]],
    )


def serving_peers(function: str) -> tuple[Trial, Trial, Trial]:
    return (
        server("mosec", "mosec", function, "mosec"),
        server("Triton", "triton", function, "nvidia-pytriton"),
        server("LitServe", "litserve", function, "litserve"),
    )


OUR_MLP = server("execsvc", "execsvc", "mlp")
OUR_MINILM = server("execsvc", "execsvc", "minilm")
MOSEC, TRITON, LITSERVE = serving_peers("mlp")
IN_PROCESS = server("onnxruntime", "in_process", "minilm")


def many_clients(name: str, other: Trial, times: float) -> Row:
    work = "Small MLP, 32 clients, HTTP"
    return Row(name, work, "requests/s", OUR_MLP, (other,), Goal("≥", times))


def overloaded(what: str, unit: str, goal: Goal | None) -> Row:
    return Row("serve-overload", f"MiniLM overloaded: {what}", unit, OUR_MINILM, goal=goal)


HEADLINE_SERVING_ROWS = (
    many_clients("serve-mlp-http", MOSEC, 1),
    Row(
        "serve-mlp-native",
        "Small MLP, 32 requests in flight, native",
        "requests/s",
        server("execsvc", "execsvc", "mlp_native"),
        (MOSEC,),
        Goal("≥", 2),
    ),
)

SERVING_ROWS = (
    Row(
        "serve-mlp-one",
        "Small MLP, one client, HTTP, p50",
        "µs",
        OUR_MLP,
        (MOSEC, TRITON, LITSERVE),
        Goal("≤", 1),
    ),
    many_clients("serve-mlp-triton", TRITON, 1),
    many_clients("serve-mlp-litserve", LITSERVE, 5),
    Row(
        "serve-minilm-equal",
        "MiniLM, 32 clients, equal lengths",
        "requests/s",
        OUR_MINILM,
        (IN_PROCESS,),
        Goal("≥", 0.95),
        figure="equal/s",
    ),
    Row(
        "serve-minilm-mixed",
        "MiniLM, 64 clients, real sentences of mixed length",
        "requests/s",
        OUR_MINILM,
        (
            server("mosec, unbatched", "mosec", "minilm_unbatched", "mosec"),
            *serving_peers("minilm"),
        ),
        Goal("≥", 1.3),
        figure="mixed/s",
    ),
    overloaded("load offered", "times the peak", None),
    overloaded("throughput", "% of peak", Goal("≥", 90)),
    overloaded("daemon growth", "MB", Goal("<", 5)),
    # The time that Kubernetes gives a probe by default.
    overloaded("slowest health check", "ms", Goal("<", 1000)),
    Row(
        "serve-pipe",
        "MiniLM through a pipe",
        "items/s",
        OUR_MINILM,
        (IN_PROCESS,),
        Goal("≥", 0.9),
    ),
)
