"""Targets with a planted fault each, which strikes at one input in ten."""

import os
import signal
import threading

from execsvc.errors import InternalError, InvalidArgumentError
from scripts.fuzzing.target import Target


class Refuses(Target):
    def generate(self, random):
        return random.randrange(1000)

    def run(self, case):
        if case % 10 == 0:
            self.strike(case)

    def strike(self, case):
        raise InvalidArgumentError("a fair refusal")


class Raises(Refuses):
    def strike(self, case):
        raise KeyError(case)


class IsInternal(Refuses):
    def strike(self, case):
        raise InternalError("a bug")


class Hoards(Refuses):
    def strike(self, case):
        bytes(2**32)


class Crashes(Refuses):
    def strike(self, case):
        os.kill(os.getpid(), signal.SIGSEGV)


class Hangs(Refuses):
    def strike(self, case):
        threading.Event().wait()
