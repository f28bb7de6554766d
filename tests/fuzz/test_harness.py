"""The fuzzer can fail, and says how to fail again."""

import re

import pytest


def test_a_refusal_is_no_failure(fuzz):
    run = fuzz("faulty:Refuses", "--inputs", 100)
    assert run.returncode == 0, run.stderr
    assert re.search(r"100 inputs, [89]\d% accepted, 0 failed", run.stdout)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("target", "seconds", "complaint"),
    [
        ("IsInternal", 20, "InternalError: a bug"),
        ("Hoards", 20, "MemoryError"),
        ("Crashes", 20, "it crashed with status -11"),
        ("Hangs", 0.3, "it hung"),
    ],
)
def test_each_kind_of_fault_fails_the_run(fuzz, target, seconds, complaint):
    run = fuzz(f"faulty:{target}", "--inputs", 100, "--time", seconds)
    assert run.returncode == 1
    assert complaint in run.stderr
    assert f"FAILED: scripts/fuzz faulty:{target} --seed 0 --first " in run.stderr


def test_the_printed_command_repeats_the_failure(fuzz):
    first = fuzz("faulty:Raises", "--inputs", 100, "--seed", 7)
    again = fuzz(*re.search(r"FAILED: scripts/fuzz (.*)", first.stderr)[1].split())
    assert "1 inputs, 0% accepted, 1 failed" in again.stdout
    assert "KeyError" in again.stderr
    assert again.stderr == first.stderr
