"""The limits and credentials that gRPC enforces itself, before any of our code sees a call."""

from pathlib import Path

import grpc

from execsvc_server.net.tls import server_context
from execsvc_server.settings import Settings

_LARGEST_MESSAGE = 2**31 - 1
# gRPC's own refusal cannot name our setting, so what is only a little over gets ours.
_OVERSIZE_MARGIN = 16 * 2**20
_CONNECTIONS_MARGIN = 16
_FIXED = {
    # Otherwise a second daemon would bind the same port, and get half of the connections.
    "grpc.so_reuseport": 0,
    # Pings find a client whose machine has gone, and let clients find the same of us.
    "grpc.keepalive_time_ms": 60_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 1000,
    # Past 1,000, gRPC would cancel calls of a burst at random, before a model's queue saw them.
    "grpc.server.max_pending_requests": 16_384,
    "grpc.server.max_pending_requests_hard_limit": 32_768,
    "grpc.max_concurrent_streams": 1024,
    "grpc.server_handshake_timeout_ms": 10_000,
}


def options_for(settings: Settings, max_connections: int) -> list[tuple[str, int]]:
    largest = min(settings.max_request_bytes + _OVERSIZE_MARGIN, _LARGEST_MESSAGE)
    connections = min(max_connections + _CONNECTIONS_MARGIN, _LARGEST_MESSAGE)
    return [
        *_FIXED.items(),
        ("grpc.max_receive_message_length", largest),
        ("grpc.max_allowed_incoming_connections", connections),
        # gRPC cannot tell a stranger from a client, but a client reconnects by itself.
        ("grpc.max_connection_idle_ms", 600_000 if settings.auth is None else 30_000),
    ]


def credentials_for(settings: Settings) -> grpc.ServerCredentials | None:
    if settings.tls_cert is None:
        return None
    server_context(settings)  # It says what is wrong with a file, which gRPC does not.
    key = Path(settings.tls_key or settings.tls_cert).read_bytes()
    chain = Path(settings.tls_cert).read_bytes()
    authority = Path(settings.tls_client_ca).read_bytes() if settings.tls_client_ca else None
    return grpc.ssl_server_credentials([(key, chain)], authority, authority is not None)
