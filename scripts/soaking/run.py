"""One soak, from the daemon's start to its end."""

import csv
import json
import re
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path

from scripts.processes.children import fork
from scripts.soaking.chores import CHORES
from scripts.soaking.clients import reside
from scripts.soaking.crowd import Crowd
from scripts.soaking.daemon import PATIENCE, Daemon, running_daemon
from scripts.soaking.gauges import Sample, take_sample
from scripts.soaking.leftovers import find_leftovers, holdings
from scripts.soaking.verdict import Series

_STEP_SECONDS = 0.05
_SAMPLE_SECONDS = 1.0
_ALARM = re.compile(r"Traceback|InternalError|internal error")


@dataclass
class Outcome:
    began: float = 0.0
    samples: list[Sample] = field(default_factory=list)
    timings: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    fates: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)

    @property
    def gauges(self) -> dict[str, Series]:
        return {
            name: [(sample["time"] - self.began, sample[name]) for sample in self.samples]
            for name in self.samples[0]
        }


def soak(folder: Path, seconds: float, seed: int) -> Outcome:
    outcome, timings, log = Outcome(), folder / "timings.csv", folder / "clients.log"
    timings.touch()
    with running_daemon(folder) as daemon:
        before = holdings(daemon)
        outcome.began = time.monotonic()
        resident = fork(partial(reside, daemon.doors, timings), log)
        with closing(Crowd(daemon.doors, log, seed)) as crowd:
            _watch(daemon, resident, crowd, outcome, seconds, folder / "samples.jsonl")
        outcome.fates = crowd.fates
        outcome.problems += crowd.problems + _dismiss(resident)
        if daemon.process.is_running:
            outcome.problems += find_leftovers(daemon, before)
        outcome.problems += daemon.stop()
    outcome.problems += alarms_in(folder)
    outcome.timings = _read_timings(timings, outcome.began)
    return outcome


def alarms_in(folder: Path) -> list[str]:
    return [
        f"{log.name} has {count} of {word!r}"
        for log in sorted(folder.glob("*.log"))
        for word, count in Counter(_ALARM.findall(log.read_text(errors="replace"))).items()
    ]


def _watch(
    daemon: Daemon,
    resident: BaseProcess,
    crowd: Crowd,
    outcome: Outcome,
    seconds: float,
    saved: Path,
) -> None:
    assert resident.pid is not None
    due = outcome.began
    with saved.open("w", buffering=1) as file:
        while (now := time.monotonic()) < outcome.began + seconds and daemon.process.is_running:
            if now >= due:
                outcome.samples.append(take_sample(daemon, [resident.pid, *crowd.pids]))
                print(json.dumps(outcome.samples[-1]), file=file)
                due = max(now, due + _SAMPLE_SECONDS)
            if not resident.is_alive():
                return
            crowd.step()
            time.sleep(_STEP_SECONDS)


def _dismiss(resident: BaseProcess) -> list[str]:
    resident.terminate()
    resident.join(PATIENCE)
    resident.kill()
    resident.join()
    status = resident.exitcode
    return [f"the resident client ended with status {status}"] if status else []


def _read_timings(path: Path, began: float) -> dict[str, list[tuple[float, float]]]:
    timings: dict[str, list[tuple[float, float]]] = {name: [] for name in CHORES}
    with path.open(newline="") as file:
        # The last line is cut short if the resident had to be killed.
        for when, name, milliseconds in csv.reader(line for line in file if line.endswith("\n")):
            timings[name].append((float(when) - began, float(milliseconds)))
    return timings
