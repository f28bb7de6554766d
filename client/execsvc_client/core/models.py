"""A reference to a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from execsvc.checks import check_count, check_name
from execsvc.errors import CancelledError, InvalidArgumentError
from execsvc.items.codec import Body, decode, encode, encode_familiar
from execsvc.items.spec import Spec, unpack_spec
from execsvc.serving.config import check_priority, plain_overrides
from execsvc_client.core.calls import Call, request, request_items
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.source import LinkSource, ask, open_link
from execsvc_client.core.staging import request_with_body, send_with_body
from execsvc_client.core.tokens import BaseToken


@dataclass(frozen=True, slots=True)
class ModelCore:
    source: LinkSource
    name: str
    pinned: int | None
    """The version that was asked for. With None, each call goes to the highest."""
    version: int
    platform: str
    inputs: dict[str, Spec]
    outputs: dict[str, Spec]
    config: dict[str, Any]
    worker: str | None = field(default=None, kw_only=True)
    """The name of its daemon. A spread model has none."""

    @classmethod
    def open(
        cls, source: LinkSource, name: str, version: int | None, limits: Limits
    ) -> Steps["ModelCore"]:
        name = check_name("model", name)
        version = None if version is None else check_count("version", version)
        link = yield from open_link(source, limits)
        found = yield from request(link, "model.open", limits, name, version)
        worker = (link.facts or {}).get("worker")
        return cls(source, name, version, *cls.described(found), worker=worker)

    @staticmethod
    def described(
        found: Mapping[str, Any],
    ) -> tuple[int, str, dict[str, Spec], dict[str, Spec], dict[str, Any]]:
        """Return the fields that the daemon's answer fills."""
        inputs, outputs = (
            {each[0]: unpack_spec(each[1]) for each in found[side]}
            for side in ("inputs", "outputs")
        )
        return found["version"], found["platform"], inputs, outputs, found["config"]

    def infer(self, inputs: object, priority: object, limits: Limits) -> Steps[Any]:
        fields = (None if priority is None else check_priority(priority), self.pinned)
        body = encode(inputs)
        link = yield from open_link(self.source, limits)
        call = yield from request_with_body(link, "infer", limits, self.name, body, *fields)
        return decode(*call.first_item())

    def submit(self, inputs: object, priority: object, limits: Limits) -> Steps["PendingCore"]:
        fields = (None if priority is None else check_priority(priority), self.pinned)
        body = encode(inputs)
        link = yield from open_link(self.source, limits)
        call = yield from send_with_body(link, "infer", limits, self.name, body, *fields)
        return PendingCore(call, limits)

    def submit_at_once(self, inputs: object) -> "PendingCore | None":
        """The short way for a small request with no priority or limits. None did nothing."""
        if (item := encode_familiar(inputs)) is None:
            return None
        link = self.source.link()
        if link.facts is None:
            return None
        call, (layout, body) = Call(link), item
        try:
            link.send(call.message("infer", UNLIMITED, self.name, layout, body, None, self.pinned))
            return PendingCore(call, UNLIMITED)
        except BaseException:
            call.withdraw()
            raise

    def start_generation(
        self, generation: "GenerationCore", body: Body, parameters: object, limits: Limits
    ) -> Steps[Call]:
        link = yield from open_link(self.source, limits)
        fields = (body, parameters, self.pinned)
        return (yield from request_with_body(link, "generate", limits, self.name, *fields))

    def stats(self, limits: Limits) -> Steps[Any]:
        return ask(self.source, "model.stats", limits, self.name, self.pinned)


