"""Installs the project in each way that a user would, away from this checkout.

Every combination of a source and an extra gets an empty environment. uv fills it with links into
its cache, and the bytecode of one serves the next, so that each costs little more than its demo.
"""

import importlib.util
import os
import shutil
import socket
import sys
import tomllib
import zipfile

import pytest

from execsvc.version import VERSION
from support.commands import ROOT, output_of, run_command

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

INSTALL_SECONDS = 600
NO_CHECKOUT_ON_THE_PATH = {"PYTHONPATH": ""}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = list(PROJECT["optional-dependencies"])
UV = (sys.executable, "-m", "uv", "--quiet", "--system-certs")

ON_DEVICE = "assert float(execsvc.connect('local').stream(device={!r}).tensor(1.0) + 1) == 2"
USES = {
    "onnx": "execsvc.connect('local', model={'m': 'model.onnx'}).model('m', timeout=100)",
    "grpc": "assert execsvc.connect('local', grpc=0).stats()['grpc']",
    "torch": ON_DEVICE.format("torch:cpu:0"),
    "jax": ON_DEVICE.format("jax:cpu:0"),
    "s3": (
        "options = {'anon': True, 'endpoint_url': sys.argv[1]}\n"
        "root = {'url': 's3://bucket', 'options': options}\n"
        "assert execsvc.connect('local', read_root={'r': root}).files.list() == ['r']"
    ),
    # Ray is only imported, since a Ray that starts looks up cloud metadata addresses.
    "ray": (
        "if importlib.util.find_spec('ray'): import execsvc_client.on_ray.launching\n"
        "else: execsvc.beside('worker-0')"
    ),
    "examples": f"runpy.run_path({str(ROOT / 'examples/embed_text.py')!r})",
}
"""For each extra, a program that needs it."""


def run(*command, cwd):
    return output_of(*command, cwd=cwd, env=NO_CHECKOUT_ON_THE_PATH, timeout=INSTALL_SECONDS)


class Installer:
    def __init__(self, folder):
        self.folder = folder
        # `build` makes the wheel from the source archive.
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT, cwd=folder)
        [self.wheel], [archive] = folder.glob("dist/*.whl"), folder.glob("dist/*.tar.gz")
        # The git URL gives the last commit, not the working tree.
        git = f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"
        self._urls = {"wheel": self.wheel.as_uri(), "archive": archive.as_uri(), "git": git}

    def install(self, source, extra):
        if extra in ("torch", "all") and not importlib.util.find_spec("torch"):
            pytest.skip("torch is a large download; run `scripts/setup torch` first")
        run(*UV, "venv", "--clear", "--python", sys.executable, "venv", cwd=self.folder)
        options = ["--python", "venv", "--constraint", ROOT / "requirements/torch.txt"]
        # uv reads none of pip's settings, and this may be where torch's small CPU build is.
        options += [f"--find-links={each}" for each in os.getenv("PIP_FIND_LINKS", "").split()]
        name = f"execsvc[{extra}]" if extra else "execsvc"
        run(*UV, "pip", "install", *options, f"{name} @ {self._urls[source]}", cwd=self.folder)

    def run(self, program, *arguments):
        bytecode = {"PYTHONPYCACHEPREFIX": str(self.folder / "pyc"), "PYTHONDONTWRITEBYTECODE": ""}
        env = NO_CHECKOUT_ON_THE_PATH | bytecode
        return run_command(f"venv/bin/{program}", *arguments, cwd=self.folder, env=env, timeout=200)

    def use(self, extra):
        with socket.socket() as store:  # The address of the S3 root, which is never read.
            store.bind(("127.0.0.1", 0))
            program = f"import importlib.util, runpy, sys, execsvc\n{USES[extra]}"
            return self.run("python", "-c", program, f"http://127.0.0.1:{store.getsockname()[1]}")


@pytest.fixture(scope="module")
def installer(tmp_path_factory):
    parser = pytest.importorskip("onnx.parser")
    folder = tmp_path_factory.mktemp("install")
    text = '<ir_version: 8, opset_import: ["" : 17]> m (float[1] x) => (float[1] y) { y = Neg(x) }'
    (folder / "model.onnx").write_bytes(parser.parse_model(text).SerializeToString())
    yield Installer(folder)
    shutil.rmtree(folder)


def test_the_wheel_says_that_its_packages_are_typed(installer):
    with zipfile.ZipFile(installer.wheel) as archive:
        for package in ("execsvc", "execsvc_client", "execsvc_server"):
            assert f"{package}/py.typed" in archive.namelist()


@pytest.mark.parametrize("extra", [pytest.param(None, id="bare"), *EXTRAS])
@pytest.mark.parametrize("source", ["wheel", "archive", "git"])
def test_the_demo_runs_and_the_extra_works_alone(installer, source, extra):
    installer.install(source, extra)
    demo = installer.run("execsvc", "demo", "--frames", "5")
    assert demo.returncode == 0 and "were correct" in demo.stdout, demo.stderr
    if source == "wheel" and extra in USES:
        used = installer.use(extra)
        assert used.returncode == 0, used.stderr


def test_each_missing_extra_gives_its_install_command(installer):
    installer.install("wheel", None)
    for extra in set(EXTRAS) - {"all"}:
        used = installer.use(extra)
        assert used.returncode != 0
        assert f"pip install '.[{extra}]'" in used.stderr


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
