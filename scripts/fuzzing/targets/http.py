"""Whole HTTP requests, in arbitrary pieces, to a real daemon that serves a model."""

import contextlib
import gzip
import re
import select
import socket
import zlib
from contextlib import ExitStack
from pathlib import Path
from random import Random

import execsvc
from execsvc.errors import InvalidArgumentError
from scripts.fuzzing.daemon import SECRET, Daemon, connect_to
from scripts.fuzzing.mutation import mutate_bytes, pick, split
from scripts.fuzzing.target import Target, require
from scripts.fuzzing.targets.heads import URLS, garbled_head
from scripts.fuzzing.targets.inference import garbled_body

_MODEL = """
class Model:
    def __init__(self, config):
        pass

    def __call__(self, inputs):
        return inputs or {"y": [0]}

    def generate(self, inputs, context):
        yield self(inputs)
"""
_STATUS = re.compile(rb"HTTP/1\.1 ([2-5]\d\d) ")
# A request that was cut short gets no answer, and hanging up at once would cancel the others.
_ANSWER_SECONDS = 0.02


class Requests(Target):
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        super().__init__(folder, cleanup)
        self._path = folder / "http.sock"
        (folder / "echo.py").write_text(_MODEL)
        flags = ("--http", f"unix:{self._path}", "--model", "m=echo.py")
        self._daemon = Daemon(folder, cleanup, *flags)
        with execsvc.connect(f"unix:{self._daemon.path}", auth=SECRET) as svc:
            svc.model("m", timeout=60)

    def generate(self, random: Random) -> list[bytes]:
        request = _post(random) if random.random() < 0.7 else _head(random, b"GET", URLS, True)
        if random.random() < 0.1:
            request = mutate_bytes(random, request)
        return split(random, request * pick(random, (1, 1, 1, 2)))

    def run(self, case: list[bytes]) -> None:
        answer = bytearray()
        with connect_to(self._path) as sock:
            with contextlib.suppress(ConnectionError):
                for piece in case:
                    sock.sendall(piece)
                select.select([sock], [], [], _ANSWER_SECONDS)
                sock.shutdown(socket.SHUT_WR)
            with contextlib.suppress(ConnectionError):
                while more := sock.recv(2**16):
                    answer += more
        self._daemon.check()
        statuses = _STATUS.findall(answer)
        require(b"500" not in statuses, f"the daemon answered {bytes(answer[:600])!r}")
        if b"200" not in statuses:
            raise InvalidArgumentError("the request was refused, or is unfinished")


def _head(
    random: Random, method: bytes, urls: tuple[str, ...], garble: bool, *more: bytes
) -> bytes:
    url = pick(random, urls)
    target, headers = garbled_head(random, url) if garble else (url.encode(), ())
    lines = [b"%s %s HTTP/1.1" % (method, target), b"Authorization: Bearer " + SECRET.encode()]
    return b"\r\n".join([*lines, *more, *(b"%s: %s" % each for each in headers), b"", b""])


def _post(random: Random) -> bytes:
    generates, body, json_length = garbled_body(random)
    lines = [] if json_length is None else [b"Inference-Header-Content-Length: %d" % json_length]
    if encoding := pick(random, (b"", b"", b"", b"gzip", b"deflate")):
        body = gzip.compress(body, mtime=0) if encoding == b"gzip" else zlib.compress(body)
        body = pick(random, (body, body, body * 2, mutate_bytes(random, body)))
        lines.append(b"Content-Encoding: " + encoding)
    if random.random() < 0.2:
        chunks = [b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*split(random, body), b""]]
        body = b"".join(chunks)
        lines.append(b"Transfer-Encoding: chunked")
    else:
        lines.append(b"Content-Length: %d" % len(body))
    actions = ("generate", "generate_stream") if generates else ("infer",)
    urls = (*(f"/v2/models/m/{action}" for action in actions * 9), "/v2/repository/index")
    return _head(random, b"POST", urls, random.random() < 0.2, *lines) + body
