"""The components of a parallel device that are on other workers, as in "worker-1/cpu:0"."""

from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc_client.net.endpoint import Endpoint


def split_device(device: Any, own_name: str) -> tuple[str | None, Any]:
    """Return the worker, unless it is this one, and its own name for the device."""
    if not isinstance(device, str) or "/" not in device:
        return None, device
    worker, _, local = device.partition("/")
    return None if worker == own_name else worker, local


def found_earlier(endpoint: Endpoint, worker: str) -> Endpoint:
    """Making a parallel device never waits on the async face, and finding a worker does."""
    for (name, _), found in reversed(endpoint.workers.items()):
        if name == worker:
            return found
    raise InvalidArgumentError(
        f"this client has not reached worker {worker!r:.80}; "
        f"first `await svc.worker({worker!r:.80})`"
    )
