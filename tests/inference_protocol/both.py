"""A daemon with both fronts, and short ways to call each."""

import contextlib
import re
from pathlib import Path

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton

import execsvc
from grpc_front.helpers import tensors
from http_front.wire import Wire, tensor
from support.daemons import DaemonProcess
from support.waiting import PATIENCE
from wire.tiny_client import TinyClient

FULL, LIMITED = "the-secret-for-everything", "the-secret-for-inference"
INFER = "/v2/models/m/infer"
SERVICE = "/inference.GRPCInferenceService/"


class Fronts(DaemonProcess):
    """Serves `model.py` as "m". What its methods open is closed after each `visit`."""

    def __init__(self, folder, *flags, grpc=False, env=None):
        self.gate = folder / "gate"
        self._opened = contextlib.ExitStack()
        self._auth = (env or {}).get("EXECSVC_AUTH")
        model = Path(__file__).with_name("model.py")
        fronts = ["--http=0", *(["--grpc=0"] if grpc else [])]
        env = {"GATE": str(self.gate), **(env or {})}
        super().__init__(*fronts, f"--model=m={model}", *flags, env=env)
        self.http = self.wait_for_log(r"serving HTTPS? on ([\d.:]+)")[1]
        self.grpc = grpc and self.wait_for_log(r"serving gRPC (?:over TLS )?on ([\d.:]+)")[1]
        self.wait_for_log("model 'm' is ready")

    def __exit__(self, *exception):
        self.gate.touch()
        self._opened.close()
        super().__exit__(*exception)

    @contextlib.contextmanager
    def visit(self):
        with self._opened:
            yield
        self.check_log()

    def wire(self, address=None):
        return self._opened.enter_context(contextlib.closing(Wire(address or self.http)))

    def native(self):
        return self._opened.enter_context(execsvc.connect(self.unix, auth=self._auth))

    def tiny(self):
        return self._opened.enter_context(contextlib.closing(TinyClient(self.unix))).greet()

    def triton(self, **options):
        return self._opened.enter_context(triton.InferenceServerClient(self.grpc, **options))

    def channel(self, *options):
        """With a connection of its own."""
        options = [("grpc.use_local_subchannel_pool", 1), *options]
        return self._opened.enter_context(grpc.insecure_channel(self.grpc, options))

    def metric(self, name, wire=None):
        page = (wire or self.wire()).ask("/metrics", None, bearer(FULL)).body.decode()
        return float(re.search(rf"^execsvc_{re.escape(name)} (.*)", page, re.MULTILINE)[1])


def bearer(secret):
    return [f"Authorization: Bearer {secret}"]


def metadata(secret):
    return {"authorization": f"Bearer {secret}"}


def json_n(n, **fields):
    return {"inputs": [tensor("n", "INT64", [1, 1], [n])], **fields}


def grpc_n(n):
    return tensors(n=np.array([[n]]))


def request_n(n, **fields):
    request = triton.service_pb2.ModelInferRequest(model_name="m", **fields)
    request.inputs.add(name="n", datatype="INT64", shape=[1, 1]).contents.int64_contents.append(n)
    return request.SerializeToString()


def call(channel, method, request=b"", **options):
    """Return the call, once it has succeeded."""
    return channel.unary_unary(SERVICE + method).with_call(request, PATIENCE, **options)[1]


def failure_of(channel, method, request=b"", **options):
    with pytest.raises(grpc.RpcError) as raised:
        call(channel, method, request, **options)
    return raised.value
