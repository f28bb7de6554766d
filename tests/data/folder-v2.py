"""How folder-v2 was made. That folder stands for users' old data, so never make it again.

It is a worker's, killed while its pipe to another worker had a batch in doubt.
"""

import contextlib
import sqlite3
import sys
import tempfile
from pathlib import Path

from support.clusters import ClusterProcesses
from support.waiting import wait_for_stats

folder = Path(sys.argv[1])
with tempfile.TemporaryDirectory() as other, ClusterProcesses() as cluster:
    cluster.add("--data-dir", folder)
    cluster.add("--data-dir", other)
    here, there = map(cluster.connect, cluster.daemons)
    source, sink = here.queue("source", durable=True), there.queue("sink", durable=True, capacity=1)
    for item in ("moved", "in doubt"):
        source.enqueue(item)
    here.pipe("across", source=source, sink=sink)
    wait_for_stats(sink, waiting_enqueues=1)
    source.enqueue("free")
    cluster.leader.kill()

with contextlib.closing(sqlite3.connect(folder / "queues.db")) as database:
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
for name in ("ballast", "pid", "cluster.db"):
    (folder / name).unlink()
