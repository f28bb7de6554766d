"""HTTP by hand, so that a test decides every byte."""

import json
import socket
from typing import NamedTuple

import numpy as np

from support.waiting import PATIENCE


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        length = int(self.headers.get("inference-header-content-length", len(self.body)))
        return json.loads(self.body[:length], parse_constant=_refuse_constant)

    @property
    def error(self):
        return self.json["error"]

    @property
    def data(self):
        assert self.status == 200, self.body
        return {each["name"]: each["data"] for each in self.json["outputs"]}


def _refuse_constant(word):
    raise AssertionError(f"{word} is not JSON")


def address_of(daemon):
    return daemon.wait_for_log(r"serving HTTPS? on (\S+)")[1]


def tensor(name, datatype, shape, data=None, **parameters):
    fields = {"name": name, "datatype": datatype, "shape": shape, "parameters": parameters}
    return fields if data is None else fields | {"data": data}


def rows(x, **fields):
    """A request whose one input is `x`."""
    return {"inputs": [tensor("x", "FP32", list(np.shape(x)), x)], **fields}


def message(path, body=None, headers=(), method=None, version="1.1"):
    method = method or ("GET" if body is None else "POST")
    lines = [f"{method} {path} HTTP/{version}", "Host: localhost", *headers]
    if body is not None:
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        lines.append(f"Content-Length: {len(body)}")
    return "\r\n".join([*lines, "", ""]).encode() + (body or b"")


def binary_message(model, fields, raw, headers=()):
    text = fields if isinstance(fields, bytes) else json.dumps(fields).encode()
    length = f"Inference-Header-Content-Length: {len(text)}"
    return message(f"/v2/models/{model}/infer", text + raw, [length, *headers])


class Wire:
    def __init__(self, address):
        host, port = address.split(":")
        self.sock = socket.create_connection((host, int(port)), PATIENCE)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.sock.makefile("rb")

    def close(self):
        self.file.close()
        self.sock.close()

    def send(self, data):
        self.sock.sendall(data)
        return self

    def ask(self, *args, **options):
        return self.send(message(*args, **options)).reply()

    def submit(self, model, body):
        return self.send(message(f"/v2/models/{model}/infer", body))

    def infer(self, model, body):
        return self.submit(model, body).reply()

    def head(self):
        status = int(self.file.readline().split()[1])
        lines = (line.decode().partition(":") for line in iter(self.file.readline, b"\r\n"))
        return status, {name.lower(): value.strip() for name, _, value in lines}

    def chunks(self):
        while size := int(self.file.readline(), 16):
            yield self.file.read(size + 2)[:-2]
        assert self.file.readline() == b"\r\n"

    def reply(self):
        status, headers = self.head()
        if "transfer-encoding" in headers:
            return Reply(status, headers, b"".join(self.chunks()))
        return Reply(status, headers, self.file.read(int(headers.get("content-length", -1))))

    def has_ended(self):
        return self.file.read() == b""
