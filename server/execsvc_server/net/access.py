"""Which messages are refused: to the secret for inference, and once the daemon is stopping."""

from execsvc.errors import SHUTTING_DOWN, PermissionDeniedError, UnavailableError
from execsvc.wire.messages import TO_DAEMON

_FOR_INFERENCE = frozenset(
    {
        *("ping", "stats", "cancel", "free", "slot.request", "slot.return", "unpin"),
        *("token.create", "token.watch", "token.confirm", "token.cancel"),
        *("model.open", "model.list", "model.stats", "infer", "generate", "generate.next"),
        # Each node is refused by its stream instead, where it must take its place in the counts.
        *(name for name, message in TO_DAEMON.items() if message.about == "stream"),
        *("stream.sync", "fetch", "describe"),
    }
    - {"stream.follow"}  # It is no node, and would reach other workers with the full secret.
)

NOT_FOR_INFERENCE = frozenset(TO_DAEMON) - _FOR_INFERENCE
INFERENCE_ONLY = PermissionDeniedError(
    "this client's secret (inference_auth) grants inference only; connect with auth for the rest"
)

MORE_WORK = frozenset(
    {
        *("queue.join", "queue.redrive", "dequeue", "lease", "reader.open"),
        *("model.load", "model.unload", "pipe.open", "pipe.wait"),
    }
)
"""What even the holder of a lease is refused. It may need the rest to finish its job."""

# Nodes are left to their stream here too.
NEW_WORK = MORE_WORK | {
    *("queue.open", "cell.set", "cell.get", "enqueue", "writer.open", "put", "put.tagged"),
    *("model.open", "infer", "generate", "variable.open"),
    *("file.open", "transaction.begin"),
    *("kv.set", "kv.get", "kv.list", "kv.delete", "barrier"),
    *("cluster.join", "cluster.view", "cluster.update", "cluster.find", "cluster.members"),
    *("rendezvous.put", "handle.import", "stream.follow", "stream.watch"),
}
STOPPING = UnavailableError(SHUTTING_DOWN)
