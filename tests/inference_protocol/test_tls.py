"""TLS and mutual TLS, with the clients that people use."""

import contextlib
import http.client
import json
import ssl
import sys

import pytest

from grpc_front.helpers import refused
from inference_protocol.both import INFER, Fronts, grpc_n, json_n
from support.certificates import Certificates
from support.commands import run_command
from support.waiting import PATIENCE

# In a process of its own, where gevent cannot disturb other tests.
TRITON_HTTP = """
import sys, gevent.ssl, numpy as np, tritonclient.http as triton
address, ca, cert, key = sys.argv[1:]
def context(**_):
    made = gevent.ssl.create_default_context(cafile=ca)
    made.load_cert_chain(cert, key)
    return made
with triton.InferenceServerClient(address, ssl=True, ssl_context_factory=context) as client:
    n = triton.InferInput("n", [1, 1], "INT64").set_data_from_numpy(np.array([[3_000_000]]))
    print(client.infer("m", [n]).as_numpy("zeros").size)
"""


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def mutual(tmp_path_factory, ours):
    with Fronts(tmp_path_factory.mktemp("tls"), *ours.daemon_flags(True), grpc=True) as fronts:
        yield fronts


def post(fronts, context, path, fields):
    connection = http.client.HTTPSConnection(fronts.http, timeout=PATIENCE, context=context)
    with contextlib.closing(connection):
        connection.request("POST", path, json.dumps(fields))
        return connection.getresponse().read()


@pytest.mark.slow
def test_without_a_client_ca_only_the_daemon_shows_a_certificate(start, ours):
    fronts = start(*ours.daemon_flags(), grpc=True)
    assert b'"data":[0]' in post(fronts, ours.client_context(), INFER, json_n(1))
    client = fronts.triton(ssl=True, root_certificates=ours.ca)
    assert client.infer("m", grpc_n(5)).as_numpy("zeros").size == 5


def test_large_bodies_and_events_cross_https(mutual, ours):
    context = ours.client_context(mutual=True)
    reply = post(mutual, context, INFER, json_n(500_000, padding="a" * 3_000_000))
    assert len(json.loads(reply)["outputs"][0]["data"]) == 500_000
    mutual.gate.touch()
    assert post(mutual, context, "/v2/models/m/generate_stream", {"n": 1}).count(b"data: ") == 2


@pytest.mark.slow
def test_tritons_clients_show_their_certificates(mutual, ours):
    cert, key = ours.client
    result = run_command(sys.executable, "-c", TRITON_HTTP, mutual.http, ours.ca, cert, key)
    assert result.stdout == "3000000\n", result.stderr
    identity = {"private_key": key, "certificate_chain": cert}
    client = mutual.triton(ssl=True, root_certificates=ours.ca, **identity)
    assert client.infer("m", grpc_n(3_000_000)).as_numpy("zeros").size == 3_000_000


@pytest.mark.parametrize("kind", ["none", "foreign", "expired"])
def test_a_client_without_a_good_certificate_is_kept_out(mutual, ours, tmp_path, kind):
    context, identity = ours.client_context(), {}
    if kind != "none":
        issuer = Certificates(tmp_path) if kind == "foreign" else ours
        cert, key = issuer.issue("client.example", expired=kind == "expired")
        context.load_cert_chain(cert, key)
        identity = {"private_key": key, "certificate_chain": cert}
    with pytest.raises((ssl.SSLError, ConnectionError)):
        post(mutual, context, INFER, json_n(1))
    with refused("UNAVAILABLE"):
        mutual.triton(ssl=True, root_certificates=ours.ca, **identity).is_server_live()


def test_a_client_in_the_clear_is_told_to_use_tls(mutual):
    reply = mutual.wire().ask("/v2")
    assert reply.status == 400 and "https://" in reply.error
    with refused("UNAVAILABLE"):
        mutual.triton().is_server_live()
