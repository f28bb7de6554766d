"""Every call but inference. Each runs on the reactor, and gives its response as a plain dict."""

from collections.abc import Callable, Mapping

from execsvc.errors import NotFoundError
from execsvc_server.daemon import Daemon
from execsvc_server.grpc.messages import Message, parameters_of
from execsvc_server.inference_protocol import control, descriptions
from execsvc_server.inference_protocol.descriptions import Fields, version_from
from execsvc_server.runtime.jobs import Steps


def _model_metadata(daemon: Daemon, request: Message) -> Fields:
    return descriptions.model_metadata(daemon, request.name, version_from(request.version))


def _model_config(daemon: Daemon, request: Message) -> Fields:
    deployment = daemon.models.serving(request.name, version_from(request.version))
    return {"config": descriptions.model_config(deployment)}


def _model_statistics(daemon: Daemon, request: Message) -> Fields:
    return descriptions.model_statistics(daemon, request.name, version_from(request.version))


def _repository_index(daemon: Daemon, request: Message) -> Fields:
    _check_repository(request)
    return {"models": descriptions.repository_index(daemon, request.ready)}


def _load(daemon: Daemon, request: Message) -> Steps[Fields]:
    _check_repository(request)
    yield from control.load_model(daemon, request.model_name, parameters_of(request))
    return {}


def _unload(daemon: Daemon, request: Message) -> Steps[Fields]:
    _check_repository(request)
    yield from control.unload_model(daemon, request.model_name)
    return {}


def _check_repository(request: Message) -> None:
    if name := request.repository_name:
        raise NotFoundError(f"there is no repository {name!r:.80}; leave repository_name empty")


_CALLS: Mapping[str, Callable[[Daemon, Message], Fields | Steps[Fields]]] = {
    "ServerLive": lambda _daemon, _request: {"live": True},
    "ServerReady": lambda daemon, _request: {"ready": daemon.ready},
    "ModelReady": lambda daemon, request: {
        "ready": descriptions.model_ready(daemon, request.name, request.version)
    },
    "ServerMetadata": lambda _daemon, _request: descriptions.server_metadata(),
    "ModelMetadata": _model_metadata,
    "ModelConfig": _model_config,
    "ModelStatistics": _model_statistics,
    "RepositoryIndex": _repository_index,
    "RepositoryModelLoad": _load,
    "RepositoryModelUnload": _unload,
}

METHODS = frozenset(_CALLS)


def answer(daemon: Daemon, method: str, request: Message) -> Steps[Fields]:
    outcome = _CALLS[method](daemon, request)
    return outcome if isinstance(outcome, dict) else (yield from outcome)