class PendingCore:
    """A request that is on its way."""

    __slots__ = ("_limits", "_outputs", "call")

    def __init__(self, call: Call, limits: Limits) -> None:
        self.call = call
        self._limits = limits
        self._outputs: Any = None

    def at_hand(self) -> Any:
        """Return the outputs if they have arrived, and else None."""
        call = self.call
        if self._outputs is None and call.done and call.items and call.error is None:
            item = call.items[0]
            self._outputs = decode(item[0], item[1])
        return self._outputs

    def result(self) -> Steps[Any]:
        if self._outputs is None:
            check_not_withdrawn(self.call)
            yield from self.call.answer(self._limits)
            self._outputs = decode(*self.call.first_item())
        return self._outputs

    def cancel(self) -> None:
        if not self.call.done:
            self.call.link.tell(("cancel", self.call.id))


def check_not_withdrawn(call: Call) -> None:
    """Its answer would reach nobody, so a second wait would never end."""
    # In this order, since an answered call is marked done before it leaves the table.
    if call.id not in call.link.parties and not call.is_over():
        raise CancelledError("the request was withdrawn when an earlier result() gave up")


class GenerationCore:
    def __init__(
        self, model: ModelCore, inputs: object, parameters: object, limits: Limits
    ) -> None:
        if not isinstance(parameters, dict | None):
            raise InvalidArgumentError(f"parameters must be a dict, not {parameters!r:.80}")
        self._model = model
        self._request = (encode(inputs), parameters)
        self._limits = limits
        self._call: Call | None = None
        self._over = False

    @property
    def is_over(self) -> bool:
        return self._over

    def start(self) -> Steps[None]:
        if self._call is None and not self._over:
            self._call = yield from self._model.start_generation(self, *self._request, self._limits)
            self._call.link.track(self, self._call.id)

    def next(self) -> Steps[Any]:
        """Return None after the last part."""
        try:
            yield from self.start()
            if self._over or self._call is None:
                return None
            items = yield from request_items(
                self._call.link, "generate.next", self._limits, self._call.id
            )
        except BaseException:
            self.close()  # The part that was on its way is lost, so the rest would have a gap.
            raise
        if not items:
            self.close()
            return None
        return decode(*items[0][:2])

    def close(self) -> None:
        if not self._over and self._call is not None:
            self._call.link.untrack(self._call.id)
            self._call.link.tell(("cancel", self._call.id))
        self._over = True


def model_of(model: object) -> ModelCore:
    if not isinstance(model, BaseModel):
        raise InvalidArgumentError(f"expected a model from svc.model(), not {model!r:.60}")
    return model._model


def load_model(source: LinkSource, name: object, config: object, limits: Limits) -> Steps[None]:
    fields = (check_name("model", name), plain_overrides({} if config is None else config))
    yield from ask(source, "model.load", limits, *fields)


def unload_model(source: LinkSource, name: object, limits: Limits) -> Steps[None]:
    yield from ask(source, "model.unload", limits, check_name("model", name))


class BaseModel:
    """What is known of a model without asking the daemon."""

    def __init__(self, model: ModelCore) -> None:
        self._model = model

    @property
    def name(self) -> str:
        return self._model.name

    @property
    def version(self) -> int:
        """The version that was serving when this reference was made."""
        return self._model.version

    @property
    def platform(self) -> str:
        return self._model.platform

    @property
    def config(self) -> dict[str, Any]:
        return dict(self._model.config)

    @property
    def inputs(self) -> dict[str, Spec]:
        return dict(self._model.inputs)

    @property
    def outputs(self) -> dict[str, Spec]:
        return dict(self._model.outputs)

    def __repr__(self) -> str:
        return f"<execsvc model {self.name!r}: {list(self.inputs)} -> {list(self.outputs)}>"

    def _infer(
        self,
        inputs: dict[str, Any],
        priority: int | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[dict[str, np.ndarray[Any, Any]]]:
        """Run the model. Of the requests that wait, the lowest `priority` goes first."""
        return dict((yield from self._model.infer(inputs, priority, Limits(timeout, cancel))))

    def _stats(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[dict[str, Any]]:
        return dict((yield from self._model.stats(Limits(timeout, cancel))))
