"""A reference to a pipe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from execsvc.checks import check_name
from execsvc.errors import InvalidArgumentError
from execsvc_client.core.calls import request
from execsvc_client.core.limits import Limits
from execsvc_client.core.models import model_of
from execsvc_client.core.party import Steps
from execsvc_client.core.queues import core_of
from execsvc_client.core.serving import is_function
from execsvc_client.core.source import LinkSource, open_link


@dataclass(frozen=True, slots=True)
class PipeCore:
    source: LinkSource
    name: str

    def open(
        self,
        source: object,
        through: object,
        sink: object,
        keep: object,
        errors: object,
        limits: Limits,
    ) -> Steps[None]:
        check_name("pipe", self.name)
        if source is through is sink is errors is None and not keep:
            yield from self.ask("pipe.stats", limits)
            return
        if not isinstance(keep, Iterable):
            raise InvalidArgumentError(f"keep must be the names of fields, not {keep!r:.80}")
        names = (
            [keep]
            if isinstance(keep, str)
            else [check_name("field to keep", each) for each in keep]
        )
        taken, filled = core_of(source), core_of(sink)
        set_aside = None if errors is None else core_of(errors).id
        if is_function(through):
            from execsvc_client.functions.offering import prepare_for_pipe

            name = yield from prepare_for_pipe(through, taken.settings.spec, names, limits)
            version = None
        else:
            name, version = model_of(through).name, model_of(through).pinned
        fields = (taken.id, name, version, filled.id, names, set_aside, is_function(through))
        yield from self.ask("pipe.open", limits, *fields)

    def ask(self, message: str, limits: Limits, *fields: Any) -> Steps[Any]:
        link = yield from open_link(self.source, limits)
        return (yield from request(link, message, limits, self.name, *fields))


class BasePipe:
    def __init__(self, pipe: PipeCore) -> None:
        self._pipe = pipe

    @property
    def name(self) -> str:
        return self._pipe.name

    def __repr__(self) -> str:
        return f"<execsvc pipe {self.name!r}>"
