"""The daemon's secrets, as an `Authorization` header."""

import hashlib
import hmac

from execsvc.errors import PermissionDeniedError, UnauthenticatedError
from execsvc_server.settings import Settings


class WrongTokenError(UnauthenticatedError):
    """Worth a warning, unlike a request without one, with which the status page begins."""


class Bearers:
    def __init__(self, settings: Settings) -> None:
        self.required = settings.auth is not None
        self._full, self._inference = (
            b"" if secret is None else _digest(secret.strip().encode(errors="surrogateescape"))
            for secret in (settings.auth, settings.inference_auth)
        )

    def check(self, authorization: bytes, what: str, is_inference: bool) -> None:
        if not self.required:
            return
        scheme, _, token = authorization.strip().partition(b" ")
        given = _digest(token.strip())
        is_full = hmac.compare_digest(given, self._full)
        is_limited = hmac.compare_digest(given, self._inference)
        if scheme.lower() != b"bearer" or not token:
            raise UnauthenticatedError(
                "this daemon needs the header 'Authorization: Bearer SECRET', with its auth setting"
            )
        if not (is_full | is_limited):
            raise WrongTokenError(
                "the bearer token in the header 'Authorization' is wrong; "
                "it must be the daemon's auth or inference_auth secret"
            )
        if not (is_full or is_inference):
            raise PermissionDeniedError(
                f"{what:.200} needs the daemon's auth secret; inference_auth grants only inference"
            )


def _digest(secret: bytes) -> bytes:
    """Digests have one length, so that comparing them does not give away the secret's."""
    return hashlib.sha256(secret).digest()
