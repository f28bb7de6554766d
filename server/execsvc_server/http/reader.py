"""Turns a connection's bytes into whole requests, within the limits on their size."""

from collections import deque

import httptools

from execsvc.items.cache import BoundedCache
from execsvc_server.http.gate import Gate
from execsvc_server.http.heads import Head, Headers, read_head
from execsvc_server.http.responses import Refusal, too_large
from execsvc_server.inference_protocol.request_log import clean_id
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.net.access import STOPPING
from execsvc_server.runtime.jobs import as_error

_BODY = "the request's body"
_CHARGE_STEP_BYTES = 2**16
_MAX_HEAD_BYTES = 2**15
_MAX_PIPELINED_BY_A_STRANGER = 16
_MAX_USUAL_HEAD_BYTES = 1024
_MAX_USUAL_BYTES = 2**16

# A client sends the same head again and again.
_HEADS: BoundedCache[tuple[object, ...], Head] = BoundedCache()

_NO_PARSER = httptools.HttpRequestParser(object())


class HttpRequest:
    __slots__ = ("body", "charges", "head", "id", "memory")

    def __init__(self, head: Head, id: str, memory: Budget) -> None:
        self.head = head
        self.id = id
        self.memory = memory
        self.body: bytes | bytearray = b""
        self.charges: list[Charge] = []


