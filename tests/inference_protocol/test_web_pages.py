"""The headers that a browser sends for a page, which the page cannot change."""

import grpc
import pytest

from http_front.wire import message
from inference_protocol.both import FULL, INFER, bearer, call, failure_of, json_n


def ask(fronts, host, path, body=None, headers=()):
    sent = message(path, body, headers).replace(b"localhost", host.encode(), 1)
    return fronts.wire().send(sent).reply()


@pytest.mark.parametrize(
    "host",
    ["localhost:80", "LOCALHOST.", "a.localhost", "10.1.2.3:9", "[::1]:80", "Models.example:1"],
)
def test_addresses_localhost_and_allowed_names_are_served(plain, host):
    assert ask(plain, host, INFER, json_n(1)).status == 200


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.example", "127.0.0.1.example", "a.models.example", ":80"]
)
def test_a_name_that_could_be_rebound_gets_only_health(plain, host):
    for path, body in ((INFER, json_n(1)), ("/status.json", None), ("/", None)):
        reply = ask(plain, host, path, body, ["Sec-Fetch-Site: same-origin"])
        assert reply.status == 403 and "allow_host" in reply.error
    assert ask(plain, host, "/v2/health/ready").status == 200


def test_with_a_secret_a_proxy_may_use_any_name(guarded):
    assert ask(guarded, "other.example", "/v2", None, bearer(FULL)).status == 200
    assert ask(guarded, "other.example", "/v2").status == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (["Origin: http://other.example", "Content-Type: text/plain"], 403),
        (["Origin: null"], 403),
        (["Origin: null", "Sec-Fetch-Site: same-origin"], 403),
        (["Origin: http://localhost:3000"], 403),
        (["Origin: http://localhost:3000", "Sec-Fetch-Site: same-site"], 403),
        (["Referer: http://other.example/localhost:8000"], 403),
        (["Sec-Fetch-Site: cross-site"], 403),
        (["Origin: http://localhost:8000"], 200),
        (["Origin: https://proxy.example", "Sec-Fetch-Site: same-origin"], 200),
        (["Origin: https://models.example"], 200),
        (["Content-Type: application/x-www-form-urlencoded"], 200),
    ],
)
def test_only_its_own_pages_may_post(plain, headers, status):
    assert ask(plain, "localhost:8000", INFER, json_n(1), headers).status == status


def test_a_link_from_elsewhere_opens_the_page_but_no_data(plain):
    link = ["Sec-Fetch-Site: cross-site", "Referer: https://other.example/"]
    assert plain.wire().ask("/", None, link).status == 200
    assert plain.wire().ask("/metrics", None, link).status == 403
    assert plain.wire().ask("/metrics", None, ["Sec-Fetch-Site: none"]).status == 200


def test_grpc_refuses_a_call_from_another_sites_page(plain):
    channel = plain.channel()
    call(channel, "ServerMetadata", metadata=[("origin", "https://models.example")])
    for origin in ("https://other.example", "null"):
        failure = failure_of(channel, "ServerMetadata", metadata=[("origin", origin)])
        assert failure.code() == grpc.StatusCode.PERMISSION_DENIED
