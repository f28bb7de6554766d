"""Sets up what the operator's settings declare."""

import contextlib
from collections.abc import Callable, Iterator

from execsvc.errors import Error
from execsvc_server.daemon import Daemon
from execsvc_server.functions.requirements import check_settings
from execsvc_server.models.code_guard import CodeGuard
from execsvc_server.models.model import Model
from execsvc_server.models.origins import origin_of
from execsvc_server.pipes.naming import FUNCTION_PREFIX, names_a_function
from execsvc_server.pipes.route import Route
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.runtime.jobs import Job, spawn
from execsvc_server.settings import Settings
from execsvc_server.settings.tables import DeclaredPipe, queues_made_by


def start_configured(daemon: Daemon, on_load_failed: Callable[[Error], None]) -> None:
    """Models load in the background.

    The rest holds the loop, even to list a remote repository, so that no client is served before
    the declared models and queues exist.
    """

    def on_loaded(_result: None, error: Error | None) -> None:
        if error is not None:
            on_load_failed(error)

    check_settings(daemon.settings)
    CodeGuard(daemon.settings).check_import_path()
    models = _declare_models(daemon) + _open_repositories(daemon)
    # Before any queue is made, since a durable one would outlast the mistake.
    _check_pipes(daemon)
    _open_queues(daemon)
    daemon.pipes.resume(except_for=list(daemon.settings.pipe))
    for name, pipe in daemon.settings.pipe.items():
        with _blamed_on(daemon.settings, "pipe", name):
            daemon.pipes.open(name, _route_of(daemon, pipe), remember=False)
    for model in models:
        model.expected = True
        Job(model.load({}), on_loaded).advance()
    daemon.reactor.post(lambda: None)  # This task is not the reactor, which may be asleep.


def _declare_models(daemon: Daemon) -> list[Model]:
    models = []
    for name, given in daemon.settings.model.items():
        source, config = (given, {}) if isinstance(given, str) else (given.source, given.config)
        with _blamed_on(daemon.settings, "model", name):
            origin = origin_of(daemon, "model", source)
            models.append(daemon.models.declare(name, origin.as_model(config), origin.launcher))
    return models


def _open_repositories(daemon: Daemon) -> list[Model]:
    settings = daemon.settings
    if not settings.model_repository:
        return []
    from execsvc_server.repository.repositories import Repositories

    origins = [origin_of(daemon, "model_repository", each) for each in settings.model_repository]
    repositories = Repositories(origins, daemon.models, daemon.reactor)
    models = repositories.declare_all()
    daemon.models.discover = repositories.discover
    if settings.model_poll is not None:
        spawn(repositories.watch(settings.model_poll))
    return models


def _open_queues(daemon: Daemon) -> None:
    left = dict(daemon.settings.queue)

    def open_queue(name: str) -> None:
        asked = left.pop(name)
        # First, or it would be made along with this one, and not as declared.
        dead_letter = asked.get("dead_letter", f"{name}.dead")
        if "max_attempts" in asked and dead_letter in left:
            open_queue(dead_letter)
        with _blamed_on(daemon.settings, "queue", name):
            if (kept := daemon.queues.directory.by_name.get(name)) is None:
                daemon.queues.create(name, asked)
            else:
                kept.settings.check_matches(asked)

    while left:
        open_queue(next(iter(left)))


def _check_pipes(daemon: Daemon) -> None:
    queues = queues_made_by(daemon.settings.queue) | set(daemon.queues.directory.by_name)
    for name, pipe in daemon.settings.pipe.items():
        with _blamed_on(daemon.settings, "pipe", name):
            if not names_a_function(pipe.through):
                pipe.check_model(daemon.models.by_name)
            pipe.check_queues(queues)


def _route_of(daemon: Daemon, pipe: DeclaredPipe) -> Route:
    find: Callable[[str], HostedQueue] = daemon.queues.directory.find
    errors = None if pipe.errors is None else find(pipe.errors)
    name, is_function = pipe.through.removeprefix(FUNCTION_PREFIX), names_a_function(pipe.through)
    source, sink = find(pipe.source), find(pipe.sink)
    return Route(source, name, pipe.version, sink, pipe.keep, errors, is_function)


@contextlib.contextmanager
def _blamed_on(settings: Settings, kind: str, name: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        origin = settings.origins.get(kind, "the settings")
        raise type(error)(f"bad {kind} in {origin}: [{kind}.{name}]: {error}") from None
