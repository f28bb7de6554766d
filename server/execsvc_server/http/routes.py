"""Which path does what."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from execsvc.errors import InvalidArgumentError
from execsvc_server.daemon import Daemon
from execsvc_server.http import generate, infer
from execsvc_server.http.bodies import compressed, json_body
from execsvc_server.http.commons import Commons
from execsvc_server.http.heads import Head
from execsvc_server.http.json_text import object_in
from execsvc_server.http.metrics import metrics_response
from execsvc_server.http.reader import HttpRequest
from execsvc_server.http.responses import Refusal, Response, json_response
from execsvc_server.inference_protocol import control, descriptions
from execsvc_server.inference_protocol.descriptions import version_from
from execsvc_server.runtime.jobs import Steps
from execsvc_server.status_page.routes import page_response, status_response

if TYPE_CHECKING:
    from execsvc_server.http.connection import HttpConnection

Look = Callable[[Daemon, Head], Response]
Act = Callable[["HttpConnection", HttpRequest], Steps[Response | None]]

_INFER = "/v2/models/NAME/infer"


def dispatch(connection: "HttpConnection", request: HttpRequest) -> None:
    head = request.head
    if head.method == "POST" and head.route in _POST:
        if head.route != _INFER or not infer.start_if_small(connection, request):
            connection.run(_POST[head.route](connection, request))
        return
    is_readable = head.route in _GET or head.route in _REPORTS or page_response(head.path)
    if is_readable and head.method in ("GET", "HEAD"):
        connection.run(_get(connection, head))
    elif is_readable or head.route in _POST:
        allowed = "POST" if head.route in _POST else "GET, HEAD"
        message = f"{head.path:.200} takes {allowed}, not {head.method}"
        raise Refusal(message, 405, f"Allow: {allowed}\r\n".encode())
    else:
        raise Refusal(f"there is nothing at {head.path:.200}; GET /v2 lists the extensions", 404)


def _get(connection: "HttpConnection", head: Head) -> Steps[Response]:
    daemon = connection.daemon
    if (page := page_response(head.path)) is not None:
        return page  # Not compressed, since anybody may ask for it.
    if head.route in _REPORTS:
        response = yield from _REPORTS[head.route](connection.commons)
    else:
        response = _GET[head.route](daemon, head)
    return (yield from compressed(daemon, response, head.accepted_encoding))


def _live(_daemon: Daemon, _head: Head) -> Response:
    return json_response({"live": True})


def _ready(daemon: Daemon, _head: Head) -> Response:
    if daemon.ready:
        return json_response({"ready": True})
    why = "the daemon is stopping, or a model is not ready; POST /v2/repository/index says which"
    return json_response({"ready": False, "error": why}, 400)


def _model_ready(daemon: Daemon, head: Head) -> Response:
    if descriptions.model_ready(daemon, head.model, head.version):
        return json_response({"name": head.model, "ready": True})
    model = daemon.models.find(head.model)
    if model.versions:
        model.deployment(version_from(head.version))
    why = f"model {model.name!r} is not ready: {model.error or model.state}"
    return json_response({"name": model.name, "ready": False, "error": why}, 400)


def _server_metadata(_daemon: Daemon, _head: Head) -> Response:
    return json_response(descriptions.server_metadata())


def _model_metadata(daemon: Daemon, head: Head) -> Response:
    version = version_from(head.version)
    return json_response(descriptions.model_metadata(daemon, head.model, version))


def _model_config(daemon: Daemon, head: Head) -> Response:
    return json_response(descriptions.model_config(infer.deployment_for(daemon, head)))


def _statistics(daemon: Daemon, head: Head) -> Response:
    version = version_from(head.version)
    return json_response(descriptions.model_statistics(daemon, head.model, version))


def _index(connection: "HttpConnection", request: HttpRequest) -> Steps[Response]:
    only_ready = (yield from _optional_body(connection.daemon, request)).get("ready", False)
    if not isinstance(only_ready, bool):
        raise InvalidArgumentError(f"'ready' must be true or false, not {only_ready!r:.80}")
    return json_response(descriptions.repository_index(connection.daemon, only_ready))


def _load(connection: "HttpConnection", request: HttpRequest) -> Steps[Response]:
    fields = yield from _optional_body(connection.daemon, request)
    parameters = object_in(fields, "parameters", "the request")
    yield from control.load_model(connection.daemon, _whole_model(request.head), parameters)
    return json_response({})


def _unload(connection: "HttpConnection", request: HttpRequest) -> Steps[Response]:
    yield from control.unload_model(connection.daemon, _whole_model(request.head))
    return json_response({})


def _whole_model(head: Head) -> str:
    if head.version:
        raise Refusal("a model is loaded and unloaded with all its versions; name none", 404)
    return head.model


def _optional_body(daemon: Daemon, request: HttpRequest) -> Steps[dict[str, Any]]:
    return (yield from json_body(daemon, request)) if request.body else {}


_REPORTS: dict[str, Callable[[Commons], Steps[Response]]] = {
    "/metrics": metrics_response,
    "/status.json": lambda commons: status_response(commons.daemon),
}
_GET: dict[str, Look] = {
    "/v2": _server_metadata,
    "/v2/health/live": _live,
    "/v2/health/ready": _ready,
    "/v2/models/stats": _statistics,
    "/v2/models/NAME": _model_metadata,
    "/v2/models/NAME/ready": _model_ready,
    "/v2/models/NAME/config": _model_config,
    "/v2/models/NAME/stats": _statistics,
}
_POST: dict[str, Act] = {
    _INFER: infer.infer,
    "/v2/models/NAME/generate": generate.generate,
    "/v2/models/NAME/generate_stream": generate.generate_stream,
    "/v2/repository/index": _index,
    "/v2/repository/models/NAME/load": _load,
    "/v2/repository/models/NAME/unload": _unload,
}
