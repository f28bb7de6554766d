"""Valid things for a client, or another daemon, to say.

They have every message but `cluster.join`, after which the daemon would dial a garbled address.
So the daemon is alone, and is itself the worker that they name.

The words in PLACEHOLDERS stand for numbers that only the daemon can give.
"""

from typing import Any

import msgpack
import numpy as np

from execsvc.cluster.view import UNNAMED
from execsvc.items.batches import encode_batch
from scripts.fuzzing.functions import DEFINITIONS
from scripts.fuzzing.samples import SPECS, packed_item

PLACEHOLDERS = ("$queue a", "$queue b", "$slot", "$key", "$incarnation")
A, B, SLOT, KEY, INCARNATION = PLACEHOLDERS
ROOT = "r"

Script = list[list[Any]]

_ARRAY = packed_item(np.ones((2, 3), "f4"))
_NAMED = packed_item({"x": np.ones((2, 3), "f4")})
_PLAIN = packed_item({"x": None, "rest": [1, "a"]})
_BYTES = packed_item(np.arange(8, dtype="u1"))
_ROWS = encode_batch({"x": np.ones((3, 2, 3), "f4")})
_FUNCTION = packed_item((msgpack.packb(DEFINITIONS[0][0]), DEFINITIONS[0][1]))
_FACTS = {"name": "f", "id": 1, "origin": 2, "optimizers": {"pruning": "off"}}
_SIGNATURE = {"platform": "python", "infers": True, "generates": True, "inputs": {"x": SPECS[0]}}
_CONFIG = {"warmup": False, "max_batch_size": 4, "pad": {"x": 0}}

SETTINGS: list[dict[str, Any]] = [
    {"capacity": 4},
    {"capacity": 4, "max_attempts": 1, "dead_letter": "b"},
    {"capacity": 4, "order": "priority", "dedupe_window": 2, "max_bytes": 4096},
    {"capacity": 4, "order": "priority", "on_full": "drop_oldest", "max_age": 5.0, "writers": 1},
]


def call(name: str, id: int, *fields: Any) -> list[Any]:
    return [name, id, 5.0, None, *fields]


def _node(name: str, output: int, item: list[bytes] | None, *fields: Any) -> list[Any]:
    return [f"node.{name}", 1, None, None, output, *(item or (None, None)), *fields]


_FILL = call("enqueue", 90, A, _ROWS.layout, _ROWS.tobytes(), 3, [1, 2, "c"], None)
_STREAM = ["stream.open", 1, 8, 2**20, None]
_HERE = (UNNAMED, INCARNATION, KEY)
_FOLDER, _FILE, _SAVED = f"{ROOT}/d", f"{ROOT}/d/f", f"{ROOT}/d/c.safetensors"
_SERVE = call("model.serve", 80, "m", _SIGNATURE, _CONFIG)

