"""Holds a stream still, so that a test decides what is unfinished and for how long."""

import uuid

from support.waiting import eventually


def new_queue(svc, **settings):
    return svc.queue(f"queue-{uuid.uuid4().hex[:12]}", **settings)


class Gate:
    """A running node that waits on an empty queue. Its handle is `.node`."""

    def __init__(self, svc, stream, **limits):
        self.queue = new_queue(svc)
        self.node = stream.dequeue(self.queue, **limits)
        eventually(lambda: self.queue.stats()["waiting_dequeues"] == 1)

    def open(self, item=None):
        self.queue.enqueue(item)
