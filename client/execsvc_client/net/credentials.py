"""How a client proves who it is, and whom it trusts."""

import os
from dataclasses import dataclass, field, replace

from execsvc.errors import InvalidArgumentError
from execsvc.secret_files import read_secret

FileName = str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class Credentials:
    """Files are held by their absolute paths, and read at each handshake."""

    auth: str | None = field(default=None, repr=False)
    auth_file: str | None = None
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    pinned: bool = False
    """The daemon is this program's own, and must show `tls_cert` itself."""

    @classmethod
    def given(cls, auth: str | None, **files: FileName | None) -> "Credentials":
        if not isinstance(auth, str | None):
            raise InvalidArgumentError(f"auth must be a str, not {type(auth).__name__}")
        paths = {name: _absolute(name, path) for name, path in files.items() if path is not None}
        if auth and "auth_file" in paths:
            raise InvalidArgumentError("pass auth or auth_file, not both")
        return cls(auth or None, pinned=False, **paths)

    @property
    def asks_for_tls(self) -> bool:
        return bool(self.tls_ca or self.tls_cert or self.tls_key)

    def with_environment(self) -> "Credentials":
        """Fill in what was not given."""
        filled = replace(
            self,
            tls_ca=self.tls_ca or _variable("tls_ca"),
            tls_cert=self.tls_cert or _variable("tls_cert"),
            tls_key=self.tls_key or _variable("tls_key"),
        )
        if not (self.auth or self.auth_file):
            auth = os.environ.get("EXECSVC_AUTH") or None
            filled = replace(filled, auth=auth, auth_file=None if auth else _variable("auth_file"))
        return filled

    def daemon_settings(self) -> dict[str, str]:
        """Those that `connect("local")` hands to its daemon."""
        names = ("auth", "auth_file", "tls_ca", "tls_cert", "tls_key")
        return {name: value for name in names if (value := getattr(self, name))}

    def for_own_daemon(self, auth: str | None) -> "Credentials":
        """`auth` is the secret that the daemon said it has."""
        pinned = self.tls_ca is None and self.tls_cert is not None
        if self.auth_file is not None and auth == self.secret():
            return replace(self, pinned=pinned)
        return replace(self, auth=auth, auth_file=None, pinned=pinned)

    def secret(self) -> str | None:
        if self.auth_file is None:
            return self.auth
        try:
            return read_secret(self.auth_file)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"bad auth_file: {error}") from None


def _variable(name: str) -> str | None:
    path = os.environ.get(f"EXECSVC_{name.upper()}", "").strip()
    return _absolute(name, path) if path else None


def _absolute(name: str, path: FileName) -> str:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    # Never quoted, since it may be the key itself rather than its file's name.
    if not isinstance(text, str) or not text or "\0" in text or "\n" in text:
        raise InvalidArgumentError(f"{name} must be the path of a file")
    return os.path.abspath(os.path.expanduser(text))
