"""Whether the cluster's settings fit together. No other daemon is asked."""

import ssl

from execsvc.address import Address, TcpAddress
from execsvc.errors import InvalidArgumentError
from execsvc.wire.tls import in_words, load_authorities, load_identity
from execsvc_server.cluster.addresses import is_loopback, is_open
from execsvc_server.net.tls import server_context
from execsvc_server.preflight.addresses import certificate_refusal
from execsvc_server.preflight.findings import Findings
from execsvc_server.settings import Settings


def check_cluster(settings: Settings) -> list[str]:
    """At the start, since each of these would otherwise show only later. Returns the warnings."""
    findings = Findings(settings)
    examine_cluster(settings, findings)
    if findings.errors:
        raise InvalidArgumentError(findings.errors[0])
    return findings.warnings


def examine_cluster(settings: Settings, findings: Findings) -> None:
    if settings.name is None:
        return
    for address in settings.join:
        with findings.about("join", str(address)):
            _check_leader(settings, address)
    if isinstance(address_given := settings.advertise, TcpAddress):
        with findings.about("advertise", str(address_given)):
            _check_advertised(settings, address_given)
    if settings.tls_ca is not None:
        with findings.about("tls_ca"):
            load_authorities(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "tls_ca", settings.tls_ca)
    if settings.tls_client_ca is not None and not findings.errors:
        _examine_own_identity(settings, findings)


def _check_leader(settings: Settings, address: Address) -> None:
    if address in settings.listen:
        raise InvalidArgumentError("that is this daemon's own address; the leader has no --join")
    if not isinstance(address, TcpAddress):
        return
    if not address.port or is_open(address):
        raise InvalidArgumentError("it must name the leader's host and port")
    if (settings.tls_cert or settings.tls_ca) and not address.tls:
        raise InvalidArgumentError(f"this daemon has TLS settings, so write tls://{address}")
    own = [each for each in settings.listen if isinstance(each, TcpAddress)]
    if settings.advertise is None and _is_remote(address) and all(is_loopback(e.host) for e in own):
        raise InvalidArgumentError(
            "the leader cannot reach this daemon from there; add --listen 0.0.0.0:PORT, "
            "or name a way in with --advertise"
        )


def _is_remote(address: TcpAddress) -> bool:
    """A host's name may stand for this machine, so only a number proves that it does not."""
    is_number = ":" in address.host or address.host.replace(".", "").isdigit()
    return is_number and not is_loopback(address.host)


def _check_advertised(settings: Settings, address: TcpAddress) -> None:
    if is_open(address):
        raise InvalidArgumentError("nobody can connect to that; name this machine")
    if not address.port and not any(isinstance(each, TcpAddress) for each in settings.listen):
        raise InvalidArgumentError("port 0 stands for that of --listen, which has no TCP address")


def _examine_own_identity(settings: Settings, findings: Findings) -> None:
    """A daemon shows tls_cert when it dials too. The others likely judge it as this one does."""
    assert settings.tls_cert is not None
    context = server_context(settings)
    assert context is not None
    dialing = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    dialing.check_hostname, dialing.verify_mode = False, ssl.CERT_NONE
    load_identity(dialing, settings.tls_cert, settings.tls_key)
    if (error := certificate_refusal(dialing, context)) is not None:
        findings.warnings.append(
            f"other daemons with this tls_client_ca will refuse {settings.tls_cert} as a "
            f"client's certificate ({in_words(error)}); it must allow clientAuth"
        )
