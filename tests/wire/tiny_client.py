"""A client written from docs/reference/{protocol,items}.md, with none of execsvc's code."""

import hmac
import socket
import struct

import msgpack

CHUNK_BYTES = 2**20
PATIENCE = 20


class Refusal(Exception):
    """An `error` or a `fatal`. It reads as "CODE: message"."""

    def __init__(self, kind, error):
        super().__init__(f"{error['code']}: {error['message']}")
        self.fatal = kind == "fatal"
        self.error = error


def frame(*message):
    packed = msgpack.packb(message)
    return struct.pack(">I", len(packed)) + packed


def floats(*values):
    """Return the layout and body of a float32 vector."""
    return msgpack.packb(["array", "<f4", [len(values)]]), struct.pack(f"<{len(values)}f", *values)


def octets(data):
    """Return the layout and body of a uint8 vector."""
    return msgpack.packb(["array", "|u1", [len(data)]]), data


class TinyClient:
    def __init__(self, target):
        if target.startswith("unix:"):
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.settimeout(PATIENCE)
            self.socket.connect(target.removeprefix("unix:"))
        else:
            host, port = target.rsplit(":", 1)
            self.socket = socket.create_connection((host, int(port)), PATIENCE)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.facts = None
        self.unclaimed = []
        self._transfers = {}
        self._last_id = 0

    def close(self):
        self.socket.close()

    def greet(self, secret=None, version=1, keep_alive=None):
        self.send("hello", 0, version, None, keep_alive)
        name, _, value, *_ = self.expect(0, "challenge", "welcome")
        if name == "challenge":
            self.send("proof", 0, hmac.digest(secret.encode(), b"execsvc-1:" + value, "sha256"))
            value = self.expect(0, "welcome")[2]
        self.facts = value
        return self

    def new_id(self):
        self._last_id += 1
        return self._last_id

    def send(self, *message):
        self.socket.sendall(frame(*message))

    def tell(self, name, *fields):
        """Send a message under a new id, and return the id."""
        id = self.new_id()
        self.send(name, id, *fields)
        return id

    def start(self, name, *fields, timeout=None, token=None):
        return self.tell(name, timeout, token, *fields)

    def answer(self, id):
        return self.expect(id, "ok")[2]

    def call(self, name, *fields, **limits):
        return self.answer(self.start(name, *fields, **limits))

    def expect(self, id, *names):
        """Return the next of these messages for `id`, or raise its error. Others are kept."""
        index = 0
        while True:
            if index == len(self.unclaimed):
                self.unclaimed.append(self.receive())
            name, about = self.unclaimed[index][:2]
            if name == "fatal" or (name, about) == ("error", id):
                raise Refusal(name, self.unclaimed.pop(index)[2])
            if about == id and name in names:
                return self.unclaimed.pop(index)
            index += 1

    def receive(self):
        """Return the next message that is not part of a transfer."""
        while True:
            (length,) = struct.unpack(">I", self.read(4))
            message = msgpack.unpackb(self.read(length))
            name, id = message[:2]
            if name == "transfer":
                self._transfers[id] = bytearray()
            elif name == "chunk":
                self._transfers[id] += self.read(message[2])
            elif name == "abandon":
                self._transfers.pop(id, None)
            else:
                return message

    def read(self, count):
        data = bytearray()
        while len(data) < count:
            if not (part := self.socket.recv(count - len(data))):
                raise EOFError("the daemon closed the connection")
            data += part
        return data

    def chunk(self, transfer, data):
        self.socket.sendall(frame("chunk", transfer, len(data)) + data)

    def transfer(self, data):
        """Send `data` ahead, and return the body that names it."""
        transfer = self.tell("transfer", len(data))
        for start in range(0, len(data), CHUNK_BYTES):
            self.chunk(transfer, data[start : start + CHUNK_BYTES])
        return transfer

    def items(self, id, count=None):
        """Return `count` items of a reader, or else all items of a call."""
        items, last = [], False
        while not last and (count is None or len(items) < count):
            _, _, _, pairs, last, *_ = self.expect(id, "items")
            for layout, body in pairs:
                data = self._transfers.pop(body) if isinstance(body, int) else body
                items.append((layout, bytes(data)))
        return items

    def open_queue(self, name, capacity=None, spec=None):
        return self.call("queue.open", name, True, {"capacity": capacity, "spec": spec})["id"]

    def enqueue(self, queue, item, **limits):
        self.call("enqueue", queue, *item, **limits)

    def dequeue(self, queue, **limits):
        take = self.start("dequeue", queue, **limits)
        (item,) = self.items(take)
        self.send("give_back", take, 1)
        return item

    def open_session(self, name, *fields):
        session = self.tell(name, *fields)
        self.answer(session)
        return session

    def open_stream(self, in_flight=64, in_flight_bytes=2**20):
        return self.tell("stream.open", in_flight, in_flight_bytes)

    def node(self, stream, name, *fields, item=(None, None), timeout=None, token=None):
        """Submit a node with one output, and return its handle."""
        output = self.new_id()
        self.send(name, stream, timeout, token, output, *item, *fields)
        return output

    def run(self, stream, op, *inputs, **attrs):
        return self.node(stream, "node.run", op, inputs, msgpack.packb(attrs))

    def fetch(self, handle):
        (item,) = self.items(self.start("fetch", handle))
        return item

    def new_token(self, timeout=None, parent=None):
        return [self.facts["key"], self.tell("token.create", timeout, parent)]
