"""The daemon's counts in Prometheus's text format."""

import itertools
import weakref
from collections import Counter
from collections.abc import Iterable, Mapping

from execsvc_server.cluster.cluster import Cluster
from execsvc_server.daemon import Daemon
from execsvc_server.http.commons import Commons
from execsvc_server.http.responses import Response
from execsvc_server.models.model import Model
from execsvc_server.models.statistics import SECONDS_BOUNDS, Statistics
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.runtime.jobs import Event, Steps
from execsvc_server.streams.stream import Stream

Labels = Mapping[str, object]

_TEXT = b"Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
_ROW_BOUNDS = tuple(2**power for power in range(11))
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
_PIPE_STATES = ("running", "failed", "finished")
_QUEUES_PER_TURN = 16

# An item that is given back stops counting as dequeued, and Prometheus would take the fall for a
# restart, and the whole count for new items.
_HIGHEST: weakref.WeakKeyDictionary[HostedQueue, Counter[str]] = weakref.WeakKeyDictionary()

_MODEL_COUNTERS = {
    "requests": "Requests and generations received.",
    "successes": "Requests and generations that succeeded.",
    "rows": "Rows in requests that succeeded.",
    "generations": "Generations started.",
    "parts": "Parts that generations made.",
    "restarts": "Instances that were replaced.",
}
_MODEL_GAUGES = {
    "instances": "Instances in service.",
    "waiting": "Requests in the queue.",
    "running": "Requests in a running batch.",
    "generating": "Generations that are open.",
}
_QUEUE_GAUGES = {
    "size": "Items in the queue.",
    "bytes": "Bytes of the items in the queue.",
    "capacity": "The most items that the queue may hold.",
    "leased": "Items that are out on a lease.",
    "delayed": "Items that are not yet due.",
    "waiting_enqueues": "Producers that wait for room.",
    "waiting_dequeues": "Consumers that wait for items.",
    "closed": "1 if the queue is closed.",
}
_FILE_CACHE_COUNTERS = {
    "hits": "Blocks of remote files that were read without a fetch of their own.",
    "misses": "Blocks of remote files that had to be fetched.",
    "fetches": "Requests for runs of missing blocks.",
    "evictions": "Blocks that were dropped to make room.",
}
_RENDEZVOUS_GAUGES = {
    "unclaimed": ("unclaimed", "Tensors that were sent here, and that nobody has received."),
    "bytes": ("used_bytes", "Bytes counted against max_rendezvous_bytes."),
    "limit": ("limit_bytes", "The setting max_rendezvous_bytes."),
    "waiting": ("waiting", "Receives that wait for a tensor."),
}
_CLUSTER_GAUGES = {
    "connected": "1 on the leader, and on a worker that has a link to it.",
    "version": "The version of this daemon's view.",
    "workers": "Live workers in that view, the leader among them.",
    "lost": "Workers that the leader has lost.",
    "keys": "Keys that are set.",
    "barriers": "Barriers at which somebody waits.",
    "waiting": "Calls that wait for a key or at a barrier.",
}


def metrics_response(commons: Commons) -> Steps[Response]:
    page, daemon = _Page(), commons.daemon
    for model in daemon.models.by_name.values():
        _add_model(page, model)
    yield from _add_queues(page, daemon)
    _add_connections(page, commons)
    _add_pipes(page, daemon)
    _add_streams(page, daemon)
    _add_cluster(page, daemon.cluster)
    if daemon.files.cache is not None:
        _add_file_cache(page, daemon.files.cache.stats())
    page.gauge("clients", "Connected native clients.", {}, len(daemon.connections))
    page.gauge("memory_used_bytes", "Bytes counted against max_memory.", {}, daemon.budget.used)
    page.gauge("memory_limit_bytes", "The setting max_memory.", {}, daemon.budget.limit)
    return Response(200, _TEXT, [page.text().encode(errors="replace")])


class _Page:
    """Keeps each metric's samples together, as the format demands."""

    def __init__(self) -> None:
        self._lines: dict[str, list[str]] = {}

    def gauge(self, name: str, help: str, labels: Labels, value: float) -> None:
        self._family(name, "gauge", help).append(_sample(name, labels, value))

    def counter(self, name: str, help: str, labels: Labels, value: float) -> None:
        name += "_total"
        self._family(name, "counter", help).append(_sample(name, labels, value))

    def histogram(
        self, name: str, help: str, labels: Labels, up_to: Iterable[tuple[float, int]], total: float
    ) -> None:
        """`up_to` has cumulative counts, and ends with infinity's."""
        lines, count = self._family(name, "histogram", help), 0
        for bound, count in up_to:
            edge = f"{bound:g}".replace("inf", "+Inf")
            lines.append(_sample(f"{name}_bucket", {**labels, "le": edge}, count))
        lines += [_sample(f"{name}_sum", labels, total), _sample(f"{name}_count", labels, count)]

    def text(self) -> str:
        return "".join(itertools.chain.from_iterable(self._lines.values()))

    def _family(self, name: str, kind: str, help: str) -> list[str]:
        if name not in self._lines:
            self._lines[name] = [f"# HELP execsvc_{name} {help}\n# TYPE execsvc_{name} {kind}\n"]
        return self._lines[name]


def _sample(name: str, labels: Labels, value: float) -> str:
    pairs = ",".join(f'{key}="{str(each).translate(_ESCAPES)}"' for key, each in labels.items())
    return f"execsvc_{name}{{{pairs}}} {value + 0}\n" if pairs else f"execsvc_{name} {value + 0}\n"


