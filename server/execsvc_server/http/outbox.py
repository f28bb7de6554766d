"""The bytes that a client has yet to take, and the memory that they are charged."""

import itertools
import socket
from collections import deque

from execsvc_server.http.gate import Gate
from execsvc_server.memory.budget import Budget, Charge, OverBudget
from execsvc_server.net.tls import TlsSocket

_PIECES_PER_WRITE = 64
_WHAT = "the response"


class Outbox:
    def __init__(self, sock: socket.socket | TlsSocket, gate: Gate, reserve: Budget) -> None:
        self.pieces: deque[bytes | memoryview] = deque()
        self._sock = sock
        self._gate = gate
        self._reserve = reserve
        self._charges: list[Charge] = []
        self._charged = 0

    def make_room(self, nbytes: int, is_vital: bool) -> None:
        """Charge for all that waits and `nbytes` more, until everything has been sent."""
        if (lacking := sum(map(len, self.pieces)) + nbytes - self._charged) <= 0:
            return
        try:
            charge = Charge(self._gate.memory, lacking, _WHAT)
        except OverBudget:
            if not (is_vital and self._gate.client and self._reserve.has_room(lacking)):
                raise
            charge = Charge(self._reserve, lacking, _WHAT)
        self._charges.append(charge)
        self._charged += lacking

    def send(self) -> int:
        """Small responses are charged only here, if the socket does not take them at once."""
        pieces = self.pieces
        try:
            if len(pieces) == 1:
                sent = self._sock.send(pieces[0])
                if sent == len(pieces[0]) and not self._charged:
                    pieces.clear()
                    return sent
            else:
                sent = self._sock.sendmsg(itertools.islice(pieces, _PIECES_PER_WRITE))
        except BlockingIOError:
            sent = 0
        left = sent
        while pieces and left >= len(pieces[0]):
            left -= len(pieces.popleft())
        if pieces:
            pieces[0] = memoryview(pieces[0])[left:]
            self.make_room(0, is_vital=True)
        elif self._charged:
            self.clear()
        return sent

    def clear(self) -> None:
        self.pieces.clear()
        self._charges.clear()
        self._charged = 0