class RequestReader:
    """The methods named `on_` are httptools' callbacks."""

    def __init__(self, gate: Gate) -> None:
        self.requests: deque[HttpRequest] = deque()
        self.completed = 0
        self.mid_request = False
        self.owes_continue = False
        self.head: Head | None = None
        self.id = ""
        """These two are of the request that is being read, for its refusal."""
        self._gate = gate
        self._daemon = gate.daemon
        self._approved: Head | None = None
        self._limit = gate.daemon.settings.max_request_bytes
        self._parser = httptools.HttpRequestParser(self)
        self._url = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._request: HttpRequest | None = None
        self._charged = 0
        self._overhead = 0
        self._usual_bytes = 0
        """The size of the last request, if it came whole and alone, and its head is remembered."""
        self._usual_head = b""

    @property
    def mid_body(self) -> bool:
        return self._request is not None

    def feed(self, data: memoryview) -> None:
        """After an error, the requests before it are still good, but nothing more can be read."""
        if len(data) == self._usual_bytes and self._take_usual(bytes(data)):
            return
        whole, due = data, None if self.mid_request else self.completed + 1
        self._usual_bytes = 0
        # The parser hoards an unfinished header or trailer, however long it is.
        self._overhead += len(data)
        while (rest := self._parse(data)) is not None:
            data = rest
        if self._overhead > _MAX_HEAD_BYTES:
            raise _head_too_large()
        if self.completed == due and not self.mid_request and not self.id:
            self._remember(whole)

    def close(self) -> None:
        """Give memory back now. The parser and this object would keep each other."""
        self._parser = _NO_PARSER
        self._request, self._usual_bytes = None, 0
        self.mid_request = self.owes_continue = False

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_message_begin(self) -> None:
        self.mid_request = True
        self._url, self._headers, self.head, self.id = b"", [], None, ""

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        parser, url, headers = self._parser, self._url, tuple(self._headers)
        self._overhead = 0
        if parser.should_upgrade():
            return
        head = _HEADS.get((parser.get_method(), url, parser.get_http_version(), headers))
        if head is None:
            head = self._read_head(url, headers)
        self.head = head
        if head is not self._approved:
            self._approve(head)
        if self._daemon.stopping and head.method == "POST":
            raise STOPPING.copy()
        self._request, self._charged = HttpRequest(head, self.id, self._gate.memory), 0
        if head.length:
            self._make_room(self._request, head.length, 0)
        self.owes_continue = head.expects_continue

    def on_body(self, piece: bytes) -> None:
        request, self._overhead = self._request, 0
        assert request is not None
        if (size := len(request.body) + len(piece)) > self._charged:
            self._make_room(request, size, _CHARGE_STEP_BYTES)
        if not request.body:
            request.body = piece if size == request.head.length else bytearray(piece)
        else:
            request.body += piece

    def on_message_complete(self) -> None:
        if self._request is not None:
            self.requests.append(self._request)
            self.completed += 1
            self._request, self._overhead = None, 0
            self.mid_request = self.owes_continue = False

    def _remember(self, request: memoryview) -> None:
        head = self.head
        if head is None or head is not self._approved or not (head.keep_alive and head.length):
            return
        if len(request) <= min(head.length + _MAX_USUAL_HEAD_BYTES, _MAX_USUAL_BYTES):
            text = bytes(request[: -head.length])
            # The parser skips empty lines after a body, and `text` would then reach into that.
            ends_once = text.find(b"\r\n\r\n") == len(text) - 4
            if ends_once and text.count(b"\n") == text.count(b"\r\n"):
                self._usual_bytes, self._usual_head = len(request), text

    def _take_usual(self, data: bytes) -> bool:
        """A request with the very same head as the last needs no parsing, and no approval."""
        head = self.head
        if head is None or not data.startswith(self._usual_head) or self._daemon.stopping:
            return False
        request = HttpRequest(head, "", memory := self._gate.memory)
        request.charges.append(Charge(memory, head.length, _BODY))
        request.body = data[-head.length :]
        self.requests.append(request)
        self.completed += 1
        return True

    def _read_head(self, url: bytes, headers: Headers) -> Head:
        """The id is new each time, so the head is cached without it."""
        if (nbytes := _head_bytes(url, headers)) > _MAX_HEAD_BYTES:
            raise _head_too_large()
        if ids := [each for each in headers if each[0].lower() == b"x-request-id"]:
            self.id = clean_id(ids[0][1].strip().decode("latin-1"))
            headers = tuple(each for each in headers if each[0].lower() != b"x-request-id")
        method, version = self._parser.get_method(), self._parser.get_http_version()
        if (head := _HEADS.get(key := (method, url, version, headers))) is None:
            head = read_head(method, url, version, self._parser.should_keep_alive(), headers)
            if self._gate.client is not None:  # A stranger must not push out what clients use.
                _HEADS.put(key, head, nbytes + 128 * len(headers))
        return head

    def _approve(self, head: Head) -> None:
        self._gate.check(head)
        if self._gate.client is not None:
            self._approved = head
        elif len(self.requests) >= _MAX_PIPELINED_BY_A_STRANGER:
            raise Refusal("too many requests were sent at once without authenticating", 429)

    def _parse(self, data: memoryview) -> memoryview | None:
        """Return what is left to parse."""
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            rest = data[upgrade.args[0] :]
        except httptools.HttpParserCallbackError as failure:
            cause = failure.__context__
            raise as_error(cause if isinstance(cause, Exception) else failure) from None
        except httptools.HttpParserError as failure:
            raise Refusal(f"the request is not valid HTTP/1.1: {failure}") from None
        else:
            return None
        # Out here, or the upgrade would replace a callback's error as the context of its failure.
        self._decline_upgrade()
        return rest or None

    def _decline_upgrade(self) -> None:
        """The parser skips the body of a request that offers one, so it reads the head anew."""
        method, version = self._parser.get_method(), self._parser.get_http_version()
        if method == b"CONNECT":
            raise Refusal("the daemon is not a proxy", 501)
        lines = [b"%s %s HTTP/%s" % (method, self._url, version.encode())]
        lines += [b"%s: %s" % each for each in self._headers if each[0].lower() != b"upgrade"]
        self._parser = httptools.HttpRequestParser(self)
        self._parse(memoryview(b"\r\n".join([*lines, b"", b""])))

    def _make_room(self, request: HttpRequest, size: int, spare: int) -> None:
        if request.head.is_public:
            # It needs no secret, so it must not be able to take memory.
            raise Refusal(f"{request.head.path:.200} takes no body")
        if size > self._limit:
            raise too_large(f"a body of {size} bytes{' or more' if spare else ''}", self._limit)
        size = min(size + spare, self._limit)
        charge = Charge(request.memory, size - self._charged, _BODY)
        request.charges.append(charge)
        self._charged = size


def _head_bytes(url: bytes, headers: Headers) -> int:
    return len(url) + sum(len(name) + len(value) + 4 for name, value in headers)


def _head_too_large() -> Refusal:
    return Refusal(f"the request's line and headers are over {_MAX_HEAD_BYTES} bytes", 431)
