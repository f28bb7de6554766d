"""Takes values off their devices, for whatever needs them in the host's memory."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from execsvc_server.devices.places import Resident
from execsvc_server.runtime.jobs import Steps, in_thread
from execsvc_server.runtime.scheduler import Workers
from execsvc_server.streams.values import Value

T = TypeVar("T")


def host_item(value: Value) -> Any:
    """It lives on `value.owner`. Unless the value `is_at_hand`, this needs a thread."""
    return value.data.to_host() if type(value.data) is Resident else value.data


def is_at_hand(value: Value) -> bool:
    return type(value.data) is not Resident or value.data.is_at_hand


def with_host_items(values: Iterable[Value], work: Callable[[], T], workers: Workers) -> Steps[T]:
    """Do `work`, which calls `host_item` on these values, wherever that may be done."""
    return work() if all(map(is_at_hand, values)) else (yield from in_thread(workers, work))


def wait_for_item(value: Value, workers: Workers) -> Steps[Any]:
    yield from value.wait()
    return (yield from with_host_items([value], lambda: host_item(value), workers))
