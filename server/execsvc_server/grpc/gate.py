"""Decides from a call's metadata alone whether it may be made."""

from collections.abc import Mapping

from execsvc.errors import PermissionDeniedError
from execsvc_server.inference_protocol.bearer import Bearers
from execsvc_server.inference_protocol.hosts import allowed_names, authority_of, name_of
from execsvc_server.settings import Settings

_FOR_INFERENCE = frozenset(
    {
        "ModelInfer",
        "ModelStreamInfer",
        "ModelReady",
        "ModelMetadata",
        "ModelConfig",
        "ModelStatistics",
        "ServerMetadata",
    }
)


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._bearers = Bearers(settings)
        self._allowed = allowed_names(settings)

    def check(self, method: str, metadata: Mapping[str, str]) -> None:
        # Over TLS a browser speaks HTTP/2, and so could imitate a call.
        if "origin" in metadata and name_of(authority_of(metadata["origin"])) not in self._allowed:
            raise PermissionDeniedError(
                f"the call comes from a web page ({metadata['origin']!r:.100}); "
                "if that page is yours, add its host to allow_host"
            )
        if self._bearers.required:
            authorization = metadata.get("authorization", "").encode(errors="replace")
            self._bearers.check(authorization, method, method in _FOR_INFERENCE)
