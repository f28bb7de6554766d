"""One function for each message. Importing this package fills the router's table."""

from execsvc_server.handlers import (
    basics,
    cells,
    devices,
    functions,
    inspection,
    leases,
    models,
    nodes,
    pipes,
    queues,
    serving,
    streams,
    tokens,
    variables,
)

__all__ = [
    "basics",
    "cells",
    "devices",
    "functions",
    "inspection",
    "leases",
    "models",
    "nodes",
    "pipes",
    "queues",
    "serving",
    "streams",
    "tokens",
    "variables",
]
