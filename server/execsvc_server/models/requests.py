"""One inference request, from its arrival to its reply."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from execsvc.errors import Error
from execsvc.serving.batcher import Form, Waiter
from execsvc.serving.tensors import Arrays
from execsvc_server.runtime.timers import Timer

if TYPE_CHECKING:
    from execsvc_server.models.runner import Runner

Reply = Callable[[Arrays | Error], None]


class Request(Waiter):
    __slots__ = ("inputs", "keeps", "note", "reply", "runner", "timer")

    def __init__(
        self, form: Form, arrived: float, inputs: Arrays, reply: Reply, keeps: object
    ) -> None:
        self.form = form
        self.arrived = arrived
        self.inputs = inputs
        self.keeps = keeps
        """The slot or charge that its inputs live on."""
        self.reply: Reply | None = reply
        """None once it is answered or abandoned."""
        self.runner: Runner | None = None
        self.timer: Timer | None = None
        self.note = ""
        """What went wrong with an earlier batch that it was in."""
