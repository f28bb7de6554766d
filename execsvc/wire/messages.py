"""Every message, declared once. Validation and docs/protocol.md both come from these tables."""

from execsvc.wire.declaration import (
    ANY,
    ARRAY,
    BIN,
    BODY,
    BODY_OR_RUN,
    BOOL,
    INT,
    ITEM_ID,
    MAP,
    NUMBER,
    SECONDS,
    STR,
    TOKEN,
    Declaration,
    Kind,
    optional,
)


def _message(name: str, about: str, summary: str, /, **fields: Kind) -> Declaration:
    return Declaration(name, about, fields, summary)


def _call(name: str, summary: str, /, **fields: Kind) -> Declaration:
    """A request with one answer, which may have a deadline and a token."""
    return _message(
        name, "call", summary, timeout=optional(SECONDS), token=optional(TOKEN), **fields
    )


def _node(name: str, summary: str, /, **fields: Kind) -> Declaration:
    """A node on a stream. Its outputs are the handles from `output` upwards."""
    return _message(
        name,
        "stream",
        summary,
        timeout=optional(SECONDS),
        token=optional(TOKEN),
        output=INT,
        layout=optional(BIN),
        body=optional(BODY),
        **fields,
    )


def _by_name(*declarations: Declaration) -> dict[str, Declaration]:
    return {declaration.name: declaration for declaration in declarations}


HANDSHAKE = _by_name(
    _message(
        "hello",
        "0",
        "The client's first frame.",
        version=INT,
        key=optional(INT),
        keep_alive=optional(SECONDS),
        shared_memory=optional(BOOL),
        inheritable=optional(BOOL),
        pid=optional(INT),
        program=optional(STR),
    ),
    _message("challenge", "0", "The daemon asks for the shared secret.", nonce=BIN),
    _message("proof", "0", "The client's answer to the challenge.", digest=BIN),
    _message("welcome", "0", "The daemon's last frame of the handshake.", facts=MAP),
)

TRANSFERS = _by_name(
    _message("transfer", "transfer", "A body of this length follows in chunks.", nbytes=INT),
    _message("chunk", "transfer", "This many raw bytes follow the frame.", nbytes=INT),
    _message("abandon", "transfer", "No message will use this transfer: drop it."),
)