def _add_model(page: _Page, model: Model) -> None:
    ready = model.state == "ready"
    page.gauge("model_ready", "1 if the model takes requests.", {"model": model.name}, ready)
    for version, counted in model.statistics.items():
        _add_statistics(page, {"model": model.name, "version": version}, counted)
    for version, deployment in model.versions.items():
        stats = deployment.stats()
        for key, help in _MODEL_GAUGES.items():
            page.gauge(f"model_{key}", help, {"model": model.name, "version": version}, stats[key])


def _add_statistics(page: _Page, labels: Labels, counted: Statistics) -> None:
    for key, help in _MODEL_COUNTERS.items():
        page.counter(f"model_{key}", help, labels, getattr(counted, key))
    for code, count in counted.failures.items():
        page.counter("model_errors", "Requests that failed.", {**labels, "code": code}, count)
    for name, help, times in (
        ("model_queue_seconds", "Time from arrival to the start of the run.", counted.queue_time),
        ("model_run_seconds", "Time that each batch ran.", counted.run_time),
    ):
        bounds = (*SECONDS_BOUNDS, float("inf"))
        up_to = zip(bounds, itertools.accumulate(times.counts), strict=True)
        page.histogram(name, help, labels, up_to, times.total)
    runs = counted.runs.items()
    sizes = [
        (bound, sum(count for rows, count in runs if rows <= bound))
        for bound in (*_ROW_BOUNDS, float("inf"))
    ]
    total = sum(rows * count for rows, count in runs)
    page.histogram("model_batch_rows", "Rows in each batch.", labels, sizes, total)


def _add_queues(page: _Page, daemon: Daemon) -> Steps[None]:
    for number, (name, queue) in enumerate(list(daemon.queues.directory.by_name.items()), 1):
        _add_queue(page, {"queue": name}, queue)
        if number % _QUEUES_PER_TURN == 0:
            others_served = Event()
            daemon.reactor.soon(others_served.set)
            yield others_served


def _add_queue(page: _Page, labels: Labels, queue: HostedQueue) -> None:
    stats, highest = queue.core.stats(), _HIGHEST.setdefault(queue, Counter())
    for key, help in _QUEUE_GAUGES.items():
        if stats.get(key) is not None:
            page.gauge(f"queue_{key}", help, labels, stats[key])
    for key in queue.core.counts:
        highest[key] = max(highest[key], stats[key])
        page.counter(f"queue_{key}", f"Items counted as {key}.", labels, highest[key])


def _add_connections(page: _Page, commons: Commons) -> None:
    clients, strangers = commons.daemon.clients, commons.strangers
    counts = Counter(native=0, http=0, grpc=0)
    counts.update(client.front for client in clients.all)
    for front, count in counts.items():
        page.gauge("connections", "Those counted against max_connections.", {"front": front}, count)
    limit = commons.daemon.allowances.connections.whole.limit
    page.gauge("connections_limit", "The max_connections in force.", {}, limit)
    for setting, count in clients.refusals.items():
        page.counter("limit_refusals", "Refusals at a limit.", {"setting": setting}, count)
    page.gauge("http_strangers", "HTTP connections not yet admitted.", {}, len(strangers))
    page.counter("http_strangers_evicted", "Those closed to make room.", {}, strangers.evicted)


def _add_pipes(page: _Page, daemon: Daemon) -> None:
    for name, stats in daemon.pipes.stats().items():
        labels = {"pipe": name}
        page.counter("pipe_forwarded", "Results put in the sink.", labels, stats["forwarded"])
        page.counter("pipe_failed", "Items that failed.", labels, stats["failed"])
        page.gauge("pipe_in_flight", "Items on their way.", labels, stats["in_flight"])
        for state in dict.fromkeys((*_PIPE_STATES, stats["state"])):
            is_in = state == stats["state"]
            page.gauge("pipe_state", "1 for the state it is in.", {**labels, "state": state}, is_in)


def _add_streams(page: _Page, daemon: Daemon) -> None:
    """In sum, since streams have no names and are often short-lived."""
    parties = (party for each in daemon.connections for party in each.parties.values())
    executors = [party.executor for party in parties if isinstance(party, Stream)]
    accepted = sum(each.accepted for each in executors)
    pending = accepted - sum(each.finished for each in executors)
    failed = sum(each.poison is not None for each in executors)
    page.gauge("streams", "Open streams.", {}, len(executors))
    page.gauge("streams_failed", "Open streams that an error has stopped.", {}, failed)
    page.gauge("stream_nodes_accepted", "Nodes that the open streams have taken.", {}, accepted)
    page.gauge("stream_nodes_pending", "Nodes that have not finished.", {}, pending)


def _add_cluster(page: _Page, cluster: Cluster) -> None:
    stats = cluster.stats()
    for key, (name, help) in _RENDEZVOUS_GAUGES.items():
        page.gauge(f"rendezvous_{name}", help, {}, stats["rendezvous"][key])
    for key, help in _CLUSTER_GAUGES.items():
        if key in stats:
            page.gauge(f"cluster_{key}", help, {}, stats[key])
    # Only the leader's word counts, and a series on every worker would grow with their square.
    if cluster.leader is not None and cluster.settings.name is not None:
        for name, worker in cluster.view.workers.items():
            page.gauge("cluster_worker_alive", "0 if it is lost.", {"worker": name}, worker.alive)


def _add_file_cache(page: _Page, stats: Mapping[str, int]) -> None:
    for key, help in _FILE_CACHE_COUNTERS.items():
        page.counter(f"file_cache_{key}", help, {}, stats[key])
    page.gauge("file_cache_used_bytes", "Bytes of cached blocks.", {}, stats["bytes"])
    page.gauge("file_cache_limit_bytes", "The setting file_cache_bytes.", {}, stats["limit"])
