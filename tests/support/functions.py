"""Python functions to trace, and ways to look at what became of them."""

import numpy as np


class Counted:
    """Counts how often it is traced."""

    def __init__(self, python):
        self.python = python
        self.traces = 0

    def __call__(self, *args, **kwargs):
        self.traces += 1
        return self.python(*args, **kwargs)


def listed(handle):
    return handle.result(timeout=20).tolist()


def calls_of(svc, label):
    return sum(entry["calls"] for entry in svc.cache_stats()["functions"].get(label, []))


def slow_input():
    return np.eye(1000)


def endless(x):
    """Minutes of work on `slow_input()`, in steps of some hundredths of a second."""
    for _ in range(3000):
        x = x @ x
    return x[0, 0]
