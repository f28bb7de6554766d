"""The cluster's calls that both faces bind. What they do loads on first use."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Self

from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.tokens import BaseToken
from execsvc_client.net.endpoint import Endpoint

if TYPE_CHECKING:
    from execsvc.cluster.view import ClusterView
    from execsvc_client.cluster.core import ClusterCore


class _Calls:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def _core(self, timeout: float | None, cancel: BaseToken | None) -> "ClusterCore":
        from execsvc_client.cluster.core import ClusterCore

        return ClusterCore(self._endpoint, Limits(timeout, cancel))


class KeyValueCalls(_Calls):
    def _set(
        self,
        key: str,
        value: bytes | str,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[None]:
        """Set a key once. A second time is `AlreadyExistsError`."""
        return self._core(timeout, cancel).set(key, value)

    def _get(
        self, key: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[bytes | str]:
        """Wait until the key is set, and return its value."""
        return self._core(timeout, cancel).get(key)

    def _delete(
        self, key: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Delete a key, if it is set."""
        return self._core(timeout, cancel).delete(key)

    def _list(
        self, prefix: str = "", *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[list[str]]:
        """Return the keys that begin with `prefix`, sorted."""
        return self._core(timeout, cancel).keys(prefix)


class ClusterCalls(_Calls):
    def _barrier(
        self,
        name: str,
        parties: int | Collection[str],
        *,
        party: str | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[None]:
        """Wait for that many callers, or for those of these names. `party` is this one's name."""
        return self._core(timeout, cancel).barrier(name, parties, party)

    def _workers(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[list[str]]:
        """Return the names of the live workers, the leader among them."""
        return self._core(timeout, cancel).workers()

    def _cluster_view(
        self,
        *,
        newer_than: int | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps["ClusterView"]:
        """Return every worker's address, incarnation and state, or wait for a later version."""
        return self._core(timeout, cancel).view(newer_than)

    def _update_cluster(
        self,
        *,
        remove: Iterable[str] = (),
        reset: bool = False,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps["ClusterView"]:
        """Remove workers. Only `reset` clears the keys, barriers and rendezvous."""
        return self._core(timeout, cancel).update(remove, reset)

    def _check_alive(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[bool]:
        """Ping a worker now, from this daemon, for 2 s or `timeout`."""
        return self._core(timeout, cancel).check_alive(name)

    def _worker(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[Self]:
        """Return a client of that worker, closed with this one. `timeout` waits for its join."""
        endpoint = yield from self._core(timeout, cancel).worker(name)
        return type(self)(endpoint)

    def _abort_step(
        self,
        step: int,
        reason: str | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[None]:
        """On every worker, fail the step's receives and sends, and free its tensors."""
        return self._core(timeout, cancel).abort_step(step, reason)

    def _reset_rendezvous(
        self,
        step: int | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[None]:
        """On every worker, make the global rendezvous or a step as new. Waiting receives fail."""
        return self._core(timeout, cancel).reset_rendezvous(step)
