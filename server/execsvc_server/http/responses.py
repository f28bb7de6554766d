"""Responses, and the status that each error gets."""

import json
from http import HTTPStatus
from typing import NamedTuple

from execsvc.errors import Error, error_to_wire

JSON = b"Content-Type: application/json\r\n"

STATUS_LINES = {
    each.value: f"HTTP/1.1 {each.value} {each.phrase}\r\n".encode() for each in HTTPStatus
}

_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "UNIMPLEMENTED": 501,
    "RESOURCE_EXHAUSTED": 503,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
_HEADERS = {401: b"WWW-Authenticate: Bearer\r\n", 503: b"Retry-After: 1\r\n"}

to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class Response(NamedTuple):
    status: int
    headers: bytes
    """Whole lines, but none about length or the connection."""
    pieces: list[bytes]


class Refusal(Error):
    """An error that only HTTP has."""

    code = "HTTP"

    def __init__(self, message: str, status: int = 400, headers: bytes = b"") -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


def json_response(value: object, status: int = 200) -> Response:
    return Response(status, JSON, [to_json(value).encode()])


def status_of(error: Error) -> int:
    return error.status if isinstance(error, Refusal) else _STATUSES.get(error.code, 500)


def error_response(error: Error) -> Response:
    status = status_of(error)
    headers = error.headers if isinstance(error, Refusal) else _HEADERS.get(status, b"")
    return Response(status, JSON + headers, [error_json(error)])


def error_json(error: Error) -> bytes:
    # A bare string takes the encoder's short way, and an overload makes thousands a second.
    return b'{"error":%s}' % to_json(error_to_wire(error)["message"]).encode()


def too_large(what: str, limit: int) -> Refusal:
    return Refusal(
        f"{what} is over the daemon's max_request_bytes of {limit}; "
        "send less at a time, or raise max_request_bytes",
        413,
    )
