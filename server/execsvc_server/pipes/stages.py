"""What a pipe's items go through."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

from execsvc.errors import CancelledError, Error
from execsvc.serving.tensors import Arrays
from execsvc_server.models.deployment import Deployment
from execsvc_server.models.table import ModelTable
from execsvc_server.pipes.examples import example_of
from execsvc_server.pipes.route import Route

# One batch runs, one waits, and one is on its way to the sink.
BATCHES_IN_FLIGHT = 3

SHARE_OF_MEMORY = 8
"""A pipe holds no more items than fit in this part of the daemon's memory."""

Result = Callable[[], Any]
"""Makes the item for the sink, and until then keeps what that is charged to."""

Reply = Callable[[Result | Error], None]


class Stage(Protocol):
    def prepare(self) -> int:
        """Return how many items to keep in hand, or raise why none can be taken now."""

    def submit(self, item: Any, reply: Reply) -> Callable[[], None]:
        """Straight after `prepare`. Return what abandons the item. `reply` comes later."""


class ModelStage:
    def __init__(self, models: ModelTable, route: Route) -> None:
        self._models = models
        self._route = route
        assert route.through is not None
        self._name = route.through

    def prepare(self) -> int:
        deployment = self._deployment()
        at_once = max(1, deployment.max_batch_size) * max(1, len(deployment.runners))
        return min(BATCHES_IN_FLIGHT * at_once, deployment.config.max_queue)

    def submit(self, item: Any, reply: Reply) -> Callable[[], None]:
        deployment = self._deployment()
        example = example_of(item, deployment.signature, self._route.keep)

        def on_reply(outcome: Arrays | Error) -> None:
            if isinstance(outcome, Error):
                reply(outcome)
            else:
                reply(functools.partial(example.result, outcome))

        request = deployment.submit(example.inputs, on_reply)
        return lambda: deployment.abandon(request, CancelledError())

    def _deployment(self) -> Deployment:
        return self._models.find(self._name).deployment(self._route.version)
