"""Whether the declared queues and pipes fit together. The data folder is not opened."""

import os
from collections.abc import Collection
from pathlib import Path

from execsvc.errors import FailedPreconditionError, NotFoundError
from execsvc.queues.settings import QueueSettings
from execsvc_server.pipes.naming import names_a_function
from execsvc_server.preflight.findings import Findings
from execsvc_server.settings import Settings
from execsvc_server.settings.tables import queues_made_by


def examine_data_dir(settings: Settings, findings: Findings) -> None:
    if settings.data_dir is None:
        return
    folder = Path(settings.data_dir)
    with findings.about("data_dir"):
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise FailedPreconditionError(f"{nearest} is not a folder")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise FailedPreconditionError(f"this user cannot write in {nearest}")


def examine_queues(settings: Settings, findings: Findings) -> None:
    queues = {
        name: QueueSettings.for_new_queue(name, asked) for name, asked in settings.queue.items()
    }
    for name, queue in queues.items():
        with findings.about("queue", f"[queue.{name}]"):
            if queue.durable and settings.data_dir is None:
                raise FailedPreconditionError("a durable queue needs data_dir to be set")
            if queue.dead_letter in queues:
                queue.check_dead_letter_queue(queues[queue.dead_letter])


def examine_pipes(settings: Settings, models: Collection[str], findings: Findings) -> None:
    queues = queues_made_by(settings.queue)
    may_be_stored = settings.data_dir is not None and Path(settings.data_dir, "queues.db").exists()
    for name, pipe in settings.pipe.items():
        with findings.about("pipe", f"[pipe.{name}]"):
            if not names_a_function(pipe.through):
                pipe.check_model(models)
            try:
                pipe.check_queues(queues)
            except NotFoundError as error:
                if not may_be_stored:
                    raise
                findings.warnings.append(f"[pipe.{name}]: {error}, unless data_dir has it")
