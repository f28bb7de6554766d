"""The one model of these tests."""

import os
import time

import numpy as np

HOLD, FAIL = -1, -2


def wait_for_gate():
    while not os.path.exists(os.environ["GATE"]):
        time.sleep(0.002)


class Model:
    """Returns `n` zeros, unless `n` is HOLD or FAIL."""

    def __init__(self, config):
        pass

    def __call__(self, inputs):
        n = int(inputs["n"].flat[0])
        if n == HOLD:
            wait_for_gate()
        if n == FAIL:
            raise RuntimeError("told to fail")
        return {"zeros": np.zeros((1, max(n, 1)), "u1")}

    def generate(self, inputs, context):
        yield {"word": ["first"]}
        wait_for_gate()
        yield {"word": ["last"]}
