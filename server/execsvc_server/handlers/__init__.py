"""One function for each message. Importing this package fills the router's table."""

from execsvc_server.handlers import (
    basics,
    cells,
    inspection,
    leases,
    models,
    nodes,
    pipes,
    queues,
    serving,
    streams,
    tokens,
)

__all__ = [
    "basics",
    "cells",
    "inspection",
    "leases",
    "models",
    "nodes",
    "pipes",
    "queues",
    "serving",
    "streams",
    "tokens",
]
