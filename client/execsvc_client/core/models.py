"""A reference to a model."""

from dataclasses import dataclass
from typing import Any

from execsvc.checks import check_count, check_name
from execsvc.items.codec import decode, encode
from execsvc.items.spec import Spec, unpack_spec
from execsvc_client.core.calls import request
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.source import LinkSource, open_link
from execsvc_client.core.staging import request_with_body


@dataclass(frozen=True, slots=True)
class ModelCore:
    source: LinkSource
    name: str
    version: int
    inputs: dict[str, Spec]
    outputs: dict[str, Spec]

    @classmethod
    def open(
        cls, source: LinkSource, name: str, version: int | None, limits: Limits
    ) -> Steps["ModelCore"]:
        name = check_name("model", name)
        version = None if version is None else check_count("version", version)
        link = yield from open_link(source, limits)
        found = yield from request(link, "model.open", limits, name, version)
        inputs, outputs = (
            {key: unpack_spec(spec) for key, spec in found[side]} for side in ("inputs", "outputs")
        )
        return cls(source, name, found["version"], inputs, outputs)

    def infer(self, inputs: object, priority: int | None, limits: Limits) -> Steps[Any]:
        if priority is not None:
            priority = check_count("priority", priority, least=-(2**31), most=2**31)
        body = encode(inputs)
        link = yield from open_link(self.source, limits)
        call = yield from request_with_body(link, "infer", limits, self.name, body, priority)
        return decode(*call.items[0])

    def stats(self, limits: Limits) -> Steps[Any]:
        link = yield from open_link(self.source, limits)
        return (yield from request(link, "model.stats", limits, self.name))


class BaseModel:
    """What is known of a model without asking the daemon."""

    def __init__(self, model: ModelCore) -> None:
        self._model = model

    @property
    def name(self) -> str:
        return self._model.name

    @property
    def version(self) -> int:
        return self._model.version

    @property
    def inputs(self) -> dict[str, Spec]:
        return dict(self._model.inputs)

    @property
    def outputs(self) -> dict[str, Spec]:
        return dict(self._model.outputs)

    def __repr__(self) -> str:
        return f"<execsvc model {self.name!r}: {list(self.inputs)} -> {list(self.outputs)}>"
