"""A scheduler whose callbacks, threads and clock move only when a test moves them."""

from collections import deque

from execsvc_server.runtime.timers import Timers


class SteppedScheduler:
    trace = None

    def __init__(self):
        self.now = 0
        self.timers = Timers()
        self.callbacks = deque()
        self.threads = deque()

    def soon(self, callback):
        self.callbacks.append(callback)

    post = soon

    def later(self, seconds, callback):
        return self.timers.add(self.now + seconds, callback)

    def in_thread(self, work, then):
        self.threads.append((work, then))

    def run_thread(self):
        """Run the oldest thread to its end. What it posts waits in `callbacks`."""
        work, then = self.threads.popleft()
        work()
        self.post(then)

    def run_callbacks(self):
        while self.callbacks:
            self.callbacks.popleft()()

    def run_everything(self):
        self.run_callbacks()
        while self.threads:
            self.run_thread()
            self.run_callbacks()

    def pass_time(self, seconds):
        self.now += seconds
        for callback in self.timers.due(self.now):
            callback()
