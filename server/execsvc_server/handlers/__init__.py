"""One function for each message. Importing this package fills the router's table."""

from execsvc_server.handlers import basics, models, nodes, queues, streams, tokens

__all__ = ["basics", "models", "nodes", "queues", "streams", "tokens"]
