"""Each kind of answer that once got through to the caller as a bare Python error."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import pytest

import execsvc
from execsvc.items.codec import encode


@pytest.fixture
def answering(monkeypatch):
    """Returns a client whose daemon answers one call with `reply`, and all others properly."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from scripts.fuzzing import mock_daemon

    proper = mock_daemon.replies_to
    with contextlib.ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        mock = mock_daemon.MockDaemon(Path(folder), cleanup)

        def connect(call, *replies):
            def replies_to(message, seen):
                if message[0] != call:
                    return proper(message, seen)
                return [[name, message[1], *fields] for name, *fields in replies]

            monkeypatch.setattr(mock_daemon, "replies_to", replies_to)
            return cleanup.enter_context(execsvc.connect(mock.target, auth="secret"))

        yield connect


ITEM = {"x": np.ones((2, 3), "f4"), "y": np.ones(2)}
LARGE = ITEM | {"y": np.ones(9000)}
PACKED = [encode(7).layout, encode(7).tobytes()]


def put_and_flush(svc):
    with svc.queue("q").writer(window=1) as writer:
        writer.put(ITEM)
        writer.put(ITEM)


def run_a_node(svc):
    stream = svc.stream()
    stream.tensor(1)
    stream.sync()


def read(svc):
    return svc.queue("q").reader().get()


@pytest.mark.parametrize(
    ("call", "reply", "use"),
    [
        ("stats", ["ok", 1], lambda svc: svc.stats()),
        ("queue.list", ["ok", [1]], lambda svc: svc.queues()),
        ("queue.open", ["ok", {"id": 1}], lambda svc: svc.queue("q")),
        ("queue.stats", ["ok", {}], lambda svc: svc.queue("q").size()),
        ("queue.peek", ["items", 0, [[*PACKED, "a"]], True], lambda svc: svc.queue("q").peek()),
        ("dequeue", ["ok", None], lambda svc: svc.queue("q").dequeue()),
        ("dequeue", ["items", 1, [PACKED], True], lambda svc: svc.queue("q").dequeue_batch(2)),
        ("lease", ["items", 0, [], True], lambda svc: svc.queue("q").lease()),
        ("lease.ack", ["ok", 1], lambda svc: svc.queue("q").lease().ack()),
        ("cell.set", ["ok", {}], lambda svc: svc.latest("c").set(1)),
        ("cell.get", ["items", 0, [PACKED], True], lambda svc: svc.latest("c").get()),
        ("model.open", ["ok", {"version": 1}], lambda svc: svc.model("m")),
        ("infer", ["ok", None], lambda svc: svc.model("m").infer(ITEM)),
        ("model.serve", ["ok", None], lambda svc: svc.serve("m", lambda inputs: inputs)),
        ("slot.request", ["slot", 2**17, [2**40], []], lambda svc: svc.queue("q").enqueue(LARGE)),
        ("put", ["confirm", "a", 0], put_and_flush),
        ("node.tensor", ["progress", 1, None, 0, None], run_a_node),
        ("stream.sync", ["ok", "why"], run_a_node),
        ("reader.open", ["ok", [0, 8, 1]], read),
        ("reader.want", ["items", 5, [PACKED], False], read),
        ("reader.want", ["items.run", 0, PACKED[0], 0, b"", False], read),
        ("reader.want", ["items.run", 0, PACKED[0], 2, b"odd", False], read),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_answer_ends_the_connection_and_the_next_call_makes_another(
    answering, call, reply, use
):
    svc = answering(call, reply)
    with pytest.raises(execsvc.UnavailableError, match=r"malformed|cannot handle"):
        use(svc)
    assert svc.ping() > 0


@pytest.mark.parametrize(
    ("call", "use"),
    [
        ("dequeue", lambda svc: svc.queue("q").dequeue()),
        ("dequeue", lambda svc: svc.queue("q").dequeue_batch(1)[0]),
        ("reader.want", read),
    ],
)
def test_fields_that_a_later_daemon_adds_to_an_item_are_ignored(answering, call, use):
    assert use(answering(call, ["items", 0, [[*PACKED, "new"]], True])) == 7


@pytest.mark.slow
def test_a_writer_refuses_an_item_past_max_nesting_and_goes_on():
    with execsvc.connect("local", max_nesting=2) as svc:
        queue = svc.queue("q")
        with queue.writer() as writer:
            with pytest.raises(execsvc.ResourceExhaustedError, match=r"3 deep.*max_nesting is 2"):
                writer.put([[[1]]])
            writer.put([[1]])
        assert queue.dequeue() == [[1]]
