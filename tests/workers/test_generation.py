import os
import signal

import numpy as np
import pytest

import execsvc
from support.processes import Child
from support.waiting import eventually, in_background, wait_for_stats


@pytest.fixture
def note(tmp_path):
    """The generator's finally block writes here whether it was cancelled."""
    return tmp_path / "note"


def text_at(path):
    eventually(path.exists)
    return path.read_text()


def test_parts_come_in_order_and_then_end(lab, note):
    with lab.generate({}, {"count": 20, "note": str(note)}) as parts:
        assert [str(part["word"]) for part in parts] == [f"w{n}" for n in range(20)]
    assert text_at(note) == "False"


def test_generations_take_turns_part_by_part(lab, note):
    with lab.generate({}, {"count": 4, "stall_at": 0, "note": str(note)}) as first:
        reading = in_background(list, first)
        text_at(note.with_suffix(".stalled"))
        with lab.generate({}, {"count": 4}) as second:
            also_reading = in_background(list, second)
            wait_for_stats(lab, generating=2)
            note.with_suffix(".go").touch()
            turns = [[int(p["turn"]) for p in each.result()] for each in (reading, also_reading)]
    assert turns[1][0] < turns[0][2]
    assert (np.diff(turns[0][1:]).tolist(), np.diff(turns[1][:3]).tolist()) == ([2, 2], [2, 2])


def test_a_slow_reader_stalls_only_its_own_generation(lab):
    before = lab.stats()["parts"]
    with lab.generate({}) as slow:
        next(slow)
        with lab.generate({}, {"count": 100}) as quick:
            assert len(list(quick)) == 100
        assert lab.infer({"x": np.ones(1)})["y"].tolist() == [2]
        assert lab.stats()["parts"] - before < 110
        assert next(slow)["index"] == 1


def test_leaving_the_block_runs_the_generators_finally(lab, note):
    with lab.generate({}, {"note": str(note)}) as parts:
        next(parts)
    assert text_at(note) == "True"
    wait_for_stats(lab, generating=0)


def test_cancelled_turns_true_while_the_generator_runs(svc, lab, note):
    token = svc.cancel_token()
    with lab.generate({}, {"stall_at": 0, "note": str(note)}, cancel=token) as parts:
        reading = in_background(list, parts)
        text_at(note.with_suffix(".stalled"))
        token.cancel()
        assert isinstance(reading.exception(), execsvc.CancelledError)
    assert text_at(note) == "True"


def test_a_deadline_stops_a_generator_in_mid_part(lab, note):
    with (
        pytest.raises(execsvc.DeadlineExceededError),
        lab.generate({}, {"stall_at": 1, "note": str(note)}, timeout=0.5) as parts,
    ):
        list(parts)
    assert text_at(note) == "True"


def test_an_exception_follows_the_parts_before_it(lab):
    with lab.generate({}, {"fail_at": 2}) as parts:
        assert [next(parts)["index"] for _ in range(2)] == [0, 1]
        with pytest.raises(execsvc.InternalError, match="RuntimeError: out of words"):
            next(parts)


def test_a_reader_that_dies_frees_its_generator(lab, target, note):
    def read(target, note):
        with execsvc.connect(target).model("lab").generate({}, {"note": note}) as parts:
            print(next(parts)["word"])
            input()

    with Child(read, target, str(note)) as child:
        child.expect("w0")
        child.kill()
        assert text_at(note) == "True"


@pytest.mark.slow
def test_a_worker_that_dies_fails_its_generations(load, note):
    model = load()
    with model.generate({}, {"stall_at": 1, "note": str(note)}) as parts:
        next(parts)
        os.kill(int(text_at(note.with_suffix(".stalled"))), signal.SIGKILL)
        with pytest.raises(execsvc.UnavailableError, match="SIGKILL"):
            next(parts)
    with model.generate({}, {"count": 2}) as parts:
        assert len(list(parts)) == 2
