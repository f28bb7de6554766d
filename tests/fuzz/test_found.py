"""What the fuzzer has found in the daemon."""

import socket

import pytest

import execsvc
from execsvc.serving.config import ModelConfig
from support.daemons import DaemonProcess


@pytest.mark.slow
def test_a_refused_request_that_offers_an_upgrade_keeps_its_status():
    with DaemonProcess("--http", "127.0.0.1:0", env={"EXECSVC_AUTH": "secret"}) as daemon:
        port = int(daemon.wait_for_log(r"(?i)http.*127\.0\.0\.1:(\d+)")[1])
        with socket.create_connection(("127.0.0.1", port), timeout=30) as sock:
            sock.sendall(b"GET /v2 HTTP/1.1\r\nUpgrade: h2c\r\nConnection: upgrade\r\n\r\n")
            assert sock.recv(12) == b"HTTP/1.1 401"


def test_an_axis_of_thousands_of_digits_is_refused_by_name():
    with pytest.raises(execsvc.InvalidArgumentError, match="an axis of 'y' in unpad"):
        ModelConfig.checked({"pad": {"x": 0}, "unpad": {"y": {"9" * 5000: "x"}}})
