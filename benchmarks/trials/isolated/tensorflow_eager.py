"""Small ops through TensorFlow's remote eager execution, asynchronous for the chain."""

from functools import partial
from multiprocessing.synchronize import Barrier

from benchmarks.trials.measuring import Effort, Figures, WrongResult
from benchmarks.trials.payloads import Array
from benchmarks.trials.processes import SPAWN, run_together
from benchmarks.trials.small_ops import START, STEP, time_small_ops

# Every port is free in a new network namespace.
ADDRESS = "127.0.0.1:7400"
REMOTE_DEVICE = "/job:worker/replica:0/task:0/device:CPU:0"


def measure(effort: Effort) -> Figures:
    both = SPAWN.Barrier(2)
    _, figures = run_together(partial(_serve, both), partial(_call, effort, both))
    return figures


def _serve(both: Barrier) -> None:
    # Imported in each party, so that their parent does not spend seconds on it too.
    import tensorflow as tf

    tf.distribute.Server({"worker": [ADDRESS]}, job_name="worker", task_index=0)
    both.wait()
    both.wait()


def _call(effort: Effort, both: Barrier) -> Figures:
    import tensorflow as tf

    both.wait()
    tf.config.experimental_connect_to_host(ADDRESS, job_name="worker")
    with tf.device(REMOTE_DEVICE):
        start, step = tf.identity(START), tf.identity(STEP)
        # The raw op skips the Python dispatch of tf.add.
        add = tf.raw_ops.AddV2
        devices = {tensor.backing_device for tensor in (start, step, add(x=start, y=step))}
        if devices != {REMOTE_DEVICE}:
            raise WrongResult(f"the tensors are on {devices}, not in the server")

        def add_and_fetch() -> Array:
            return add(x=start, y=step).numpy()

        def run_chain(length: int) -> Array:
            tf.config.experimental.set_synchronous_execution(False)
            total = start
            for _ in range(length):
                total = add(x=total, y=step)
            result = total.numpy()
            tf.config.experimental.set_synchronous_execution(True)
            return result

        figures = time_small_ops(effort, add_and_fetch, run_chain)
    both.wait()
    return figures
