"""The status page's files, which hold no data, and the snapshot that the page asks for."""

from functools import cache
from importlib.resources import files

from execsvc_server.daemon import Daemon
from execsvc_server.http.responses import JSON, Response, to_json
from execsvc_server.inspection.findings import with_findings
from execsvc_server.runtime.jobs import Steps

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_GUARDS = (
    f"Content-Security-Policy: {_POLICY}\r\n"
    "X-Content-Type-Options: nosniff\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "Referrer-Policy: no-referrer\r\n"
    "Cache-Control: no-store\r\n"
).encode()
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def page_response(path: str) -> Response | None:
    """The page's file at `path`, if there is one. These need no secret."""
    return _responses().get(path) if path == "/" or path.startswith("/status/") else None


def status_response(daemon: Daemon) -> Steps[Response]:
    from execsvc_server.inspection.snapshot import take_snapshot

    snapshot = yield from take_snapshot(daemon)
    return Response(200, JSON + _GUARDS, [to_json(with_findings(snapshot)).encode()])


@cache
def _responses() -> dict[str, Response]:
    """By path, so that no part of a request ever names a file."""
    responses = {}
    for file in files(__package__).joinpath("assets").iterdir():
        if kind := _TYPES.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/status/{file.name}"
            content_type = f"Content-Type: {kind}; charset=utf-8\r\n".encode()
            responses[path] = Response(200, content_type + _GUARDS, [file.read_bytes()])
    return responses
