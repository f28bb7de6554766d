"""A daemon with a gRPC front, and Triton's client in few words."""

import contextlib
import queue
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from support.waiting import PATIENCE


def write_model(folder, kind):
    path = folder / f"{kind.lower()}.py"
    path.write_text(f"{Path(__file__).with_name('served.py').read_text()}\n\nModel = {kind}\n")
    return path


def grpc_address(daemon):
    return daemon.wait_for_log(r"serving gRPC (?:over TLS )?on (\S+)\n")[1]


def tensors(**arrays):
    return [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array
        )
        for name, array in arrays.items()
    ]


def filled(value, rows=1, columns=3):
    return tensors(x=np.full((rows, columns), value, "f4"))


def wanted(*names):
    return [triton.InferRequestedOutput(name) for name in names]


def submit(client, model, inputs, **options):
    """Return a future of the result, whose `.call` can be cancelled."""
    future = Future()

    def done(result, error):
        future.set_result(result) if error is None else future.set_exception(error)

    future.call = client.async_infer(model, inputs, done, **options)
    return future


@contextlib.contextmanager
def refused(code, match=None):
    with pytest.raises(InferenceServerException, match=match) as raised:
        yield
    assert raised.value.status() == f"StatusCode.{code}"


@contextlib.contextmanager
def stream_of(client, **options):
    """Yield a function that returns the next result or error."""
    arrivals = queue.Queue()
    client.start_stream(lambda result, error: arrivals.put(error or result), **options)
    try:
        yield lambda: arrivals.get(timeout=PATIENCE)
    finally:
        client.stop_stream(cancel_requests=True)
