"""The inbox: any bytes give the same messages, or the same refusal, however they are cut."""

import contextlib
from random import Random
from typing import Any

import numpy as np

from execsvc.errors import Error, ResourceExhaustedError
from execsvc.wire.inbox import Bytes, Inbox
from execsvc.wire.messages import TO_DAEMON
from scripts.fuzzing.mutation import mutate_bytes, mutate_tree, pick, split
from scripts.fuzzing.samples import frame
from scripts.fuzzing.target import Target, require

_PUT = ["put", 3, b"layout", b"body"]
_STREAMS: list[list[Any]] = [
    [["hello", 0, 1, None, 10.0, True], ["ping", 1, 0.5, [1, 2]]],
    [_PUT, _PUT, ["put", 3, b"layout", b"more"], ["ack", 4, 2]],
    [["transfer", 1, 9], ["chunk", 1, 4], b"abcd", _PUT, ["chunk", 1, 5], b"efghi"],
    [["transfer", 1, 2], ["transfer", 2, 2**30], ["chunk", 2, 3], b"abc", ["abandon", 1]],
    [["queue.open", 1, None, None, "q", True, {"capacity": 4}], ["free", 0, [1, 2]]],
]
_WORDS = ("transfer", "chunk", "abandon", "put", "ping")
_MOST_TRANSFER_BYTES = 2**16


class _Pieces:
    """A socket's reading half."""

    def __init__(self, pieces: list[bytes]) -> None:
        self._left = pieces[::-1]

    def recv(self, most: int) -> bytes:
        piece = self._left.pop() if self._left else b""
        if len(piece) > most:
            self._left.append(piece[most:])
        return piece[:most]

    def recv_into(self, room: memoryview) -> int:
        piece = self.recv(len(room))
        room[: len(piece)] = piece
        return len(piece)


class Frames(Target):
    def generate(self, random: Random) -> tuple[bool, list[bytes]]:
        parts = list(pick(random, _STREAMS))
        at = random.randrange(len(parts))
        if keeps_framing := random.random() < 0.6:
            parts[at] = mutate_tree(random, parts[at], _WORDS)
        data = b"".join([part if type(part) is bytes else frame(part) for part in parts])
        data = data if keeps_framing else mutate_bytes(random, data)
        return random.random() < 0.9, split(random, data)

    def run(self, case: tuple[bool, list[bytes]]) -> None:
        trusted, pieces = case
        whole, _ = _read(trusted, [b"".join(pieces)]) if len(pieces) > 1 else (None, None)
        seen, refusal = _read(trusted, pieces)
        # By repr, since NaN differs from itself.
        require(whole in (None, seen) or repr(whole) == repr(seen), "the cuts changed the outcome")
        if refusal is not None:
            raise refusal
        for message in seen[0]:
            if message[0] in TO_DAEMON:
                TO_DAEMON[message[0]].arguments(message)


def _read(trusted: bool, pieces: list[bytes]) -> tuple[Any, Error | None]:
    inbox, refusal = Inbox(_allocate, joins="put"), None
    transport: Any = _Pieces(pieces)
    inbox.set_trust(trusted)
    try:
        while True:
            inbox.receive(transport)
    except EOFError:
        pass
    except Error as error:
        refusal = error
    messages = [single for message in inbox.messages for single in _unjoined(message)]
    transferred = None
    with contextlib.suppress(Error):
        transferred = inbox.transferred(1).tobytes()
    return (messages, transferred, str(refusal)), refusal


def _unjoined(message: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    if type(message[-1]) is list:
        return [(*message[:-1], body) for body in message[-1]]
    return [message]


def _allocate(nbytes: int) -> Bytes:
    if nbytes > _MOST_TRANSFER_BYTES:
        raise ResourceExhaustedError("no room")
    return np.empty(nbytes, np.uint8)
