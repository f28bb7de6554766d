"""Small steps that the tests of leases and kinds share."""

import numpy as np
import pytest

import execsvc

BRIEF = 0.02
"""A ttl, delay or timeout that a test waits out."""

LARGE = 200_000
"""Bytes that travel in shared memory."""


def filled(value, nbytes=LARGE):
    return np.full(nbytes, value, np.uint8)


def drain(q):
    """Take all that is stored now."""
    items = []
    while True:
        try:
            items.append(q.dequeue(timeout=0))
        except (execsvc.DeadlineExceededError, execsvc.QueueClosedError):
            return items


def counts(q, *names):
    stats = q.stats()
    return tuple(stats[name] for name in names)


def still_waits(call, *arguments):
    with pytest.raises(execsvc.DeadlineExceededError):
        call(*arguments, timeout=BRIEF)


def dead_letters_of(svc, q):
    return svc.queue(q.dead_letter, create=False)


def churn(svc, name):
    """Overwrite any shared memory that is free for items of size LARGE."""
    q = svc.queue(f"{name}-churn")
    for _ in range(12):
        q.enqueue(filled(0))
    q.delete()
