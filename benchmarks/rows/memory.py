"""The rows for the daemon's memory."""

from benchmarks.harness.records import Goal, Row, Trial

IDLE = Trial("execsvc", "memory:idle", once=True)
BURST = Trial("execsvc", "memory:burst", once=True)
LONG_RUN = Trial("execsvc", "memory:long_run", once=True, timeout=600)

MEMORY_ROWS = (
    Row("memory-idle", "Daemon memory, idle", "MB", IDLE, goal=Goal("<", 60)),
    # The kernel counts in ticks of 10 ms, so this allows one tick in ten seconds.
    Row("memory-idle", "Daemon CPU, idle", "% of a core", IDLE, goal=Goal("<", 0.2)),
    Row("memory-burst", "Daemon memory, holding a 1 GB burst", "MB", BURST, figure="MB when full"),
    Row("memory-burst", "Daemon memory, 10 s after draining it", "MB", BURST, goal=Goal("<", 60)),
    # About half a byte an item: less than any leak, more than a queue filling and emptying.
    Row("memory-flat", "Daemon growth over ten million items", "MB", LONG_RUN, goal=Goal("<", 5)),
)
