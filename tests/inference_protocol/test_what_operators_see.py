"""What the log and the commands say of secrets and of TLS."""

import contextlib
import http.client
import json
import re
import shutil
import ssl

import pytest

import execsvc
from inference_protocol.both import FULL, INFER, LIMITED, bearer, failure_of, json_n, metadata
from support.certificates import Certificates
from support.commands import EXECSVC, ROOT, output_of, run_command


@pytest.fixture
def as_limited(guarded, tmp_path):
    def run(words):
        command = (*EXECSVC, *words.split(), "--target", guarded.unix)
        return run_command(*command, env={"EXECSVC_AUTH": LIMITED}, cwd=tmp_path)

    return run


@pytest.mark.sampled
@pytest.mark.parametrize(
    "words", ["status", "status --json", "check", "model list", "model show m"]
)
def test_the_inference_secret_is_shown_health_and_models(as_limited, words):
    result = as_limited(words)
    assert (result.returncode, result.stderr) == (0, "")
    assert "ready" in result.stdout


@pytest.mark.sampled
@pytest.mark.parametrize(
    "words",
    ["queue list", "queue stats q", "top --once", "trace", "model load m", "model unload m"],
)
def test_other_commands_tell_the_inference_secret_what_it_lacks(as_limited, words):
    result = as_limited(words)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and "inference" in line


@pytest.mark.slow
def test_a_wrong_bearer_token_is_called_wrong_and_logged_sparingly(start):
    fronts = start(grpc=True, env={"EXECSVC_AUTH": FULL})
    assert b"needs the header" in fronts.wire().ask("/metrics", None, []).body
    for _ in range(30):
        reply = fronts.wire().ask("/metrics", None, bearer("a-mistyped-secret"))
        assert reply.status == 401 and b"is wrong" in reply.body
    failure = failure_of(fronts.channel(), "ServerMetadata", metadata=[*metadata("typo").items()])
    assert "is wrong" in failure.details()
    fronts.wait_for_log("WARNING gRPC .*is wrong.*127.0.0.1")
    assert 0 < len(re.findall("WARNING HTTP .*is wrong.*127.0.0.1", fronts.log)) < 30
    assert "needs the header" not in fronts.log and "mistyped" not in fronts.log


@pytest.mark.slow
def test_fronts_under_tls_are_logged_and_shown_as_such(start, tmp_path):
    fronts = start(*Certificates(tmp_path / "tls").daemon_flags(), grpc=True)
    assert f"serving HTTPS on {fronts.http}" in fronts.log
    assert f"serving gRPC over TLS on {fronts.grpc}" in fronts.log
    status = output_of(*EXECSVC, "status", "--target", fronts.unix)
    assert f"{fronts.http} (TLS)" in status and f"{fronts.grpc} (TLS)" in status


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="there is no openssl on PATH")
def test_the_manuals_certificates_serve_mutual_tls_on_every_front(start, tmp_path):
    if not re.match("OpenSSL [3-9]", output_of("openssl", "version")):
        pytest.skip("the recipe needs OpenSSL 3")
    page = (ROOT / "docs/operations/security.md").read_text()
    recipe = re.search(r"(?s)### Making certificates.*?```sh\n(.*?)```", page)[1]
    output_of("sh", "-ec", recipe, cwd=tmp_path)
    names = ("ca.pem", "daemon.pem", "daemon.key", "client.pem", "client.key")
    ca, *own, cert, key = (str(tmp_path / name) for name in names)
    fronts = start("--tls-client-ca", ca, "--tls-cert", own[0], "--tls-key", own[1], grpc=True)
    with execsvc.connect(fronts.tcp, tls_ca=ca, tls_cert=cert, tls_key=key) as svc:
        assert svc.stats()["ready"]
    context = ssl.create_default_context(cafile=ca)
    context.verify_flags |= ssl.VERIFY_X509_STRICT  # The default from Python 3.13 on.
    context.load_cert_chain(cert, key)
    with contextlib.closing(http.client.HTTPSConnection(fronts.http, context=context)) as https:
        https.request("POST", INFER, json.dumps(json_n(1)))
        assert https.getresponse().status == 200
    client = fronts.triton(ssl=True, root_certificates=ca, private_key=key, certificate_chain=cert)
    assert client.is_model_ready("m")
