"""A daemon that knows its answers by heart, and garbles one of them when told to."""

import contextlib
import os
import socket
import threading
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import Any

from execsvc.wire.frames import Message
from scripts.fuzzing.daemon import connect_to
from scripts.fuzzing.mutation import change_one, mutate_bytes, pick, rounds, words_in
from scripts.fuzzing.peer import Peer, framed
from scripts.fuzzing.replies import SHARED_BYTES, STOCK, replies_to
from scripts.fuzzing.samples import ITEM_WORDS

_NAMES = ("ok", "error", "fatal", "items", "revoke", "stop", "confirm", "progress", "slot", "chunk")
_WORDS = (*_NAMES, *ITEM_WORDS[::3], *words_in(STOCK))
# Once it has garbled an answer it hangs up on silence, or the client could rightly wait for ever.
_SILENCE_SECONDS = 0.01


class MockDaemon:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.target = f"unix:{folder}/mock.sock"
        self.sent = 0
        self.garbled: object = None
        self._fault: tuple[int, Random] | None = None
        self._memory = cleanup.enter_context((folder / "memory").open("w+b", buffering=0))
        self._memory.truncate(SHARED_BYTES)
        self._witness = cleanup.enter_context((folder / "witness").open("wb"))
        self._listener = socket.create_server(f"{folder}/mock.sock", family=socket.AF_UNIX)
        self._closing = False
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        cleanup.callback(self._close)

    def garble(self, number: int, seed: int) -> None:
        """Garble the frame with this number, counting from now."""
        self.sent, self.garbled, self._fault = 0, None, (number, Random(seed))

    def behave(self) -> None:
        self.sent, self._fault = 0, None

    def _close(self) -> None:
        self._closing = True
        connect_to(self._listener.getsockname()).close()  # To wake the acceptor.
        self._acceptor.join()
        self._listener.close()

    def _accept(self) -> None:
        while True:
            sock, _ = self._listener.accept()
            if self._closing:
                sock.close()
                return
            threading.Thread(target=self._serve, args=(sock,), daemon=True).start()

    def _serve(self, sock: socket.socket) -> None:
        peer, seen = Peer(sock), Counter[object]()
        with sock, contextlib.suppress(EOFError, OSError):
            while True:
                self._answer(peer, peer.receive(), seen)

    def _answer(self, peer: Peer, message: Message, seen: Counter[object]) -> None:
        if message[0] == "reader.open":
            os.pwrite(self._memory.fileno(), bytes(16), 0)
        data = b"".join([self._frame(peer, reply) for reply in replies_to(message, seen)])
        if message[0] == "proof" and data:
            socket.send_fds(peer.socket, [data], [self._memory.fileno(), self._witness.fileno()])
        else:
            peer.send(data)

    def _frame(self, peer: Peer, reply: list[Any]) -> bytes:
        fault, number = self._fault, self.sent
        self.sent += 1
        if fault is None or fault[0] != number:
            return framed(reply)
        peer.socket.settimeout(_SILENCE_SECONDS)
        self.garbled = changed = _garbled(fault[1], reply)
        return changed if isinstance(changed, bytes) else b"".join(map(framed, changed))


def _garbled(random: Random, reply: list[Any]) -> bytes | list[Any]:
    """Return raw bytes, or messages."""
    name, id, *fields = pick(random, STOCK)
    other = [name, reply[1] if id else 0, *fields]
    match random.randrange(12):
        case 0:
            return mutate_bytes(random, framed(reply))
        case 1:
            return [other, reply]
        case 2:
            return [change_one(random, other, _WORDS), reply]
        case 3:
            return [change_one(random, reply, _WORDS)]
    fields = reply[2:]
    for _ in rounds(random):
        at = random.randrange(len(fields))
        fields[at] = change_one(random, fields[at], _WORDS)
    return [[*reply[:2], *fields]]
