"""A plugin's mistake is reported, and harms nothing else."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import execsvc
from support.commands import importing_from
from support.daemons import DaemonProcess

FAULTS = {
    "too_new": "declares interface version 2, and this execsvc has version 1",
    "absent": "importing faulty_plugins:absent raised AttributeError",
    "sys": "declares interface version None",
    "misspells": "nearest is 'pruning'",
    "raises": "raised ZeroDivisionError",
    "exits": "raised SystemExit",
    "clears": "changed the graph that it was given",
    "writes": "read-only",
    "forgets": "invalid graph: .* NoneType",
    "loops": "invalid graph: .* cycle",
    "overwrites": "only buffer_reuse",
    "retypes": "other result types",
    "refeeds": "other feeds",
    "hoards": "needs 134217728 bytes",
}
OPTIMIZERS = ["harmless", *FAULTS]
OPS = ["add", "old_op", "lies", "scribbles", "crashes", "bad_rule", "shrinks", "bad_work", "halve"]

CLIENT = """
import json, sys, numpy as np, execsvc

def gradient(s, x):
    with s.tape() as tape:
        tape.watch(x)
        y = s.run("halve", x)
    return tape.gradient(y, [x])[0]

def outcome(compute):
    try:
        with svc.stream() as s:
            return compute(s, s.run("ones", 2)).result().tolist()
    except execsvc.Error as error:
        return f"{type(error).__name__}: {error}"

with execsvc.connect(sys.argv[1]) as svc:
    found = {"gradient": outcome(gradient), "add": outcome(lambda s, x: s.run("add", x, x))}
    for op in sys.argv[2:]:
        traced = lambda s, x: svc.function(lambda x: s.run(op, x))(x)
        found[op] = [outcome(lambda s, x: s.run(op, x)), outcome(traced)]
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    shutil.copy(Path(__file__).with_name("faulty_plugins.py"), site)
    (info := site / "faulty-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: faulty\nVersion: 1\n")
    with open(info / "entry_points.txt", "w") as file:
        for group, names in (("optimizers", OPTIMIZERS), ("ops", OPS)):
            print(f"[execsvc.{group}]", file=file)
            file.writelines(f"{name} = faulty_plugins:{name}\n" for name in names)
    return importing_from(site)


@pytest.fixture(scope="module")
def daemon(environment):
    flags = ["--max-memory=64MiB", "--plugin", ",".join(OPTIMIZERS + OPS)]
    flags += [f"--optimizer={name}=off" for name in OPTIMIZERS]
    with DaemonProcess(*flags, env=environment) as process:
        yield process


@pytest.fixture(scope="module")
def svc(daemon):
    with execsvc.connect(daemon.unix) as client:
        yield client


@pytest.fixture(scope="module")
def outcomes(daemon, environment):
    command = [sys.executable, "-c", CLIENT, daemon.unix, *OPS[1:]]
    return json.loads(subprocess.check_output(command, env=os.environ | environment, timeout=60))


def entry_after_a_call(svc, name, **choices):
    function = svc.function(lambda x: [-x, x * np.array([2.0, 3.0])][1], name, optimizers=choices)
    assert function(np.ones(2)).result().tolist() == [2, 3]
    return svc.cache_stats()["functions"][name][0]


def test_an_optimizer_switches_a_pass_off_unless_that_is_asked_for(svc):
    entry = entry_after_a_call(svc, "by default", harmless="on")
    assert entry["nodes_run"] == 2
    assert entry["optimizers"]["pruning"] == {"state": "off", "switched_off_by": "harmless"}
    assert entry_after_a_call(svc, "asked for", harmless="on", pruning="on")["nodes_run"] == 1


@pytest.mark.parametrize("plugin", FAULTS)
def test_a_faulty_optimizer_is_reported_and_its_switches_are_void(daemon, svc, name, plugin):
    entry = entry_after_a_call(svc, name, **{plugin: "on"})
    assert entry["nodes_run"] == 1
    assert entry["optimizers"][plugin] == {"state": "failed"}
    (failure,) = entry["failures"]
    assert re.match(f"{plugin}: .*{FAULTS[plugin]}", failure)
    assert re.search(FAULTS[plugin], svc.cache_stats()["plugins"]["optimizers"][plugin]["error"])
    daemon.wait_for_log(f"'{plugin}' .*{FAULTS[plugin]}")


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        ("old_op", "interface version 0"),
        ("lies", "returned float64[1], but its rule promised float64[2]"),
        ("scribbles", "read-only"),
        ("crashes", "kernel raised KeyError"),
        ("bad_rule", "rule raised AttributeError"),
        ("shrinks", "negative length"),
        ("bad_work", "gave 'much' as its work"),
    ],
)
def test_a_faulty_op_fails_its_own_node_eagerly_and_in_a_function(outcomes, op, cause):
    for outcome in outcomes[op]:
        assert outcome.startswith("InvalidArgumentError") and op in outcome and cause in outcome


def test_a_plugin_cannot_replace_a_built_in_op(svc, outcomes):
    assert outcomes["add"] == [2, 2]
    assert "cannot replace" in svc.cache_stats()["plugins"]["ops"]["add"]["error"]


def test_an_op_with_no_derivative_runs_but_does_not_pass_for_a_constant(outcomes):
    assert outcomes["halve"] == [[0.5, 0.5]] * 2
    assert outcomes["gradient"].startswith("UnimplementedError: halve has no derivative")
