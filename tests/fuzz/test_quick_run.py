"""A short seeded run of every target."""

import re

import pytest

INPUTS = {
    "frames": 2000,
    "messages": 200,
    "items": 4000,
    "attributes": 3000,
    "definitions": 2000,
    "heads": 2000,
    "http": 300,
    "inference": 2000,
    "grpc": 2000,
    "targets": 2000,
    "settings": 600,
    "model-config": 1000,
    "checkpoints": 1000,
    "client": 200,
}


def test_every_target_is_run_here(fuzz):
    listed = re.search(r"there are (.*)", fuzz("misspelt").stderr)[1]
    assert listed.split(", ") == list(INPUTS)


@pytest.mark.slow
@pytest.mark.parametrize("target", INPUTS)
def test_garbled_input_is_accepted_or_cleanly_refused(fuzz, target):
    run = fuzz(target, "--inputs", INPUTS[target], "--seed", 5)
    assert run.returncode == 0, run.stderr
    accepted = int(re.search(r"(\d+)% accepted, 0 failed", run.stdout)[1])
    assert 5 <= accepted <= 90, "the inputs should fall on both sides of the checks"
