"""This daemon's links to the others: one for each worker, made when it is first needed."""

from collections.abc import Sequence

from execsvc.address import Address, parse_address
from execsvc.cluster.view import Worker
from execsvc_client.net.credentials import Credentials
from execsvc_client.net.dial import Route
from execsvc_server.cluster.link import PeerLink
from execsvc_server.memory.budget import Budget
from execsvc_server.runtime.jobs import Steps
from execsvc_server.runtime.reactor import Reactor
from execsvc_server.settings import Settings


class Peers:
    def __init__(self, settings: Settings, reactor: Reactor, budget: Budget) -> None:
        self._credentials = Credentials(
            auth=settings.auth,
            tls_ca=settings.tls_ca or settings.tls_client_ca,
            tls_cert=settings.tls_cert,
            tls_key=settings.tls_key,
        )
        self._keep_alive = settings.keep_alive
        self._reactor = reactor
        self._budget = budget
        self._links: dict[tuple[str, int], PeerLink] = {}

    def __len__(self) -> int:
        return sum(link.failure is None for link in self._links.values())

    def dial(
        self, addresses: Sequence[Address], label: str, meant: Worker | None = None
    ) -> PeerLink:
        """Return a link that nobody else uses."""
        route = Route(tuple(addresses), self._credentials, self._keep_alive, shared_memory=False)
        return PeerLink(self._reactor, route, self._budget, label, meant)

    def at_hand(self, worker: Worker) -> PeerLink | None:
        link = self._links.get((worker.name, worker.incarnation))
        return None if link is None or link.failure is not None or link.facts is None else link

    def open(self, worker: Worker) -> Steps[PeerLink]:
        """Return the shared link to this very incarnation."""
        key = (worker.name, worker.incarnation)
        link = self._links.get(key)
        if link is None or link.failure is not None:
            self._links = {key: each for key, each in self._links.items() if not each.failure}
            label = f"worker {worker.name!r} at {worker.address}"
            link = self._links[key] = self.dial([parse_address(worker.address)], label, worker)
        yield from link.opened()
        return link

    def close(self) -> None:
        for link in list(self._links.values()):
            link.close()
