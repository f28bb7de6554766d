"""Binds the daemon's addresses, and accepts connections on them."""

import contextlib
import errno
import fcntl
import ipaddress
import logging
import os
import socket
import stat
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
from execsvc.errors import AlreadyExistsError, FailedPreconditionError, InvalidArgumentError

logger = logging.getLogger("execsvc")

_BACKLOG = 1024
_RETRY_SECONDS = 0.1
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_SEND_BUFFER_BYTES = 2**20


@contextlib.contextmanager
def listening(address: Address, has_secret: bool) -> Iterator[tuple[socket.socket, Address]]:
    """Yield the socket, and its address with the port that it really got."""
    with contextlib.ExitStack() as stack:
        try:
            if isinstance(address, UnixAddress):
                sock = _bind_unix(address, stack)
            else:
                sock = _bind_tcp(address, has_secret, stack)
                address = TcpAddress(address.host, sock.getsockname()[1])
        except OSError as error:
            kind = (
                AlreadyExistsError if error.errno == errno.EADDRINUSE else FailedPreconditionError
            )
            raise kind(f"cannot listen on {address}: {error.strerror or error}") from None
        sock.setblocking(False)
        yield sock, address


async def accept_all(listener: socket.socket, serve: Callable[[socket.socket], None]) -> NoReturn:
    starved = False
    while True:
        await trio.lowlevel.wait_readable(listener)
        try:
            for _ in range(_BACKLOG):
                serve(_prepare(listener.accept()[0]))
                starved = False
        except OSError as error:
            if error.errno in _OUT_OF_RESOURCES:
                if not starved:
                    logger.warning("cannot accept connections for now: %s", error.strerror)
                starved = True
                await trio.sleep(_RETRY_SECONDS)


def _prepare(sock: socket.socket) -> socket.socket:
    sock.setblocking(False)
    if sock.family == socket.AF_UNIX:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    else:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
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
