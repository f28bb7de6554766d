"""What a request's line and headers say."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

from execsvc_server.http.responses import Refusal

Headers = tuple[tuple[bytes, bytes], ...]

_PATH = re.compile(rb"(?:https?://[^/?#]*)?([^?#]*)", re.IGNORECASE)
_MODEL = re.compile(rb"(/v2(?:/repository)?/models)/([^/]+)(?:/versions/([^/]+))?(/[a-z_]+)?")
_CODING = re.compile(rb"\s*(gzip|deflate|identity)\s*(?:;\s*q=([01](?:\.\d*)?))?\s*")
_PROBES = ("/v2/health/live", "/v2/health/ready")
_MAX_DIGITS = 20


@dataclass(frozen=True, slots=True)
class Head:
    method: str
    path: str
    route: str
    """The path, with NAME for a model and its version."""
    model: str
    version: str
    is_probe: bool
    is_public: bool
    """Whether it needs no secret."""
    is_inference: bool
    """Whether the inference-only secret is enough."""
    is_old: bool
    """Whether it is HTTP/1.0."""
    keep_alive: bool
    length: int
    """Of the body, or 0 if that is chunked."""
    json_length: int | None
    """Of the JSON that precedes binary tensors."""
    encoding: str | None
    accepted_encoding: str | None
    expects_continue: bool
    host: str
    origin: str
    """The web page that sent it, if one did."""
    site: str
    """Where that page is, as seen from here: Sec-Fetch-Site."""
    authorization: bytes = field(repr=False)


def read_head(method: bytes, url: bytes, version: str, keep_alive: bool, headers: Headers) -> Head:
    if version not in ("1.0", "1.1"):
        raise Refusal(f"this is HTTP/{version}, and the daemon speaks HTTP/1.1 and 1.0", 505)
    fields: dict[bytes, bytes] = {}
    for name, value in headers:
        key = name.lower()
        fields[key] = fields[key] + b"," + value.strip() if key in fields else value.strip()
    _one_of(fields, "Transfer-Encoding", ("chunked",), 501)
    encoding = _one_of(fields, "Content-Encoding", ("gzip", "x-gzip", "deflate", "identity"), 415)
    expects = _one_of(fields, "Expect", ("100-continue",), 417)
    path, route, model, model_version = _target(url)
    return Head(
        method=method.decode(),
        path=path,
        route=route,
        model=model,
        version=model_version,
        is_probe=route in _PROBES,
        is_public=route in _PROBES or route == "/" or route.startswith("/status/"),
        is_inference=route == "/v2" or route.startswith("/v2/models/"),
        is_old=version == "1.0",
        keep_alive=keep_alive,
        length=_count(fields, "Content-Length") or 0,
        json_length=_count(fields, "Inference-Header-Content-Length"),
        encoding=None if encoding == "identity" else encoding,
        accepted_encoding=_preferred(fields.get(b"accept-encoding", b"")),
        expects_continue=expects is not None and version == "1.1",
        host=fields.get(b"host", b"").decode("latin-1").lower(),
        origin=_origin(method, fields),
        site=fields.get(b"sec-fetch-site", b"").decode("latin-1").lower(),
        authorization=fields.get(b"authorization", b""),
    )


def _target(url: bytes) -> tuple[str, str, str, str]:
    found = _PATH.match(url)
    assert found is not None
    path = found[1].removesuffix(b"/") or b"/"
    text = path.decode(errors="replace")
    if path == b"/v2/models/stats" or (named := _MODEL.fullmatch(path)) is None:
        return text, text, "", ""
    # Only after the split, so that an encoded slash stays within the name.
    prefix, model, version, action = (
        unquote_to_bytes(each).decode(errors="replace") for each in named.groups(b"")
    )
    return text, f"{prefix}/NAME{action}", model, version


def _origin(method: bytes, fields: dict[bytes, bytes]) -> str:
    # Old browsers post a form with only a Referer.
    fallback = fields.get(b"referer", b"") if method == b"POST" else b""
    return fields.get(b"origin", fallback).decode("latin-1").partition("?")[0]


def _one_of(
    fields: dict[bytes, bytes], name: str, allowed: tuple[str, ...], status: int
) -> str | None:
    value = fields.get(name.lower().encode(), b"").decode(errors="replace").lower()
    if value and value not in allowed:
        raise Refusal(f"{name} is {value!r:.80}; it may be {', '.join(allowed)}", status)
    return value or None


def _count(fields: dict[bytes, bytes], name: str) -> int | None:
    if (value := fields.get(name.lower().encode())) is None:
        return None
    if not value.isdigit() or len(value) > _MAX_DIGITS:
        raise Refusal(f"{name} must be a count of bytes, not {value.decode('latin-1')!r:.80}")
    return int(value)


def _preferred(accepted: bytes) -> str | None:
    offers = filter(None, map(_CODING.fullmatch, accepted.lower().split(b",")))
    weights = {offer[1].decode(): float(offer[2] or 1) for offer in offers}
    best = max(weights, key=weights.__getitem__, default="identity")
    return best if best != "identity" and weights[best] else None
