"""A model whose requests are spread over the workers that serve it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from execsvc.checks import check_count, check_name
from execsvc.cluster.view import UNNAMED
from execsvc.errors import (
    INSTANCE_LOST,
    Error,
    FailedPreconditionError,
    NotFoundError,
    ResourceExhaustedError,
    UnavailableError,
)
from execsvc.items.codec import Body, decode, encode
from execsvc.serving.config import check_priority
from execsvc_client.cluster.core import ClusterCore
from execsvc_client.cluster.replicas import Replica, Replicas
from execsvc_client.core.calls import VERDICT_SECONDS, Call, request
from execsvc_client.core.limits import Limits
from execsvc_client.core.link import Link
from execsvc_client.core.models import GenerationCore, ModelCore, PendingCore, check_not_withdrawn
from execsvc_client.core.party import Steps
from execsvc_client.core.staging import send_with_body
from execsvc_client.net.endpoint import Endpoint

# An input that brings its worker down must not be passed on to bring down all the others.
_MOST_LOST_ATTEMPTS = 2
# The worker is gone or stopping, or does not have the model, or has unloaded it.
_NOT_SERVING = (UnavailableError, NotFoundError, FailedPreconditionError)


def open_spread(
    endpoint: Endpoint, name: str, version: int | None, limits: Limits
) -> Steps[ModelCore]:
    name = check_name("model", name)
    version = None if version is None else check_count("version", version)
    workers = yield from ClusterCore(endpoint, limits).members()
    home = endpoint.fact("worker") or UNNAMED
    replicas = Replicas(endpoint, home, (name, version), workers)
    while True:
        yield from replicas.survey(limits, (), VERDICT_SECONDS)
        for replica in replicas.ready():
            described = ModelCore.described(replica.description)
            return SpreadCore(endpoint, name, version, *described, replicas)
        error = replicas.why_none()
        if not isinstance(error, _NOT_SERVING) or limits.timeout is None or limits.expired():
            raise error
        yield from replicas.pause(limits)


@dataclass(frozen=True, slots=True)
class SpreadCore(ModelCore):
    replicas: Replicas

    def infer(self, inputs: object, priority: object, limits: Limits) -> Steps[Any]:
        call = yield from self._inference(encode(inputs), priority, limits).answer()
        return decode(*call.first_item())

    def submit(self, inputs: object, priority: object, limits: Limits) -> Steps[PendingCore]:
        # A copy, since the caller may change its arrays before they have to be sent again.
        body = encode(inputs)
        errand = self._inference(encode(decode(body.layout, body.tobytes())), priority, limits)
        return _SpreadPending(errand, (yield from errand.send()), limits)

    def submit_at_once(self, inputs: object) -> None:
        """It has to choose a worker first."""

    def start_generation(
        self, generation: GenerationCore, body: Body, parameters: object, limits: Limits
    ) -> Steps[Call]:
        errand = self._errand("generate", body, parameters, limits)
        call = yield from errand.answer()
        self.replicas.note_generation(errand.replica, generation)
        return call

    def stats(self, limits: Limits) -> Steps[Any]:
        """By worker."""
        yield from self.replicas.survey(limits, (), VERDICT_SECONDS)
        found = {}
        for replica in self.replicas.ready():
            try:
                if (link := replica.link) is not None:
                    asking = request(link, "model.stats", limits, self.name, self.pinned)
                    found[replica.worker.name] = yield from asking
            except _NOT_SERVING as error:
                replica.set_aside(error)
        return found

    def _inference(self, body: Body, priority: object, limits: Limits) -> "_Errand":
        checked = None if priority is None else check_priority(priority)
        return self._errand("infer", body, checked, limits)

    def _errand(self, message: str, body: Body, field: object, limits: Limits) -> "_Errand":
        def send(link: Link) -> Steps[Call]:
            return send_with_body(link, message, limits, self.name, body, field, self.pinned)

        return _Errand(self.replicas, send, limits)


class _Errand:
    """One request, which goes to each worker at most once."""

    replica: Replica

    def __init__(
        self, replicas: Replicas, send: Callable[[Link], Steps[Call]], limits: Limits
    ) -> None:
        self.call: Call | None = None
        self.cancelled = False
        self._replicas = replicas
        self._send = send
        self._limits = limits
        self._tried: list[str] = []
        self._lost = 0
        self._refusal: Error | None = None

    def send(self) -> Steps[Call]:
        while self.call is None:
            self.replica, link = yield from self._choose()
            self._tried.append(self.replica.worker.name)
            try:
                self.call = yield from self._send(link)
            except Error as error:
                self._pass_on_or_raise(link, error)
            else:
                self._replicas.note(self.replica, self.call)
        return self.call

    def answer(self) -> Steps[Call]:
        while True:
            call = yield from self.send()
            try:
                yield from call.answer(self._limits)
                return call
            except Error as error:
                self._pass_on_or_raise(call.link, error)
                self.call = None

    def _choose(self) -> Steps[tuple[Replica, Link]]:
        if (chosen := self._replicas.choose(self._tried)) is not None:
            return chosen
        # Overload must be reported at once, and must not add to the leader's work.
        if not isinstance(self._refusal, ResourceExhaustedError):
            yield from self._replicas.survey(self._limits, self._tried, 0)
            if (chosen := self._replicas.choose(self._tried)) is not None:
                return chosen
        raise (self._refusal or self._replicas.why_none()).copy()

    def _pass_on_or_raise(self, link: Link, error: Error) -> None:
        if isinstance(error, _NOT_SERVING) or link.failure is not None:
            self.replica.set_aside(error)
        elif not isinstance(error, ResourceExhaustedError):
            raise error
        if isinstance(error, UnavailableError):
            self._lost += error.outcome_unknown or INSTANCE_LOST in str(error)
        if self.cancelled or self._lost >= _MOST_LOST_ATTEMPTS:
            raise error
        if self._limits.timeout and self._limits.expired():
            raise error
        self._refusal = error.copy()


class _SpreadPending(PendingCore):
    __slots__ = ("_errand",)

    def __init__(self, errand: _Errand, call: Call, limits: Limits) -> None:
        super().__init__(call, limits)
        self._errand: _Errand | None = errand

    def at_hand(self) -> Any:
        return self._outputs

    def result(self) -> Steps[Any]:
        if self._errand is not None:
            if self._errand.call is not None:
                check_not_withdrawn(self._errand.call)
            self.call = yield from self._errand.answer()
            self._errand = None  # It holds the inputs.
        return (yield from super().result())

    def cancel(self) -> None:
        if (errand := self._errand) is not None:
            errand.cancelled = True
            self.call = errand.call or self.call
        super().cancel()
