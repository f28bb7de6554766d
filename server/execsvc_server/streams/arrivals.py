"""Hands an array that another daemon sent to the program that fetches it, with no copy.

Tensors in the daemon never change, and a fetched array is writable. So the program gets the very
slot only if nothing in the daemon can see it any more, which the end of the last reference shows.
"""

import weakref
from typing import Any

import numpy as np

from execsvc.items.codec import decode
from execsvc_server.memory.payload import Payload, owned_array
from execsvc_server.net.calls import Call
from execsvc_server.runtime.jobs import DECIDED, Event, Steps
from execsvc_server.streams.values import Value


class Arrival:
    """The owner of such an array. Every view of the array keeps it alive too."""

    __slots__ = ("__weakref__", "array", "payload")
    array: "weakref.ref[Any]"

    def __init__(self, payload: Payload) -> None:
        self.payload = payload


def unpack(payload: Payload) -> tuple[Any, object]:
    """Return the item, and what it lives on. Nobody else may have the payload."""
    if payload.offset is None:
        return payload.decode(), payload.owner
    arrival = Arrival(payload)
    item = decode(payload.layout, owned_array(memoryview(payload.data), arrival))
    if type(item) is not np.ndarray:
        return item, payload.owner
    arrival.array = weakref.ref(item)
    return item, arrival


def has_arrived(value: Value) -> bool:
    return type(value.owner) is Arrival and value.owner.array() is value.data


def hand_over(call: Call, value: Value) -> Steps[Payload]:
    """Pack a value that `has_arrived`. The caller must let go of it."""
    assert isinstance(value.owner, Arrival)
    yield DECIDED
    # The message that frees the handle may be just behind the fetch.
    read = Event()
    call.connection.reactor.soon(read.set)
    yield read
    payload, arrival = value.owner.payload, weakref.ref(value.owner)
    del value
    if (kept := arrival()) is None:
        return payload
    # Through the arrival, so that no other fetch is handed the slot during this copy.
    item = decode(payload.layout, owned_array(memoryview(payload.data), kept))
    return (yield from call.pack(item))
