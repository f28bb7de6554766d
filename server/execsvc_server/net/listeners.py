"""Binds the daemon's addresses, and accepts connections on them."""

import contextlib
import errno
import fcntl
import ipaddress
import logging
import math
import os
import socket
import stat
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

import trio

from execsvc.address import (
    Address,
    TcpAddress,
    UnixAddress,
    check_private_folder,
    default_address,
)
from execsvc.errors import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
    error_to_wire,
)
from execsvc.wire.frames import pack_frame

logger = logging.getLogger("execsvc")

_BACKLOG = 1024
# Few, so that those accepted get to shake hands before a crowd behind them needs their room.
_ACCEPTS_PER_TURN = 32
_RETRY_SECONDS = 0.1
_LOG_SECONDS = 10.0
_GREETING_BYTES = 2**14
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_SEND_BUFFER_BYTES = 2**20
_NO_DESCRIPTORS = ResourceExhaustedError(
    "the daemon has run out of file descriptors; close some clients, or raise its limit (ulimit -n)"
)
_NATIVE_REFUSAL = pack_frame(("fatal", 0, error_to_wire(_NO_DESCRIPTORS)))


@contextlib.contextmanager
def listening(
    address: Address, has_secret: bool, tls: bool = False
) -> Iterator[tuple[socket.socket, Address]]:
    """Yield the socket, and its address with the port that it really got."""
    with contextlib.ExitStack() as stack:
        try:
            if isinstance(address, UnixAddress):
                sock = _bind_unix(address, stack)
            else:
                if address.tls and not tls:
                    raise InvalidArgumentError(
                        f"cannot listen on {address}: leave out tls://, and set tls_cert and "
                        "tls_key, which turn TLS on for every TCP address"
                    )
                sock = _bind_tcp(address, has_secret, stack)
                address = TcpAddress(address.host, sock.getsockname()[1], tls)
        except OSError as error:
            kind = (
                AlreadyExistsError if error.errno == errno.EADDRINUSE else FailedPreconditionError
            )
            raise kind(f"cannot listen on {address}: {error.strerror or error}") from None
        sock.setblocking(False)
        yield sock, address


async def accept_all(
    listener: socket.socket,
    serve: Callable[[socket.socket], None],
    refusal: bytes = _NATIVE_REFUSAL,
) -> NoReturn:
    """While there is no descriptor for them, clients are sent `refusal`."""
    logged = -math.inf
    with contextlib.closing(_SpareDescriptor()) as spare:
        while True:
            spare.take()
            await trio.lowlevel.wait_readable(listener)
            try:
                for _ in range(_ACCEPTS_PER_TURN):
                    serve(_prepare(listener.accept()[0]))
            except OSError as error:
                if error.errno not in _OUT_OF_RESOURCES:
                    continue
                if time.monotonic() > logged + _LOG_SECONDS:
                    logged = time.monotonic()
                    logger.warning("cannot accept connections for now: %s", error.strerror)
                spare.close()
                if not _turn_away(listener, refusal):
                    await trio.sleep(_RETRY_SECONDS)


class _SpareDescriptor:
    """Given up to accept a client and tell it, which would otherwise hang in the backlog."""

    def __init__(self) -> None:
        self._descriptor: int | None = None

    def take(self) -> None:
        if self._descriptor is None:
            with contextlib.suppress(OSError):
                self._descriptor = os.open(os.devnull, os.O_RDONLY)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def _turn_away(listener: socket.socket, refusal: bytes) -> bool:
    """Returns False if even that is not possible now."""
    try:
        with listener.accept()[0] as sock:
            sock.setblocking(False)
            sock.send(refusal)
            sock.recv(_GREETING_BYTES)  # Closing with it unread would reset the connection.
    except OSError as error:
        return error.errno not in _OUT_OF_RESOURCES
    return True


def _prepare(sock: socket.socket) -> socket.socket:
    sock.setblocking(False)
    if sock.family == socket.AF_UNIX:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    else:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Finds, in the end, a vanished client that asked for no keep_alive.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return sock


def _bind_tcp(address: TcpAddress, has_secret: bool, stack: contextlib.ExitStack) -> socket.socket:
    found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    family, _, _, _, place = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not has_secret and not ipaddress.ip_address(place[0]).is_loopback:
        raise InvalidArgumentError(
            f"listening on {address} would let other machines in, so it needs a shared secret: "
            "set auth (EXECSVC_AUTH), or listen on 127.0.0.1"
        )
    return stack.enter_context(socket.create_server(place, family=family, backlog=_BACKLOG))


def _bind_unix(address: UnixAddress, stack: contextlib.ExitStack) -> socket.socket:
    folder = os.path.dirname(address.path)
    with contextlib.suppress(InvalidArgumentError):
        if address == default_address():
            os.makedirs(folder, 0o700, exist_ok=True)
            check_private_folder(folder)
    sock = stack.enter_context(socket.socket(socket.AF_UNIX))
    with _locked(folder):
        _remove_if_stale(address)
        sock.bind(address.path)
        # Nobody can connect before `listen`, so the mode is right from the first moment.
        os.chmod(address.path, 0o600)
        sock.listen(_BACKLOG)
    stack.callback(_remove_if_ours, address.path, os.stat(address.path))
    return sock


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Two daemons that start together must not both find the socket stale."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _remove_if_stale(address: UnixAddress) -> None:
    try:
        mode = os.lstat(address.path).st_mode
    except FileNotFoundError:
        return
    if not stat.S_ISSOCK(mode):
        raise AlreadyExistsError(f"cannot listen on {address}: that file is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(address.path) != errno.ECONNREFUSED:
            raise AlreadyExistsError(f"a daemon is already listening on {address}")
    os.unlink(address.path)


def _remove_if_ours(path: str, ours: os.stat_result) -> None:
    with contextlib.suppress(OSError):
        if os.path.samestat(os.stat(path), ours):
            os.unlink(path)
