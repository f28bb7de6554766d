"""A reference to a pipe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from execsvc.checks import check_name
from execsvc.errors import InvalidArgumentError
from execsvc_client.core.limits import Limits
from execsvc_client.core.models import model_of
from execsvc_client.core.party import Steps
from execsvc_client.core.queues.queue import core_of
from execsvc_client.core.serving import is_function
from execsvc_client.core.source import LinkSource, ask, open_link
from execsvc_client.core.tokens import BaseToken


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
    ) -> Steps["PipeCore"]:
        """Return the reference to keep: a pipe runs on its source's worker."""
        check_name("pipe", self.name)
        if source is through is sink is errors is None and not keep:
            yield from self.ask("pipe.stats", limits)
            return self
        if not isinstance(keep, Iterable):
            raise InvalidArgumentError(f"keep must be the names of fields, not {keep!r:.80}")
        names = (
            [keep]
            if isinstance(keep, str)
            else [check_name("field to keep", each) for each in keep]
        )
        taken, filled = core_of(source), core_of(sink)
        set_aside = None if errors is None else core_of(errors)
        pipe = self
        if taken.worker not in (None, (yield from _worker_of(self.source, limits))):
            pipe = PipeCore(taken.source, self.name)
        name = version = model_worker = None
        if is_function(through):
            from execsvc_client.functions.offering import copy_to, prepare_for_pipe

            name = yield from prepare_for_pipe(through, taken.settings.spec, names, limits)
            if taken.worker not in (None, (yield from _worker_of(through._source, limits))):
                yield from copy_to(through, taken.source, limits)
        elif through is not None:
            name, version = model_of(through).name, model_of(through).pinned
            if taken.worker is not None:
                model_worker = yield from _worker_of(model_of(through).source, limits)
        fields = (taken.id, name, version, filled.id, names, set_aside and set_aside.id)
        workers = (filled.worker, set_aside and set_aside.worker, model_worker)
        yield from pipe.ask("pipe.open", limits, *fields, is_function(through), *workers)
        return pipe

    def ask(self, message: str, limits: Limits, *fields: Any) -> Steps[Any]:
        return ask(self.source, message, limits, self.name, *fields)


def _worker_of(source: LinkSource, limits: Limits) -> Steps[str | None]:
    return ((yield from open_link(source, limits)).facts or {}).get("worker")


class BasePipe:
    def __init__(self, pipe: PipeCore) -> None:
        self._pipe = pipe

    @property
    def name(self) -> str:
        return self._pipe.name

    def __repr__(self) -> str:
        return f"<execsvc pipe {self.name!r}>"

    def _wait(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Wait until the source has ended. If the pipe failed or was cancelled, raise why."""
        yield from self._pipe.ask("pipe.wait", Limits(timeout, cancel))

    def _stats(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[dict[str, Any]]:
        return dict((yield from self._pipe.ask("pipe.stats", Limits(timeout, cancel))))

    def _cancel(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Stop it for good. Items whose results are not in the sink stay in the source."""
        yield from self._pipe.ask("pipe.cancel", Limits(timeout, cancel))
