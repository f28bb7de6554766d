"""Installs the project in each way that a user would, away from this checkout."""

import shutil
import sys
import zipfile

import pytest

from execsvc.version import VERSION
from support.commands import ROOT, output_of, run_command

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

INSTALL_SECONDS = 600
NO_CHECKOUT_ON_THE_PATH = {"PYTHONPATH": ""}


def run(*command, cwd):
    return output_of(*command, cwd=cwd, env=NO_CHECKOUT_ON_THE_PATH, timeout=INSTALL_SECONDS)


def check_demo_runs_from(requirement, folder):
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    lock = ROOT / "requirements" / "runtime.txt"
    run("venv/bin/python", "-m", "pip", "install", "--constraint", lock, requirement, cwd=folder)
    assert run("venv/bin/execsvc", "--version", cwd=folder) == f"execsvc {VERSION}\n"
    assert "were correct" in run("venv/bin/execsvc", "demo", "--frames", "20", cwd=folder)


def test_the_demo_runs_from_a_wheel(tmp_path):
    # `build` makes the wheel from the source archive, so this checks both.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT, cwd=tmp_path)
    [wheel] = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        for package in ("execsvc", "execsvc_client", "execsvc_server"):
            assert f"{package}/py.typed" in archive.namelist()
    check_demo_runs_from(wheel, tmp_path)


def test_the_demo_runs_from_a_git_url(tmp_path):
    """This installs the last commit, not the working tree."""
    check_demo_runs_from(f"git+{ROOT.as_uri()}", tmp_path)


def test_scripts_run_sets_a_fresh_checkout_up_from_any_folder(tmp_path):
    checkout = tmp_path / "a checkout"
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, checkout / name)
    script = checkout / "scripts" / "run"

    assert run(script, "--version", cwd=tmp_path) == f"execsvc {VERSION}\n"
    assert not (checkout / ".venv" / "bin" / "pytest").exists()

    # Now there is nothing to install, and a relative path starts from the caller's folder.
    [line] = run_command(script, "serve", "--config", "a.toml", cwd=tmp_path).stderr.splitlines()
    assert str(tmp_path / "a.toml") in line

    with (checkout / "requirements" / "runtime.txt").open("a") as lock:
        lock.write("# changed\n")
    result = run_command(script, "demo", "--frames", "20", cwd=tmp_path, timeout=INSTALL_SECONDS)
    assert "Installing requirements/runtime.txt" in result.stderr
    assert "were correct" in result.stdout
