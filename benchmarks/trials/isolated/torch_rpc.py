"""Small ops and echoes through torch RPC. One server thread keeps the chain in order."""

import os
from functools import partial
from typing import Any

from benchmarks.trials.echoes import ECHOED, time_echoes
from benchmarks.trials.measuring import Effort, Figures
from benchmarks.trials.payloads import Array
from benchmarks.trials.processes import run_together
from benchmarks.trials.small_ops import START, STEP, time_small_ops

# Every port is free in a new network namespace.
RENDEZVOUS = "tcp://127.0.0.1:7400"

# Left to itself, TensorPipe sees that both ends share a host, and uses shared memory.
TCP_ONLY = {"_transports": ["uv"], "_channels": ["basic"]}

# Filled in the server. Keeping the total here spares torch a remote reference for each op.
_tensors: dict[str, Any] = {}


def measure(effort: Effort) -> Figures:
    _, figures = run_together(_serve, partial(_call, effort))
    return figures


def round_trip(effort: Effort) -> Figures:
    _, figures = run_together(partial(_serve, **TCP_ONLY), partial(_call_echo, effort))
    return figures


def _join(name: str, rank: int, **settings: list[str]) -> Any:
    os.environ.update(TP_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
    # Imported in each party, so that their parent does not spend seconds on it too.
    from torch.distributed import rpc

    options = rpc.TensorPipeRpcBackendOptions(
        num_worker_threads=1, init_method=RENDEZVOUS, **settings
    )
    rpc.init_rpc(name, rank=rank, world_size=2, rpc_backend_options=options)
    return rpc


def _serve(**settings: list[str]) -> None:
    import torch

    _tensors.update(start=torch.tensor(START), step=torch.tensor(STEP), total=torch.tensor(START))
    _join("server", rank=0, **settings).shutdown()  # serves until the client shuts down too


def _call(effort: Effort) -> Figures:
    rpc = _join("client", rank=1)
    server = rpc.get_worker_info("server")

    def add_and_fetch() -> Array:
        return rpc.rpc_sync(server, _add).numpy()

    def run_chain(length: int) -> Array:
        for _ in range(length):
            rpc.rpc_async(server, _add_to_total)
        return rpc.rpc_sync(server, _take_total).numpy()

    figures = time_small_ops(effort, add_and_fetch, run_chain)
    rpc.shutdown()
    return figures


def _call_echo(effort: Effort) -> Figures:
    import torch

    rpc = _join("client", rank=1, **TCP_ONLY)
    server = rpc.get_worker_info("server")
    tensors = {mark: torch.from_numpy(array) for mark, array in ECHOED.items()}
    figures = time_echoes(
        effort, lambda mark: rpc.rpc_sync(server, _echo, (tensors[mark],)).numpy()
    )
    rpc.shutdown()
    return figures


def _echo(tensor: Any) -> Any:
    return tensor


def _add() -> Any:
    return _tensors["start"] + _tensors["step"]


def _add_to_total() -> None:
    _tensors["total"] = _tensors["total"] + _tensors["step"]


def _take_total() -> Any:
    total, _tensors["total"] = _tensors["total"], _tensors["start"]
    return total
