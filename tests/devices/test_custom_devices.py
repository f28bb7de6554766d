"""Custom devices, through the example's logging device, which is installed as its user would."""

import gc
import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import execsvc
from execsvc.plugins import loading
from support.event_loops import on_both_loops

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"
X = np.array([1.0, 2.0])

OTHERS = """
from execsvc.plugins import DevicePlugin
from execsvc_logging_device import LoggingDevice

class Shy(LoggingDevice):
    def pins(self, name):
        return name == "exp"

SHY = DevicePlugin(interface_version=1, open=Shy)
OLD = DevicePlugin(interface_version=0, open=Shy)
RAISING = DevicePlugin(interface_version=1, open=lambda name: 1 / 0)
WRONG = DevicePlugin(interface_version=1, open=str)
"""


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    pytest.importorskip("hatchling")
    site = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--no-cache-dir"]
    command = [sys.executable, "-m", "pip", "install", *offline, "--target", site, EXAMPLE]
    subprocess.run([*command, "--disable-pip-version-check"], check=True, timeout=90)
    (site / "other_devices.py").write_text(OTHERS)
    (info := site / "other_devices-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: other-devices\nVersion: 1\n")
    names = ("shy", "old", "raising", "wrong", "missing")
    entries = "".join(f"{name} = other_devices:{name.upper()}\n" for name in names)
    (info / "entry_points.txt").write_text(f"[execsvc.devices]\n{entries}")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        loading.installed.cache_clear()
        yield
    loading.installed.cache_clear()


@pytest.fixture
def svc(daemon, caplog):
    caplog.set_level(logging.INFO, "execsvc_logging_device")
    with execsvc.connect(daemon.unix) as client:
        yield client


def test_it_is_listed(svc):
    assert ("logging:0", "custom") in [(each.name, each.kind) for each in svc.devices()]


def test_it_sees_each_copy_op_and_function(svc, caplog):
    s = svc.stream(device="logging:0")
    x = s.tensor(X)
    y = x * 2
    z = svc.function(lambda y: y + 1)(y)
    assert (z.device, z.shape, z.result().tolist()) == ("logging:0", (2,), [3, 5])
    assert [line.removeprefix("logging:0: ") for line in caplog.messages] == [
        "copy in #0",
        "multiply [#0, 2] -> [#1]",
        "<lambda> [#1] -> [#2]",
        "copy out #2",
    ]
    assert "on logging:0, #2 is" in repr(z)


def test_a_buffer_is_released_once_after_its_last_handle(svc, caplog):
    s = svc.stream()
    x = s.tensor(X).to_device("logging:0")
    twin = s.xp.asarray(x, copy=True)
    del x
    s.sync()
    assert "logging:0: release #0" not in caplog.messages
    del twin
    gc.collect()
    s.sync()
    svc.sync()
    assert caplog.messages.count("logging:0: release #0") == 1


def test_its_handles_go_wherever_others_do(svc, name):
    s, queue, variable = svc.stream(), svc.queue(name), svc.variable(name, X)
    x = s.tensor(X).to_device("logging:0") + 1
    s.enqueue(queue, {"x": x})
    s.assign(variable, x)
    assert svc.stream(device="logging:0").dequeue(queue)["x"].result().tolist() == [2, 3]
    assert s.read(variable).result().tolist() == [2, 3]
    assert x.to_device("logging:1").to_device("cpu:0").device == "cpu:0"
    assert x[x > 2].shape == (1,)


@pytest.mark.slow
def test_its_handles_can_be_saved(start_daemon, tmp_path):
    with execsvc.connect(start_daemon(f"--root=data={tmp_path}").unix) as svc:
        with svc.stream(device="logging:0") as s:
            s.save("data/x.safetensors", {"x": s.tensor(X) + 1})
            loaded = s.load("data/x.safetensors")["x"]
        assert (loaded.device, loaded.result().tolist()) == ("logging:0", [2, 3])


def test_gradients_run_on_it_and_leave_it(svc, caplog):
    s = svc.stream(placement="explicit")
    x = s.tensor(X)
    with s.tape() as tape:
        tape.watch(x)
        y = s.xp.sin(x.to_device("logging:0"))
    gradient = tape.gradient(y, x)
    assert gradient.device == "cpu:0"
    np.testing.assert_allclose(gradient.result(), np.cos(X))
    assert any("cos" in line for line in caplog.messages)
    with pytest.raises(execsvc.InvalidArgumentError, match=r"runs on logging:0.* on cpu:0"):
        y + x


def test_a_device_decides_which_ops_are_pinned_to_it(svc):
    s = svc.stream()
    shy, logged = (s.tensor(X).to_device(name) for name in ("shy:0", "logging:0"))
    devices = [each.device for each in (s.xp.exp(shy), shy + 1, shy + logged)]
    assert devices == ["shy:0", "cpu:0", "logging:0"]
    assert (shy + 1).result().tolist() == [2, 3]
    with pytest.raises(execsvc.InvalidArgumentError, match="on logging:0 and on logging:1"):
        logged + logged.to_device("logging:1")


def test_another_client_cannot_use_its_handles(svc, daemon):
    x = svc.stream(device="logging:0").tensor(X)
    refused = pytest.raises(execsvc.InvalidArgumentError, match="another client")
    with execsvc.connect(daemon.unix) as other, refused:
        other.stream().run("exp", x)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("old", "interface version 0"),
        ("raising", "ZeroDivisionError"),
        ("wrong", "no CustomDevice"),
        ("missing", "AttributeError"),
    ],
)
def test_a_broken_plugin_is_named_with_the_cause(svc, kind, cause):
    with pytest.raises(execsvc.InvalidArgumentError, match=f"'{kind}:0' cannot be used.*{cause}"):
        svc.stream(device=f"{kind}:0")


@on_both_loops
async def test_the_async_face_uses_it_too(loop, daemon):
    async with execsvc.aconnect(daemon.unix) as svc, svc.stream(device="logging:0") as s:
        x = s.tensor(X)
        picked = x[x > 1]
        await picked.wait()
        assert (picked.shape, (await picked.result()).tolist()) == ((1,), [2])
