"""What all the HTTP connections of one daemon share."""

from execsvc_server.daemon import Daemon
from execsvc_server.http.origins import Origins
from execsvc_server.http.turned_away import TurnedAway
from execsvc_server.inference_protocol.bearer import Bearers
from execsvc_server.inference_protocol.request_log import FailureLog
from execsvc_server.memory.budget import Budget
from execsvc_server.net.strangers import Strangers
from execsvc_server.net.tls import server_context

_STRANGERS_BYTES = 2**23
_RESERVE_BYTES = 2**25


class Commons:
    def __init__(self, daemon: Daemon) -> None:
        settings = daemon.settings
        self.daemon = daemon
        self.tls = server_context(settings)
        self.origins = Origins(settings)
        self.bearers = Bearers(settings)
        self.failures = FailureLog()
        self.turned_away = TurnedAway(daemon.reactor)
        self.strangers = Strangers(daemon.allowances.connections.whole.limit)
        self.strangers_memory = Budget(_STRANGERS_BYTES)
        self.reserve = Budget(_RESERVE_BYTES)
        """For errors and metrics, which matter most when max_memory is full."""