SCRIPTS: list[Script] = [
    [
        call("enqueue", 1, A, *_NAMED, None, ["a"], [0.5]),
        *(_FILL, call("queue.peek", 2, A, 2), call("dequeue", 3, A, 2, 0.1, False)),
        *(["ack", 3, 2], ["give_back", 3, 1], call("dequeue", 4, A), ["free", 0, [4]]),
        *(call("queue.redrive", 5, A, B, 2), call("queue.stats", 6, A), call("queue.join", 7, B)),
        *(call("queue.close", 8, A, True, "why"), call("queue.delete", 9, B), ["cancel", 7]),
    ],
    [
        *(_FILL, call("lease", 1, A, 5.0, 3, 0.0), call("lease.extend", 2, 1, [0, 1], 9)),
        *(call("lease.nack", 3, 1, [0], "why", 0.5), call("lease.ack", 4, 1, [1])),
        *(call("lease.forward", 5, B, *_PLAIN, 1, 2, "id", None), call("queue.commit", 6, A)),
    ],
    [
        *(["writer.open", 1, A, 8, 4096], ["put", 1, *_ARRAY], ["put", 1, *_ARRAY]),
        *(["put.tagged", 1, *_PLAIN, 7, None], call("writer.flush", 2, 1, 3)),
        *(["reader.open", 3, A, 4096, True], ["reader.want", 3, 0, 2], ["ack", 3, 1]),
        *(call("writer.finish", 4, 1), call("writer.withdraw", 5, 1), ["give_back", 3, 1]),
    ],
    [
        *(["transfer", 1, 24], ["chunk", 1, 8], ["transfer", 2, 9], ["chunk", 1, 16]),
        *(call("enqueue", 3, A, _ARRAY[0], 1), ["abandon", 2]),
        *(call("cell.set", 4, "c", _ARRAY[0], [SLOT, 24]), call("cell.get", 5, "c", 0)),
        *(["unpin", 0, [0, 1]], call("cell.delete", 6, "c"), call("slot.request", 7, 70_000)),
    ],
    [["burst", 0, SLOT], call("ping", 1), ["slot.return", 0, [SLOT]], call("queue.list", 2)],
    [
        *(["token.create", 1, 5.0, None], ["token.create", 2, None, [KEY, 1]]),
        *(["token.watch", 3, None, [KEY, 2]], ["dequeue", 4, 5.0, [KEY, 2], A]),
        *(call("token.cancel", 5, [KEY, 1]), ["free", 0, [1, 2]], call("stats", 6)),
        call("queue.open", 7, "c", True, {"spec": SPECS[1], "exclusive": True}),
    ],
    [
        *(_STREAM, _node("tensor", 10, _ARRAY), _node("run", 11, None, "add", [10, [0.5]])),
        _node("run", 12, packed_item((np.ones(3),)), "multiply", [11, None], None, 1),
        _node("run", 13, None, "sum", [12], msgpack.packb({"axis": [0]})),
        _node("run", 14, None, "reshape", [10], msgpack.packb({"shape": [3, -1]})),
        ["node.ops", 1, [[15, "abs", [10], b""], [16, "add", [15, [1]], b""]], [16], 7],
        *(call("fetch", 2, 13), call("describe", 3, 14), call("stream.sync", 4, 1, 5)),
        *(["stream.open", 6, 4, 1024, None], ["stream.join", 6, 1]),
        *(["stream.cancel", 1, 5], ["stream.resume", 1, 5, 5], ["free", 0, [10, 11, 1]]),
    ],
    [
        *(_STREAM, _FILL, _node("dequeue", 10, packed_item(0), A, 2, 0.1, False)),
        _node("enqueue", 11, _PLAIN, [[["x"], 10], [["rest", 0], 10]], B),
        *(_node("enqueue", 12, None, [[[], 10]], B), call("fetch", 2, 10)),
    ],
    [
        *(_SERVE, call("model.open", 1, "m", 1), call("infer", 2, "m", *_NAMED, 1, 1)),
        *(["model.result", 80, *_NAMED], call("model.stats", 3, "m", 1), call("model.list", 4)),
        *(_STREAM, _node("infer", 10, _NAMED, [], "m", 1)),
        ["model.result", 80, None, None, {"code": "NOT_FOUND", "message": "why"}],
        *(call("model.load", 5, "m", {"max_queue": 2}), call("model.unload", 6, "m")),
    ],
    [
        *(_SERVE, call("generate", 1, "m", *_NAMED, {"a": [1]}, None), call("generate.next", 2, 1)),
        *(["model.result", 80, *_NAMED], ["model.result", 80], call("generate.next", 3, 1)),
        *(["cancel", 1], call("worker.brief", 4), call("worker.failed", 5, {"code": "ABORTED"})),
    ],
    [
        *(_SERVE, _FILL, call("pipe.open", 1, "p", A, "m", None, B, ["x"], None)),
        *(call("pipe.stats", 2, "p"), ["model.result", 80, *_NAMED], call("pipe.list", 3)),
        *(call("pipe.wait", 4, "p"), call("pipe.cancel", 5, "p")),
    ],
    [
        *(_STREAM, call("variable.open", 2, "v", *_ARRAY), _node("read", 10, None, "v", _ARRAY[0])),
        *(
            _node("assign", 11, None, "v", True, [10], 0),
            _node("define", 12, _FUNCTION, [], _FACTS),
        ),
        *(_node("call", 13, None, 12, [10], 1), call("fetch", 3, 13), call("function.get", 4, "f")),
        *(call("pipe.open", 5, "p", A, "f", None, B, [], None, True), _FILL),
        *(call("function.list", 6), call("variable.list", 7), call("cache.stats", 8)),
        *(call("cache.clear", 9), call("function.delete", 20, "f"), call("pipe.cancel", 21, "p")),
        call("variable.delete", 22, "v"),
    ],
    [
        *(call("trace.start", 1), call("dequeue", 2, A), call("inspect", 3)),
        *(call("trace.stop", 4, 1), call("trace.read", 5, 1), ["cancel", 1]),
    ],
    [
        *(_STREAM, call("device.list", 2), call("backend.open", 3, "numpy")),
        *(_node("tensor", 10, _ARRAY), _node("copy", 11, None, "cpu:0", 10)),
        _node("run_on", 12, None, "cpu:0", "silent", "add", [11, [0.5]], None, 1),
        *(call("variable.open", 4, "v", *_ARRAY), _node("define", 13, _FUNCTION, [], _FACTS)),
        *(_node("call_on", 14, None, "cpu:0", None, 13, [12], 1), call("fetch", 5, 14)),
        *(call("backend.reset", 6, "numpy"), call("variable.delete", 7, "v")),
    ],
    [
        *(call("path.makedirs", 1, _FOLDER), call("transaction.begin", 2, 70)),
        *(call("file.open", 3, 71, _FILE, "w", 70), call("file.write", 4, 71, *_BYTES, 0)),
        *(call("file.truncate", 5, 71, 6), call("file.flush", 6, 71), call("file.sync", 7, 71)),
        *(call("file.close", 8, 71), call("transaction.commit", 9, 70)),
        *(call("file.open", 10, 72, _FILE, "r", None), call("file.size", 11, 72)),
        *(call("file.read", 12, 72, 1, 4), ["cancel", 72]),
    ],
    [
        *(call("path.makedirs", 1, _FILE), call("path.stat", 2, _FILE)),
        *(call("path.exists", 3, _SAVED), call("path.list", 4, _FOLDER)),
        *(call("path.glob", 5, f"{ROOT}/*/f"), call("path.rename", 6, _FILE, _SAVED, True)),
        *(call("path.delete", 7, _SAVED), call("path.delete_tree", 8, _FOLDER)),
    ],
    [
        *(call("path.makedirs", 2, _FOLDER), call("variable.open", 3, "v", *_ARRAY)),
        *(_STREAM, _node("tensor", 10, _ARRAY)),
        _node("save", 11, _NAMED, _SAVED, [["h", 10]], [["v", "v", _ARRAY[0]]], {"a": "b"}, False),
        _node("load", 12, None, _SAVED, ["x", "h"], True),
        _node("restore", 13, None, _SAVED, [["v", "v", _ARRAY[0]]]),
        *(call("stream.sync", 4, 1, 4), call("variable.delete", 5, "v")),
    ],
    [
        *(call("kv.get", 1, "k"), call("kv.set", 2, "k", b"v"), call("kv.list", 3, "k")),
        *(call("barrier", 4, "b", ["a", "b"], "a"), call("barrier.progress", 5, ["b"])),
        *(call("barrier", 6, "b", ["a", "b"], "b"), call("kv.delete", 7, "k")),
        *(call("cluster.view", 8, 0), call("cluster.members", 9), call("cluster.leave", 10)),
        *(call("cluster.find", 11, UNNAMED), call("cluster.probe", 12, UNNAMED)),
        call("cluster.update", 13, [], True),
    ],
    [
        *(_STREAM, _node("tensor", 10, _ARRAY)),
        _node("send", 11, _PLAIN, [[["x"], 10]], "k", 3, UNNAMED, INCARNATION),
        call("rendezvous.put", 2, "k", *_ARRAY, 3, UNNAMED, INCARNATION),
        *(_node("recv", 12, None, "k", 3, UNNAMED, INCARNATION), call("fetch", 3, 12)),
        *(call("rendezvous.abort", 4, 3, "why", True), call("rendezvous.reset", 5, 3, False)),
    ],
    [
        *(_STREAM, _node("tensor", 10, _ARRAY), call("handle.import", 2, 11, *_HERE, 10)),
        *(call("handle.pull", 3, KEY, 11), call("stream.watch", 4, KEY, 1, 0)),
        *(["stream.open", 5, 4, 1024, None], ["stream.follow", 5, *_HERE, 1]),
        *(["token.create", 6, None, None], ["token.confirm", 7, None, [KEY, 6, UNNAMED]]),
    ],
    [
        *(call("queue.describe", 1, A), call("pipe.settle", 2, A, 9, f"{UNNAMED}/p", True, 0)),
        call("pipe.put", 3, A, 9, 1, [[*_ARRAY, "id", None, None], [*_PLAIN, None, None, "why"]]),
        call("pipe.leave", 4, A, 9, True, "why"),
    ],
]
