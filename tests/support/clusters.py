"""Clusters of real daemons, which talk to each other over TCP on loopback."""

import contextlib
import os
import signal

import execsvc
from support.daemons import PATIENCE, DaemonProcess
from support.waiting import eventually, in_background


class ClusterProcesses:
    """A leader called "worker-0", and whichever workers are added. All of them get `flags`."""

    def __init__(self, *flags):
        self._flags = flags
        self._started = contextlib.ExitStack()
        self.daemons = {}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._started.close()

    def __getitem__(self, name):
        return self.daemons[name]

    @property
    def leader(self):
        return self.daemons["worker-0"]

    def add(self, *flags, name=None):
        """Start the leader, or else a worker, and wait until it has joined."""
        name = name or f"worker-{len(self.daemons)}"
        join = ("--join", self.leader.tcp) if self.daemons else ()
        daemon = DaemonProcess("--name", name, *join, *self._flags, *flags)
        self.daemons[name] = self._started.enter_context(daemon)
        if join:
            daemon.wait_for_log("joined the cluster")
        return daemon

    def restart(self, name):
        self[name].restart()
        if self[name] is not self.leader:
            self[name].wait_for_log("joined the cluster")

    def freeze(self, name):
        """Stop it in its tracks, and wait until it has stopped."""
        os.kill(self[name].pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self[name].pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self, name):
        os.kill(self[name].pid, signal.SIGCONT)

    def connect(self, name="worker-0", **options):
        """Return a client with shared memory, which is closed with the cluster."""
        return self._started.enter_context(execsvc.connect(self[name].unix, **options))


def wait_for_view(svc, condition):
    """Return the first of the leader's views that meets `condition`."""
    view = svc.cluster_view(timeout=PATIENCE)
    while not condition(view):
        view = svc.cluster_view(newer_than=view.version, timeout=PATIENCE)
    return view


def waiters(svc):
    """How many receives wait on this daemon, and on a leader also gets and barrier parties."""
    stats = svc.stats()["cluster"]
    return stats.get("waiting", 0) + stats["rendezvous"]["waiting"]


def waiting(svc, function, *args, **kwargs):
    """Like `in_background`, but return only once the call counts in `waiters(svc)`."""
    before = waiters(svc)
    outcome = in_background(function, *args, **kwargs)
    eventually(lambda: outcome.done() or waiters(svc) > before)
    assert not outcome.done(), f"it did not wait: {outcome.exception() or outcome.result()!r}"
    return outcome


def receiving(svc, key, **options):
    """Return the future of a receive on a new stream, once it waits in the daemon."""
    return waiting(svc, lambda: svc.stream().recv(key, **options).result())
