"""How much memory this process may really use."""

import os
from collections.abc import Iterator


def usable_memory(root: str = "/") -> int:
    """Return the machine's memory in bytes, or the tightest cgroup limit if that is less.

    `root` is where /proc and /sys are found.
    """
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _limit_files(root):
        text = _read_or_empty(path)
        if text.isdigit():  # An unlimited group says "max".
            limits.append(int(text))
    return min(limits)


def _limit_files(root: str) -> Iterator[str]:
    for line in _read_or_empty(os.path.join(root, "proc/self/cgroup")).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:
            mount, filename = "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, filename = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        # Every ancestor's limit binds too, and a container sees its own group as the top one.
        parts = group.strip("/").split("/")
        for depth in range(len(parts) + 1):
            yield os.path.join(root, mount, *parts[:depth], filename)


def _read_or_empty(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""
