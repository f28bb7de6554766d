"""The cluster's calls on the blocking face."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Self

from execsvc_client.blocking.driver import run
from execsvc_client.core.tokens import BaseToken
from execsvc_client.net.base_client import BaseClient, cluster_core
from execsvc_client.net.endpoint import Endpoint

if TYPE_CHECKING:
    from execsvc.cluster.view import ClusterView


class KeyValueStore:
    """Small configuration on the cluster's leader."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def set(
        self,
        key: str,
        value: bytes | str,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Set a key once. A second time is `AlreadyExistsError`."""
        run(cluster_core(self._endpoint, timeout, cancel).set(key, value))

    def get(
        self, key: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> bytes | str:
        """Wait until the key is set, and return its value."""
        return run(cluster_core(self._endpoint, timeout, cancel).get(key))

    def delete(
        self, key: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> None:
        """Delete a key, if it is set."""
        run(cluster_core(self._endpoint, timeout, cancel).delete(key))

    def list(
        self, prefix: str = "", *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> list[str]:
        """Return the keys that begin with `prefix`, sorted."""
        return run(cluster_core(self._endpoint, timeout, cancel).keys(prefix))


class ClusterCalls(BaseClient):
    @property
    def kv(self) -> KeyValueStore:
        return KeyValueStore(self._endpoint)

    def barrier(
        self,
        name: str,
        parties: int | Collection[str],
        *,
        party: str | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Wait for that many callers, or for those of these names. `party` is this one's name."""
        run(cluster_core(self._endpoint, timeout, cancel).barrier(name, parties, party))

    def workers(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> list[str]:
        """Return the names of the live workers, the leader among them."""
        return run(cluster_core(self._endpoint, timeout, cancel).workers())

    def cluster_view(
        self,
        *,
        newer_than: int | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> "ClusterView":
        """Return every worker's address, incarnation and state, or wait for a later version."""
        return run(cluster_core(self._endpoint, timeout, cancel).view(newer_than))

    def update_cluster(
        self,
        *,
        remove: Iterable[str] = (),
        reset: bool = False,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> "ClusterView":
        """Remove workers. Only `reset` clears the keys, barriers and rendezvous."""
        return run(cluster_core(self._endpoint, timeout, cancel).update(remove, reset))

    def check_alive(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> bool:
        """Ping a worker now, from this daemon, for 2 s or `timeout`."""
        return run(cluster_core(self._endpoint, timeout, cancel).check_alive(name))

    def worker(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Self:
        """Return a client of that worker, closed with this one. `timeout` waits for its join."""
        return type(self)(run(cluster_core(self._endpoint, timeout, cancel).worker(name)))

    def abort_step(
        self,
        step: int,
        reason: str | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """On every worker, fail the step's receives and sends, and free its tensors."""
        run(cluster_core(self._endpoint, timeout, cancel).abort_step(step, reason))

    def reset_rendezvous(
        self,
        step: int | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """On every worker, make the global rendezvous or a step as new. Waiting receives fail."""
        run(cluster_core(self._endpoint, timeout, cancel).reset_rendezvous(step))
