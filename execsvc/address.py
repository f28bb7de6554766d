"""Where a daemon listens, and the text that names such a place."""

import os
import re
import stat
import sys
from dataclasses import dataclass

from execsvc.errors import InvalidArgumentError, PermissionDeniedError

LOOPBACK = "127.0.0.1"

_UNIX_PREFIX = "unix:"
_TLS_PREFIX = "tls://"
_MAX_PORT = 65535
# The size of sun_path, less its closing NUL.
_MAX_PATH_BYTES = 107 if sys.platform == "linux" else 103
_HOST_AND_PORT = re.compile(
    r"(?:(?:\[(?P<ipv6>[\w:.%-]+)\]|(?P<host>[\w.-]*)):)?(?P<port>[0-9]{1,10})"
)


@dataclass(frozen=True, slots=True)
class UnixAddress:
    """A Unix socket. The path is absolute, so it means the same in every process."""

    path: str

    def __post_init__(self) -> None:
        if not self.path:
            raise InvalidArgumentError("a Unix socket needs a path, as in unix:./app.sock")
        try:
            path = os.path.abspath(os.path.expanduser(self.path))
            encoded = os.fsencode(path)
        except (OSError, ValueError) as error:
            raise InvalidArgumentError(f"{self.path!r} is not a usable path: {error}") from None
        if b"\0" in encoded:
            raise InvalidArgumentError(f"the socket path {path!r} holds a NUL character")
        if len(encoded) > _MAX_PATH_BYTES:
            raise InvalidArgumentError(
                f"the socket path {path!r} is {len(encoded)} bytes long, and the system allows "
                f"{_MAX_PATH_BYTES}; put the socket in a folder with a shorter path"
            )
        object.__setattr__(self, "path", path)

    def __str__(self) -> str:
        return _UNIX_PREFIX + self.path


@dataclass(frozen=True, slots=True)
class TcpAddress:
    """A TCP port. An IPv6 host is held without its brackets."""

    host: str
    port: int
    tls: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.port <= _MAX_PORT:
            raise InvalidArgumentError(f"port {self.port} is not between 0 and {_MAX_PORT}")
        try:
            # The resolver does the same, and would raise a bare UnicodeError.
            self.host.encode("idna")
        except UnicodeError:
            raise InvalidArgumentError(f"{self.host!r} is not a host name") from None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{_TLS_PREFIX if self.tls else ''}{host}:{self.port}"


Address = UnixAddress | TcpAddress


def parse_address(text: str) -> Address:
    """Read `unix:PATH`, `[tls://]HOST:PORT` or `[IPV6]:PORT`. A bare port means loopback."""
    text = text.strip()
    if text.startswith(_UNIX_PREFIX):
        # Other tools write unix:///run/app.sock, and abspath keeps a leading pair of slashes.
        return UnixAddress(re.sub("^/+", "/", text.removeprefix(_UNIX_PREFIX)))
    match = _HOST_AND_PORT.fullmatch(text.removeprefix(_TLS_PREFIX))
    if match is None:
        raise InvalidArgumentError(f"{text!r} is not an address: {_advice_for(text)}")
    host = match["ipv6"] or match["host"] or LOOPBACK
    return TcpAddress(host, int(match["port"]), text.startswith(_TLS_PREFIX))


def split_addresses(text: str) -> list[str]:
    """Cut a list at its commas, but for those inside a socket's path."""
    pieces: list[str] = []
    for piece in filter(str.strip, text.split(",")):
        could_be_address = ":" in piece or piece.strip().isdigit()
        if pieces and pieces[-1].startswith(_UNIX_PREFIX) and not could_be_address:
            pieces[-1] += "," + piece
        else:
            pieces.append(piece.lstrip())
    return pieces


def parse_targets(text: str) -> list[Address]:
    """Read the comma-separated addresses that a client tries in turn."""
    addresses = [parse_address(piece) for piece in split_addresses(text)]
    if not addresses:
        raise InvalidArgumentError("the target is empty: write unix:PATH or HOST:PORT")
    for address in addresses:
        if isinstance(address, TcpAddress) and address.port == 0:
            raise InvalidArgumentError(
                f"cannot connect to {address}: port 0 is only for listening; "
                "use the port that the daemon logged when it started"
            )
    return addresses


def default_address() -> UnixAddress:
    """Return this user's default socket."""
    runtime_folder = os.environ.get("XDG_RUNTIME_DIR", "")
    if os.path.isabs(runtime_folder):
        return UnixAddress(os.path.join(runtime_folder, "execsvc", "daemon.sock"))
    # Not TMPDIR: it differs between shells and jobs, which would then miss the daemon.
    return UnixAddress(f"/tmp/execsvc-{os.geteuid()}/daemon.sock")


def check_private_folder(path: str | os.PathLike[str]) -> None:
    """Refuse a folder in which another user could have put a socket of their own.

    `path` is the folder, not the socket. A missing folder passes, since it holds no socket.
    """
    folder = os.path.normpath(path)  # A trailing slash would make lstat follow a link.
    try:
        status = os.lstat(folder)
    except FileNotFoundError:
        return
    except OSError as error:
        raise _not_private(folder, f"cannot be examined ({error.strerror})") from None
    if stat.S_ISLNK(status.st_mode):
        raise _not_private(folder, "is a symbolic link")
    if not stat.S_ISDIR(status.st_mode):
        raise _not_private(folder, "is not a folder")
    if status.st_uid != os.geteuid():
        raise _not_private(folder, f"belongs to another user (uid {status.st_uid})")
    if (mode := status.st_mode & 0o777) != 0o700:
        raise _not_private(folder, f"has mode {mode:04o}, not 0700")


def _not_private(folder: str, fault: str) -> PermissionDeniedError:
    return PermissionDeniedError(
        f"the default socket needs a private folder, but {folder} {fault}; remove it, "
        "set XDG_RUNTIME_DIR to a folder of your own, or name another socket"
    )


def _advice_for(text: str) -> str:
    if "://" in text:
        return "write HOST:PORT with no scheme, tls://HOST:PORT, or unix:PATH"
    if "/" in text or text.endswith(".sock"):
        return "write a socket's path as unix:PATH"
    if text.count(":") > 1:
        return "write an IPv6 address as [HOST]:PORT"
    return "write HOST:PORT or unix:PATH"
