"""Whether the addresses can be listened on. One that is in use passes: it may be the old daemon."""

import ipaddress
import os
import socket
import ssl
import stat

from execsvc.address import Address, TcpAddress, UnixAddress, default_address
from execsvc.errors import AlreadyExistsError, FailedPreconditionError, InvalidArgumentError
from execsvc_server.net.tls import server_context
from execsvc_server.preflight.findings import Findings, need_module
from execsvc_server.settings import Settings

_CERTIFICATE_EXPIRED, _CERTIFICATE_NOT_YET_VALID = 10, 9  # OpenSSL's X509_V_ERR codes.
_HANDSHAKE_ROUNDS = 3


def examine_addresses(settings: Settings, findings: Findings) -> None:
    taken: dict[Address, str] = {}
    for front in ("listen", "http", "grpc"):
        for address in getattr(settings, front):
            with findings.about(front, str(address)):
                if isinstance(address, UnixAddress):
                    _check_socket_path(address)
                elif _is_beyond_loopback(address):
                    _examine_exposure(settings, address, findings)
                picks_a_port = isinstance(address, TcpAddress) and not address.port
                if not picks_a_port and taken.setdefault(address, front) != front:
                    raise AlreadyExistsError(f"{taken[address]} has this address too")
    if settings.grpc:
        with findings.about("grpc"):
            for module in ("grpc", "tritonclient"):
                need_module(module, "grpc", "serving gRPC")


def _check_socket_path(address: UnixAddress) -> None:
    folder = os.path.dirname(address.path)
    if not os.path.isdir(folder):
        if address != default_address():
            raise FailedPreconditionError(f"there is no folder {folder}")
    elif not os.access(folder, os.W_OK | os.X_OK):
        raise FailedPreconditionError(f"this user cannot write in {folder}")
    elif os.path.lexists(address.path) and not stat.S_ISSOCK(os.lstat(address.path).st_mode):
        raise AlreadyExistsError("that file is not a socket")


def _is_beyond_loopback(address: TcpAddress) -> bool:
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise InvalidArgumentError("that is not a host's name") from None
    place = min(found, key=lambda entry: entry[0] != socket.AF_INET)[4]
    return not ipaddress.ip_address(place[0]).is_loopback


def _examine_exposure(settings: Settings, address: TcpAddress, findings: Findings) -> None:
    if settings.auth is None:
        raise InvalidArgumentError(
            "it would let other machines in, so it needs a shared secret: set auth_file"
        )
    if settings.tls_cert is None:
        findings.warnings.append(f"what crosses {address} is not encrypted; set tls_cert")


def examine_certificates(settings: Settings, findings: Findings) -> None:
    with findings.about("tls_cert"):
        if settings.tls_cert is not None and (context := server_context(settings)) is not None:
            _check_dates(context, settings.tls_cert)


def _check_dates(context: ssl.SSLContext, path: str) -> None:
    """Only a client looks at the dates, so be one, in memory."""
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname = False
    trusting.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    trusting.load_verify_locations(path)
    error = certificate_refusal(trusting, context)
    if error and error.verify_code in (_CERTIFICATE_EXPIRED, _CERTIFICATE_NOT_YET_VALID):
        raise InvalidArgumentError(f"{path}: {error.verify_message}")


def certificate_refusal(
    dialing: ssl.SSLContext, serving: ssl.SSLContext
) -> ssl.SSLCertVerificationError | None:
    """Shake hands in memory, and return the first objection of either side to a certificate."""
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = dialing.wrap_bio(down, up), serving.wrap_bio(up, down, server_side=True)
    for side in (client, server) * _HANDSHAKE_ROUNDS:
        try:
            side.do_handshake()
        except ssl.SSLCertVerificationError as error:
            return error
        except ssl.SSLError:
            continue  # It waits for the other side, or misses our own certificate.
    return None
