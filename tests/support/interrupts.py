"""A client that is interrupted at random moments."""

import itertools
import json
import signal
import sys

import numpy as np

import execsvc
from support.processes import Child


def work_under_fire(q, target, kind, size, count):
    """Prints the steps that returned, and how many were interrupted.

    A strike between a call's return and the line that stores its result would lose an item in
    the test itself. So `extend(map(...))` stores it without running any Python in between, and
    the handler holds its fire in this function's own frame. It does so between steps too, since a
    signal that another thread received can be handled after the timer has been stopped.
    """
    import functools
    import json
    import operator
    import random

    own_frame, done, strikes, in_step = sys._getframe(), [], 0, False

    def strike(_number, frame):
        if in_step and frame is not own_frame:
            raise KeyboardInterrupt

    svc = execsvc.connect(target)
    q, s = svc.queue(q), svc.stream(in_flight=8)
    session = q.reader() if kind == "get" else q.writer() if kind == "put" else None
    items = (np.full(size, number) for number in range(count))
    if kind in ("dequeue", "get"):
        steps = itertools.repeat(q.dequeue if kind == "dequeue" else session.get)
    elif kind in ("enqueue", "put"):
        steps = (functools.partial(session.put if session else q.enqueue, item) for item in items)
    elif kind == "submit":
        submit = svc.model("scaler").submit

        def negate_twice(inputs):
            calls = [submit(inputs) for _ in range(2)]
            return [-call.result()["negated"][0] for call in reversed(calls)][-1]

        steps = (functools.partial(negate_twice, {"x": item.astype("f4")[None]}) for item in items)
    else:
        steps = (lambda item=item: s.run("negative", -s.tensor(item)).result() for item in items)

    signal.signal(signal.SIGALRM, strike)
    for number, step in enumerate(steps):
        results = []
        try:
            signal.setitimer(signal.ITIMER_REAL, 10 ** random.uniform(-5.5, -2.7))
            try:
                in_step = True
                results.extend(map(operator.call, (step,)))
            finally:
                in_step = False
                signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            strikes += 1
        except execsvc.QueueClosedError:
            break
        if results:
            done.append(number if results[0] is None else int(results[0][-1]))
            assert kind not in ("run", "submit") or done[-1] == number
    if session:
        session.close()
    s.sync()
    print(json.dumps([done, strikes]))


def run_under_fire(svc, q, kind, size, count):
    with Child(work_under_fire, q.name, svc.target, kind, size, count) as child:
        done, strikes = json.loads(child.line())
        child.finish()
    assert done
    assert strikes >= 5
    return done
