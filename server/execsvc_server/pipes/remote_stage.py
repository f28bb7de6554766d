"""Runs a pipe's items through a model on another worker."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from execsvc.errors import (
    INSTANCE_LOST,
    CancelledError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    UnavailableError,
)
from execsvc.items.codec import Body, decode, encode
from execsvc.items.spec import unpack_spec
from execsvc.serving.signature import Signature
from execsvc.serving.tensors import arrays_from, item_from
from execsvc_client.core.limits import UNLIMITED
from execsvc_client.core.staging import request_with_body
from execsvc_server.cluster.link import PeerLink
from execsvc_server.models.instance import InstanceLost
from execsvc_server.pipes.examples import Example, example_of
from execsvc_server.pipes.route import Route
from execsvc_server.pipes.stages import BATCHES_IN_FLIGHT, Reply, Result
from execsvc_server.runtime.jobs import Job, Steps, sleep

if TYPE_CHECKING:
    from execsvc_server.cluster.cluster import Cluster

_LOOK_AGAIN_SECONDS = 0.25
# Even for a model that takes one item at a time, since each spends a while on the way.
_LEAST_IN_FLIGHT = 8


class RemoteModelStage:
    def __init__(self, cluster: "Cluster", route: Route) -> None:
        assert route.through is not None and route.model_worker is not None
        self._cluster = cluster
        self._route = route
        self._name, self._worker = route.through, route.model_worker
        self._found: tuple[PeerLink, Signature] | None = None
        self._window = 1
        self._looking = False
        self._why_not = f"looking for model {self._name!r} on worker {self._worker!r}"

    def prepare(self) -> int:
        if self._found is None and not self._looking:
            self._looking = True
            Job(self._look(), lambda _result, _error: setattr(self, "_looking", False)).advance()
        if self._found is None:
            raise UnavailableError(self._why_not)
        return self._window

    def submit(self, item: Any, reply: Reply) -> Callable[[], None]:
        assert self._found is not None
        link, signature = self._found
        example = example_of(item, signature, self._route.keep)
        body = encode(item_from(example.inputs))
        if body.nbytes > (limit := (link.facts or {})["max_memory"]):
            raise InvalidArgumentError(
                f"{body.nbytes} bytes can never fit worker {self._worker!r}, whose max_memory is "
                f"{limit}; split the item or raise max_memory"
            )
        wanted = True

        def answer(outcome: Result | Error) -> None:
            if wanted:
                reply(outcome)

        def on_ended(result: Result, error: Error | None) -> None:
            outcome = result if error is None else self._judged(error)
            self._cluster.reactor.soon(lambda: answer(outcome))

        def abandon() -> None:
            nonlocal wanted
            wanted = False
            job.cancel(CancelledError())

        job = Job(self._infer(link, example, body), on_ended)
        job.advance()
        return abandon

    def _look(self) -> Steps[None]:
        try:
            link = yield from self._cluster.link_to(self._worker)
            found = yield from link.ask("model.open", self._name, self._route.version)
        except Error as error:
            self._why_not = f"on worker {self._worker!r}, {error}"
            yield from sleep(self._cluster.reactor, _LOOK_AGAIN_SECONDS)
            return
        inputs = {each[0]: unpack_spec(each[1]) for each in found["inputs"]}
        config = found["config"]
        at_once = max(1, config["max_batch_size"]) * (config.get("instances") or 1)
        self._window = min(max(_LEAST_IN_FLIGHT, BATCHES_IN_FLIGHT * at_once), config["max_queue"])
        self._found = link, Signature(found["platform"], inputs or None)

    def _infer(self, link: PeerLink, example: Example, body: Body) -> Steps[Result]:
        fields = (self._name, body, None, self._route.version)
        call = yield from link.drive(request_with_body(link, "infer", UNLIMITED, *fields))
        outputs = arrays_from(decode(*call.first_item()), "output")
        return lambda: example.result(outputs)

    def _judged(self, error: Error) -> Error:
        """What is not the item's fault becomes an `UnavailableError`, which the pipe waits out."""
        if not isinstance(error, UnavailableError | NotFoundError | ResourceExhaustedError):
            return error
        self._why_not = f"on worker {self._worker!r}, {error}"
        if not isinstance(error, ResourceExhaustedError):
            self._found = None  # What comes back may take other inputs.
        kind = InstanceLost if INSTANCE_LOST in str(error) else UnavailableError
        return kind(self._why_not)
