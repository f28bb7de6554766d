"""The messages of a cluster. Any worker passes those for the leader on to it."""

from execsvc.wire.declaration import message, ARRAY, BIN, BODY, BOOL, INT, STR, Kind, call, node, optional

_TEXT_OR_BYTES = Kind("str or bin", (str, bytes))
_PARTIES = Kind("int or array", (int, tuple))

CLUSTER_MESSAGES = (
    call("kv.set", "Sets a key that has no value. Answers nil.", key=STR, value=_TEXT_OR_BYTES),
    call("kv.get", "Waits for a key. Answers its value.", key=STR),
    call("kv.list", "Answers the keys with this prefix, whole or in parts.", prefix=STR),
    call("kv.delete", "Deletes a key, if it is set. Answers nil.", key=STR),
    call(
        "barrier",
        "Answers nil once all the parties, a count or their names, have arrived.",
        barrier=STR,
        parties=_PARTIES,
        party=optional(STR),
    ),
    call(
        "cluster.join",
        "Makes the caller a worker for as long as this connection lasts. Answers the view.",
        name=STR,
        address=STR,
        incarnation=INT,
        seen_version=INT,
        leader_address=STR,
    ),
    call("cluster.leave", "The worker that joined on this connection is stopping. Answers nil."),
    call("cluster.view", "Waits for a later version. Answers the view.", newer_than=INT),
    call(
        "cluster.update",
        "Removes workers, and with `reset` clears keys, barriers and rendezvous. Answers the view.",
        remove=ARRAY,
        reset=BOOL,
    ),
    call(
        "cluster.find",
        "Answers a worker's `[name, address, incarnation, alive]`. With a timeout, waits for it.",
        name=STR,
    ),
    call("cluster.probe", "Pings a worker now. Answers whether it answered.", name=STR),
    node(
        "node.send",
        "Hands an item to a worker's rendezvous, or to this daemon's. Its output is nil.",
        holes=ARRAY,
        key=STR,
        step=optional(INT),
        to=optional(STR),
        incarnation=optional(INT),
    ),
    node(
        "node.recv",
        "Takes the next item that `source` sent under this key and step.",
        key=STR,
        step=optional(INT),
        source=optional(STR),
        incarnation=optional(INT),
    ),
    call(
        "handle.import",
        "Makes handle `output` a copy of one that connection `key` has on a worker. Answers nil.",
        output=INT,
        worker=STR,
        incarnation=INT,
        key=INT,
        handle=INT,
    ),
    call(
        "handle.pull",
        "Between daemons. Answers the item of a handle of connection `key`, as `fetch` does.",
        key=INT,
        handle=INT,
    ),
    message(
        "stream.follow",
        "stream",
        "As `stream.join`, but one way, for a stream that connection `key` has on a worker.",
        worker=STR,
        incarnation=INT,
        key=INT,
        other=INT,
    ),
    call(
        "stream.watch",
        "Between daemons. Answers a group's next failure as `[count, node, error]`, or else nil.",
        key=INT,
        stream=INT,
        seen=INT,
    ),
    call(
        "rendezvous.put",
        "From the sender's daemon to the receiver's. Answers nil once the item is kept.",
        key=STR,
        layout=BIN,
        body=BODY,
        step=optional(INT),
        sender=STR,
        incarnation=INT,
    ),
    call(
        "rendezvous.abort",
        "Fails a step's receives and sends, now and later, and frees its items. Answers nil.",
        step=INT,
        reason=optional(STR),
        everywhere=BOOL,
    ),
    call(
        "rendezvous.reset",
        "Fails a step's waiting receives, frees its items, and opens it again. Answers nil.",
        step=optional(INT),
        everywhere=BOOL,
    ),
)
