"""The rows for queues."""

import dataclasses

from benchmarks.harness.records import Goal, Row, Trial

WRITER_TO_READER = "execsvc:Sessions"
PLAIN_CALLS = "execsvc:PlainCalls"


def ours(function: str, *arguments: str | bool) -> Trial:
    return Trial("execsvc", function, arguments)


def peer(
    label: str, channel: str, size: str, *packages: str, function: str = "throughput"
) -> Trial:
    return Trial(label, f"queues:{function}", (channel, size), packages)


def multiprocessing_queue(size: str, function: str = "throughput") -> Trial:
    return peer("multiprocessing.Queue", "multiprocessing:Queue", size, function=function)


def redis_lists(size: str, function: str = "throughput") -> Trial:
    return peer("Redis lists", "redis:Lists", size, "redis", "hiredis", function=function)


def pyzmq(size: str) -> Trial:
    return peer("pyzmq", "pyzmq:PushPull", size, "pyzmq")


def sessions(size: str) -> Trial:
    return ours("queues:throughput", WRITER_TO_READER, size)


def item_rate(name: str, size: str, goal: Goal, *peers: Trial) -> Row:
    return Row(name, f"{size} items, writer to reader", "items/s", sessions(size), peers, goal)


def against_every_peer(name: str, size: str, goal: Goal, redis: bool = True) -> Row:
    copying = [multiprocessing_queue(size), *([redis_lists(size)] if redis else [])]
    once = [dataclasses.replace(trial, once=True) for trial in copying]
    dejaq = peer("dejaq", "dejaq:Queue", size, "dejaq")
    return item_rate(name, size, goal, pyzmq(size), dejaq, *once)


def against_copying(name: str, size: str) -> Row:
    ring = Trial("copy into a ring", "queues:copy_into_ring", (size,))
    return item_rate(name, size, Goal("≥", 0.9), ring)


def plain_calls(other: Trial, goal: Goal | None) -> Row:
    trial = ours("queues:throughput", PLAIN_CALLS, "1 KiB")
    return Row("plain-1k", "1 KiB items, `enqueue` to `dequeue`", "items/s", trial, (other,), goal)


def there_and_back(name: str, how: str, channel: str, goal: Goal | None) -> Row:
    trial = ours("queues:there_and_back", channel, "1 KiB")
    peers = tuple(make("1 KiB", "there_and_back") for make in (multiprocessing_queue, redis_lists))
    return Row(name, f"1 KiB there and back, {how}", "µs", trial, peers, goal)


FOUR_TO_FOUR = Trial("execsvc", "sharing:measure", ("1 KiB", 4))


def smallest_share(party: str) -> Row:
    return Row(
        "queue-four",
        f"Four writers and four readers: the least for a {party}",
        "% of an even share",
        FOUR_TO_FOUR,
        goal=Goal("≥", 80),
        figure=f"% for a {party}",
    )


HEADLINE_QUEUE_ROWS = (
    item_rate(
        "queue-1k",
        "1 KiB",
        Goal("≥", 1),
        peer("pyzmq with dtype and shape", "pyzmq:OneFrame", "1 KiB", "pyzmq"),
        peer("pyzmq with them, 4,096 ahead", "pyzmq:OneFrameFarAhead", "1 KiB", "pyzmq"),
        peer("pyzmq with them in a second frame", "pyzmq:TwoFrames", "1 KiB", "pyzmq"),
    ),
    item_rate("queue-1k", "1 KiB", Goal("≥", 5), multiprocessing_queue("1 KiB")),
    Row(
        "queue-four",
        "1 KiB items, four writers and four readers",
        "items/s",
        FOUR_TO_FOUR,
        (dataclasses.replace(sessions("1 KiB"), label="one to one"),),
        Goal("≥", 0.8),
    ),
    smallest_share("writer"),
    smallest_share("reader"),
    plain_calls(redis_lists("1 KiB"), Goal("≥", 1)),
    plain_calls(multiprocessing_queue("1 KiB"), None),
    there_and_back("round-trip", "writer and reader", WRITER_TO_READER, Goal("<", 1)),
    there_and_back("plain-round-trip", "`enqueue` and `dequeue`", PLAIN_CALLS, None),
    against_every_peer("queue-602k", "602 KB", Goal("≥", 2)),
    against_every_peer("queue-6m", "6.2 MB", Goal(">", 1)),
    against_copying("queue-6m", "6.2 MB"),
    # Redis has not finished this size within a trial's time limit on a busy machine.
    against_every_peer("queue-64m", "64 MiB", Goal(">", 1), redis=False),
    against_copying("queue-64m", "64 MiB"),
)

RESERVE_ROWS = (
    Row(
        "reserve-ends",
        "Handing over 6.2 MB through `reserve`, first and last byte written",
        "items/s",
        ours("queues:throughput", "execsvc:ReserveEnds", "6.2 MB"),
        (pyzmq("6.2 MB"),),
        Goal("≥", 15),
    ),
    Row(
        "reserve-filled",
        "6.2 MB through `reserve`, every byte filled and summed",
        "items/s",
        ours("queues:throughput", "execsvc:ReserveFilled", "6.2 MB", True),
        (
            Trial(
                "pyzmq", "queues:throughput", ("pyzmq:PushPullFilled", "6.2 MB", True), ("pyzmq",)
            ),
        ),
    ),
)


def redis_streams(label: str, channel: str) -> Trial:
    return peer(label, channel, "1 KiB", "redis", "hiredis")


def process_queue(name: str, work: str, channel: str, size: str, times: float) -> Row:
    trial = ours("queues:throughput", f"process_queue:{channel}", size)
    theirs = peer("multiprocessing.Queue", f"multiprocessing:{channel}", size)
    return Row(name, f"`ProcessQueue`, {work}", "items/s", trial, (theirs,), Goal("≥", times))


RESTART = Trial("execsvc", "restart:with_backlog", once=True, timeout=600)

BROKER_ROWS = (
    Row(
        "leases",
        "1 KiB items, leased and acked in batches of 64",
        "items/s",
        ours("queues:throughput", "execsvc:Leases", "1 KiB"),
        (redis_streams("Redis Streams", "redis:Streams"),),
        Goal("≥", 1.5),
    ),
    Row(
        "durable-1k",
        "Durable 1 KiB items, writer to reader",
        "items/s",
        ours("queues:throughput", "execsvc:DurableSessions", "1 KiB"),
        (redis_streams("Redis Streams, `appendfsync always`", "redis:DurableStreams"),),
        Goal("≥", 1),
    ),
    Row(
        "durable-602k",
        "Durable 602 KB items, writer to reader",
        "items/s",
        ours("queues:throughput", "execsvc:DurableSessions", "602 KB"),
        (Trial("append and fsync", "disk:append_and_sync", ("602 KB",)),),
        Goal("≥", 0.7),
    ),
    Row(
        "restart",
        "Restart with a million durable 1 KiB items, to the first dequeue",
        "s",
        RESTART,
        goal=Goal("<", 2),
    ),
    Row(
        "restart",
        "That restart, with the data folder out of the page cache",
        "s",
        RESTART,
        goal=Goal("<", 2),
        figure="s when cold",
    ),
    Row("restart", "Daemon memory, peak after a restart", "MB", RESTART, goal=Goal("<", 200)),
)

PROCESS_QUEUE_ROWS = (
    process_queue("process-small", "small objects, unbounded", "Unbounded", "small object", 1),
    process_queue("process-bounded", "small objects, `maxsize=1024`", "Queue", "small object", 1),
    process_queue("process-6m", "6.2 MB arrays, `maxsize=16`", "Queue", "6.2 MB", 10),
)
