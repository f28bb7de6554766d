"""A worker's one way to its daemon: the socket that it was started with."""

import os
import socket
from typing import Any

from execsvc_client.net import forking
from execsvc_client.net.connection import Connection
from execsvc_client.net.dial import greet_parent
from execsvc_client.net.housekeeping import Housekeeper


class InheritedSource:
    def __init__(self, descriptor: int) -> None:
        self.facts: dict[str, Any] = {}
        os.set_inheritable(descriptor, False)
        self._connection = connection = Connection()
        dialed = greet_parent(socket.socket(fileno=descriptor), connection.key)
        forking.CONNECTIONS.add(connection)
        Housekeeper(connection, lambda: dialed, None, lambda: None)

    def link(self) -> Connection:
        return self._connection
