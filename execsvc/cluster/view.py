"""Who belongs to a cluster. Each change gives a new view, with a higher version."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from execsvc.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError

UNNAMED = "solo"
"""What a daemon with no name calls itself. It leads a cluster that nobody can join."""

MAX_WORKERS = 4096

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
_NAMES_IN_A_MESSAGE = 8


def check_worker_name(name: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InvalidArgumentError(
            "a worker's name is up to 63 letters, digits, dots, hyphens and underscores, "
            f"which begin with a letter or digit, not {name!r:.80}"
        )
    return name


def listed(names: Collection[str]) -> str:
    shown = ", ".join(list(names)[:_NAMES_IN_A_MESSAGE])
    more = len(names) - _NAMES_IN_A_MESSAGE
    return f"{shown} and {more} more" if more > 0 else shown


class Worker(NamedTuple):
    name: str
    address: str
    incarnation: int
    alive: bool = True
    """False once the leader has lost it. One that left in good order is in no view."""

    def check(self, incarnation: int | None) -> None:
        if incarnation is not None and incarnation != self.incarnation:
            raise FailedPreconditionError(
                f"worker {self.name!r} was restarted: its incarnation is {self.incarnation}, "
                f"and no longer {incarnation}"
            )


class ClusterView(NamedTuple):
    version: int
    leader: str
    workers: Mapping[str, Worker]
    resets: int = 0
    """How often an update has asked for a reset."""

    @classmethod
    def from_wire(cls, fields: Mapping[str, Any]) -> "ClusterView":
        workers = {each[0]: Worker(*each[: len(Worker._fields)]) for each in fields["workers"]}
        return cls(fields["version"], fields["leader"], workers, fields["resets"])

    def to_wire(self) -> dict[str, Any]:
        return self._asdict() | {"workers": [tuple(each) for each in self.workers.values()]}

    def find(self, name: str) -> Worker:
        if (worker := self.workers.get(name)) is None:
            raise NotFoundError(
                f"there is no worker named {name!r:.80}; the cluster has {listed(self.workers)}"
            )
        return worker

    def with_worker(self, worker: Worker) -> "ClusterView":
        if self.workers.get(worker.name) == worker:
            return self
        return self._replace(
            version=self.version + 1, workers={**self.workers, worker.name: worker}
        )

    def without(self, names: Collection[str]) -> "ClusterView":
        workers = {name: each for name, each in self.workers.items() if name not in names}
        return self._replace(version=self.version + 1, workers=workers)