TO_DAEMON = _by_name(
    _call("ping", "Answers nil, or the token's error if it is cancelled."),
    _call("stats", "Answers a map of the daemon's statistics, whole or in parts."),
    _call("inspect", "Answers a snapshot of the daemon: who waits for what, and who holds what."),
    _call("trace.start", "Records a timeline under this id. Answers its `id`, `pid` and `began`."),
    _call(
        "trace.read", "Answers the next `events`, how many were `dropped`, and `more`.", trace=INT
    ),
    _call("trace.stop", "Stops recording. What is buffered can still be read.", trace=INT),
    _message("cancel", "any", "Ends a call, session, stream or token of this connection."),
    _message("free", "0", "Forgets handles and acknowledged dequeues.", ids=ARRAY),
    _call("slot.request", "Sends a `slot` if one is to be had. Answers whether.", nbytes=INT),
    _message("slot.return", "0", "Gives back unused slots.", offsets=ARRAY),
    _message(
        "burst",
        "0",
        "Until the next frame on the socket, more frames are appended to this slot.",
        offset=INT,
    ),
    _message("unpin", "0", "The client can no longer see these bodies.", pins=ARRAY),
    _message(
        "token.create",
        "token",
        "Makes the token `[key, id]`. An `error` comes when it is cancelled.",
        timeout=optional(SECONDS),
        parent=optional(TOKEN),
    ),
    _call("token.watch", "Waits, until its token or its timeout ends it with an `error`."),
    _call("token.cancel", "Cancels a token and its children. Answers nil.", target=TOKEN),
    _call(
        "queue.open",
        "Answers a map of the queue's `id` and all its `settings`.",
        name=STR,
        create=BOOL,
        settings=optional(MAP),
    ),
    _call("queue.list", "Answers the names of all queues, whole or in parts."),
    _call("queue.stats", "Answers a map of the queue's statistics.", queue=INT),
    _call(
        "queue.close",
        "Closes the queue. Answers nil.",
        queue=INT,
        cancel_pending_enqueues=optional(BOOL),
        error=optional(STR),
    ),
    _call("queue.delete", "Deletes the queue and its items. Answers nil.", queue=INT),
    _call("queue.join", "Answers nil once nothing is queued or leased.", queue=INT),
    _call("queue.commit", "Answers nil once the queue's acks so far are on disk.", queue=INT),
    _call(
        "queue.peek",
        "Answers with described `items`, up to `count`, or nil if there are none.",
        queue=INT,
        count=INT,
    ),
    _call(
        "queue.redrive",
        "Moves the items that are there now, up to `count`. Answers how many.",
        queue=INT,
        to=optional(INT),
        count=optional(INT),
    ),
    _call(
        "enqueue",
        "Adds an item, or with `count` the rows of a batch body. Answers nil.",
        queue=INT,
        layout=BIN,
        body=BODY,
        count=optional(INT),
        ids=optional(ARRAY),
        priorities=optional(ARRAY),
    ),
    _call(
        "dequeue",
        "Leases an item, or a batch of `count`. Answers with `items`.",
        queue=INT,
        count=optional(INT),
        within=optional(SECONDS),
        exact=optional(BOOL),
    ),
    _call(
        "lease",
        "Leases an item, or up to `count`. Answers with described `items`.",
        queue=INT,
        ttl=optional(SECONDS),
        count=optional(INT),
        within=optional(SECONDS),
    ),
    _call(
        "lease.ack",
        "Ends the leases at `indexes` for good. Answers those that were no longer held.",
        lease=INT,
        indexes=ARRAY,
    ),
    _call(
        "lease.nack",
        "Ends their attempt as failed. Answers likewise.",
        lease=INT,
        indexes=ARRAY,
        error=optional(STR),
        delay=optional(SECONDS),
    ),
    _call(
        "lease.extend",
        "They now expire after `ttl`. Answers likewise.",
        lease=INT,
        indexes=ARRAY,
        ttl=optional(SECONDS),
    ),
    _call(
        "lease.forward",
        "Enqueues an item and acks one lease, as one step. Answers nil.",
        queue=INT,
        layout=BIN,
        body=BODY,
        lease=INT,
        index=INT,
        id=optional(ITEM_ID),
        priority=optional(NUMBER),
    ),
    _call(
        "cell.set",
        "Replaces the cell's item. Answers its version.",
        cell=STR,
        layout=BIN,
        body=BODY,
    ),
    _call(
        "cell.get",
        "Waits for a later version. Answers with `items`, of `[layout, body, version]`.",
        cell=STR,
        newer_than=INT,
    ),
    _call("cell.delete", "Drops the cell's item. Answers nil.", cell=STR),
    _message("ack", "take", "The first `count` items are taken for good.", count=INT),
    _message(
        "give_back",
        "take",
        "Ends a dequeue or reader: all after the first `kept` items go back.",
        kept=INT,
    ),
    _message(
        "reader.open",
        "reader",
        "Starts a reader. Answers the body of its ack counter, or nil.",
        queue=INT,
        window_bytes=INT,
        revocable=optional(BOOL),
    ),
    _message(
        "reader.want",
        "reader",
        "Acknowledges `acked` items, and asks for `upto` items in all.",
        acked=INT,
        upto=INT,
    ),
    _message(
        "writer.open",
        "writer",
        "Starts a writer. Answers nil.",
        queue=INT,
        window=INT,
        window_bytes=INT,
    ),
    _message(
        "put", "writer", "Adds an item. `confirm` counts it later.", layout=BIN, body=BODY_OR_RUN
    ),
    _message(
        "put.tagged",
        "writer",
        "A `put` with an id or a priority.",
        layout=BIN,
        body=BODY,
        id=optional(ITEM_ID),
        priority=optional(NUMBER),
    ),
    _call("writer.finish", "Counts it among the queue's `writers`. Answers nil.", writer=INT),
    _call("writer.flush", "Answers nil once `upto` puts are confirmed.", writer=INT, upto=INT),
    _call(
        "writer.withdraw",
        "Drops the puts that still wait. Answers how many went in.",
        writer=INT,
    ),
    _message(
        "stream.open",
        "stream",
        "Starts a stream.",
        in_flight=INT,
        in_flight_bytes=INT,
        token=optional(TOKEN),
    ),
    _call(
        "stream.sync",
        "Waits for the first `upto` nodes. Answers nil, or the first failure's error map.",
        stream=INT,
        upto=INT,
    ),
    _message("stream.cancel", "stream", "Cancels the first `upto` nodes.", upto=INT),
    _message(
        "stream.resume",
        "stream",
        "If one of the first `reported` nodes failed, nodes after the first `upto` run again.",
        reported=INT,
        upto=INT,
    ),
    _node("node.tensor", "Keeps the item that it carries."),
    _node(
        "node.run",
        "Runs an op from the op table.",
        op=STR,
        inputs=ARRAY,
        attrs=optional(BIN),
        outputs=optional(INT),
    ),
    _node("node.enqueue", "Adds an item to a queue. Its output is nil.", holes=ARRAY, queue=INT),
    _node(
        "node.dequeue",
        "Takes an item, or stacks a batch of `count`. It carries the pad value, if any.",
        queue=INT,
        count=optional(INT),
        within=optional(SECONDS),
        exact=optional(BOOL),
    ),
    _node(
        "node.infer",
        "Runs a model on a dict of arrays.",
        holes=ARRAY,
        model=STR,
        version=optional(INT),
    ),
    _call("fetch", "Waits for a handle. Answers with `items`.", handle=INT),
    _call("describe", "Waits for a handle. Answers its layout.", handle=INT),
    _call(
        "model.open",
        "Waits until the model is ready. Answers its `version`, `inputs`, `outputs` and `config`.",
        name=STR,
        version=optional(INT),
    ),
    _call("model.list", "Answers the names of all models."),
    _call(
        "model.stats", "Answers a map of the model's statistics.", model=STR, version=optional(INT)
    ),
    _call(
        "model.load",
        "Loads or reloads the model. Answers nil once it serves.",
        model=STR,
        config=optional(MAP),
    ),
    _call("model.unload", "Takes the model out of service. Answers nil.", model=STR),
    _call(
        "infer",
        "Runs a model on a dict of arrays. Answers with `items`.",
        model=STR,
        layout=BIN,
        body=BODY,
        priority=optional(INT),
        version=optional(INT),
    ),
    _call(
        "generate",
        "Starts a generation under this id, and answers nil. The deadline covers all of it.",
        model=STR,
        layout=BIN,
        body=BODY,
        parameters=optional(MAP),
        version=optional(INT),
    ),
    _call(
        "pipe.open",
        "Starts a pipe, unless the same is running. Answers nil.",
        pipe=STR,
        source=INT,
        model=STR,
        version=optional(INT),
        sink=INT,
        keep=optional(ARRAY),
        errors=optional(INT),
    ),
    _call("pipe.list", "Answers the names of all pipes."),
    _call("pipe.stats", "Answers a map of the pipe's statistics.", pipe=STR),
    _call("pipe.wait", "Answers nil when its source has ended, or else its error.", pipe=STR),
    _call("pipe.cancel", "Stops the pipe for good. Answers nil.", pipe=STR),
    _call(
        "generate.next",
        "Answers with `items` for the next part, or nil after the last.",
        generation=INT,
    ),
    _call(
        "model.serve",
        "Offers a model. Tasks come as `items`, until an `error` ends the offer.",
        model=STR,
        signature=MAP,
        config=optional(MAP),
    ),
    _message(
        "model.result",
        "offer",
        "The outputs of the latest task, or its error, or neither if it has no part to give.",
        layout=optional(BIN),
        body=optional(BODY),
        error=optional(MAP),
    ),
    _call("worker.brief", "Answers what the worker is to load, as msgpack in a bin."),
    _call("worker.failed", "The worker could not load it. The connection ends.", error=MAP),
)

TO_CLIENT = _by_name(
    _message("ok", "call", "The call's answer.", value=ANY),
    _message("error", "any", "The call, session or token has ended with an error.", error=MAP),
    _message("fatal", "0", "The daemon closes the connection, for this reason.", error=MAP),
    _message(
        "items",
        "take",
        "Each is `[layout, body, …]`, numbered from `first`. With `last`, the call is answered.",
        first=INT,
        items=ARRAY,
        last=BOOL,
    ),
    _message("revoke", "reader", "Its uncounted items have gone back. Reply with `give_back`."),
    _message("stop", "offer", "Nobody reads this generation any more.", generation=INT),
    _message("confirm", "writer", "Running totals of what went in.", count=INT, nbytes=INT),
    _message(
        "progress",
        "stream",
        "Running totals of nodes. Those from `failed` up to `accepted` have failed.",
        accepted=INT,
        finished=INT,
        finished_bytes=INT,
        failed=optional(INT),
    ),
    _message(
        "slot",
        "0",
        "The client may write one body at each of these offsets. `cold` slots have no pages yet.",
        size=INT,
        warm=ARRAY,
        cold=ARRAY,
    ),
)
