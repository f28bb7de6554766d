"""The rows for traced and compiled functions."""

from benchmarks.harness.environments import installed_version
from benchmarks.harness.records import Goal, Row, Trial

# An interpreter that has torch needs no second copy of it.
TORCH = None if installed_version("torch") else "torch"


def compiled_chain(name: str, how: str, fetch: bool) -> Row:
    return Row(
        name,
        f"A compiled chain of 20 elementwise ops on a million floats, {how}",
        "calls/s",
        Trial("execsvc", "arrays:large_compiled", (fetch,), ("jax",)),
        (Trial("NumPy in process", "arrays:large_plain"),),
        Goal("≥", 3),
    )


def training(name: str, features: int, hidden: int, jit: bool) -> Row:
    how = "compiled" if jit else "traced"
    sizes = (features, hidden)
    return Row(
        name,
        f"A {how} training step of an MLP, {features} → {hidden} → 10, batch 64",
        "steps/s",
        Trial("execsvc", "training:traced", (*sizes, jit), ("jax",) if jit else ()),
        tuple(
            Trial(label, "training:torch_eager", (*sizes, alone), ("torch",), TORCH)
            for label, alone in (("torch eager", False), ("torch eager on one thread", True))
        ),
        Goal("≥", 1),
    )


def chain_memory(how: str) -> Row:
    return Row(
        "arrays-memory",
        f"Held at once in a chain of 1,000 ops on 8 MB tensors, {how}",
        "tensors",
        Trial("execsvc", "arrays:chain_memory", (how == "traced",), once=True),
        goal=Goal("≤", 4),
    )


ARRAY_ROWS = (
    Row(
        "arrays-small",
        "A traced function of 100 small ops",
        "µs",
        Trial("execsvc", "arrays:small_traced"),
        (Trial("1.5 times NumPy in process, plus a round trip", "arrays:small_allowance"),),
        Goal("≤", 1),
    ),
    compiled_chain("arrays-chain", "result left in the daemon", fetch=False),
    compiled_chain("arrays-chain", "result fetched", fetch=True),
    training("arrays-mlp-small", 64, 128, jit=False),
    training("arrays-mlp-small", 64, 128, jit=True),
    training("arrays-mlp-large", 784, 256, jit=False),
    training("arrays-mlp-large", 784, 256, jit=True),
    chain_memory("eager"),
    chain_memory("traced"),
    Row(
        "arrays-import",
        "Importing the client, after NumPy",
        "ms",
        Trial("execsvc", "importing:this_checkout"),
        (Trial("the baseline checkout", "importing:baseline"),),
        Goal("≤", 1),
    ),
)
