"""Models and repositories in roots, and the code that no writable root may supply."""

import sys

import numpy as np
import onnx
import pytest

import execsvc
from support.commands import importing_from, run_command
from support.repositories import QUICK_POLL, Repository, factor_of, multiplier, python_multiplier
from support.s3 import environment_for
from support.waiting import eventually


def refusal(*flags, cwd, socket_folder, env=None):
    command = ("-m", "execsvc_server", "serve", "--listen", f"unix:{socket_folder}/s", *flags)
    result = run_command(sys.executable, *command, cwd=cwd, env=env or {}, timeout=40)
    assert result.returncode
    return result.stderr


def with_external_data(factor, location):
    model = onnx.load_from_string(multiplier(factor))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    return model.SerializeToString()


def test_models_load_and_reload_from_roots(s3, start_daemon, tmp_path):
    bucket = s3.new_bucket()
    s3.put(bucket, "w/net.onnx", multiplier(2))
    s3.put(bucket, "w/split/net.onnx", with_external_data(0, "parts/factor.bin"))
    s3.put(bucket, "w/split/parts/factor.bin", np.float32(3).tobytes())
    s3.put(bucket, "w/py/model.py", "from helper import F\n" + python_multiplier("F"))
    s3.put(bucket, "w/py/helper.py", "F = 4")
    (tmp_path / "net.onnx").write_bytes(multiplier(5))
    models = "a=root:w/net.onnx,b=w/split/net.onnx,c=w/py/model.py,d=data/net.onnx"
    roots = ("--read-root", f"w=s3://{bucket}/w", "--root", f"data={tmp_path}")
    daemon = start_daemon(*roots, "--root", f"up=s3://{bucket}/w2", "--model", models, env=s3.env)
    with execsvc.connect(daemon.unix) as svc:
        assert [factor_of(svc.model(name, timeout=40)) for name in "abcd"] == [2, 3, 4, 5]
        s3.put(bucket, "w/net.onnx", multiplier(6))
        svc.load_model("a")
        assert factor_of(svc.model("a")) == 6
        s3.put(bucket, "w/split/net.onnx", with_external_data(0, "../net.onnx"))
        with pytest.raises(execsvc.InvalidArgumentError, match="outside its folder"):
            svc.load_model("b")


@pytest.mark.slow
def test_a_remote_repository_is_followed_but_never_runs_uploaded_code(s3, start_daemon, tmp_path):
    bucket = s3.new_bucket()
    s3.put(bucket, "all/m/1/model.onnx", multiplier(1))
    s3.put(bucket, "all/m/2/model.onnx", multiplier(2))
    s3.put(bucket, "all/m/config.toml", "max_batch_size = 7")
    flags = ("--root", f"r=s3://{bucket}", "--model-repository", "r/all", *QUICK_POLL)
    daemon = start_daemon(*flags, env=s3.env | {"TMPDIR": str(tmp_path)})
    with execsvc.connect(daemon.unix) as svc:
        assert factor_of(svc.model("m", timeout=40)) == 2
        assert svc.stats()["models"]["m"]["max_batch_size"] == 7
        assert s3.downloads(bucket, "all/m/1/model.onnx") == 0
        s3.put(bucket, "all/m/3/model.onnx", multiplier(3))
        eventually(lambda: factor_of(svc.model("m")) == 3)
        eventually(lambda: len(list(tmp_path.glob("execsvc-model-*"))) == 1)
        s3.put(bucket, "all/m/4/model.py", python_multiplier(4))
        daemon.wait_for_log("model_repository would run r/all/m/4/model.py .* setting root")
        assert factor_of(svc.model("m")) == 3
    daemon.stop()
    assert list(tmp_path.glob("execsvc-*")) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        ("--model", "m=root:data/m/1/model.py"),
        ("--model", "m=open/net.pt"),
        ("--model", "m=open/net.PT2"),
        ("--model", "m=safe/link.py"),
        ("--model", "m=open/out/model.py"),
        ("--model", "m=model.py"),
        ("--model", "m=beside/model.py"),
        ("--model", "m=view/1/model.py", "--read-root", "view=open/m"),
        ("--model-repository", "open"),
        ("--model-repository", "root:data"),
    ],
    ids=lambda flags: flags[1],
)
def test_a_start_with_code_in_reach_of_clients_is_refused(flags, tmp_path, socket_folder):
    work = Repository(tmp_path)
    for path in ("open/m/1/", "", "beside/", "plain/"):
        work.write(f"{path}model.py", python_multiplier(1))
    (tmp_path / "safe").mkdir()
    (tmp_path / "safe/link.py").symlink_to("../open/m/1/model.py")
    (tmp_path / "open/out").symlink_to("../plain")
    (tmp_path / "beside/helper.py").symlink_to("../open/helper.py")
    flags = [str(flag) for flag in ("--root", "data=open", *flags)]
    said = refusal(*flags, cwd=tmp_path, socket_folder=socket_folder)
    assert f"the setting {flags[2][2:].replace('-', '_')} would run" in said
    assert "'data', which the setting root lets clients write" in said


@pytest.mark.slow
def test_a_read_root_in_a_writable_part_of_a_bucket_gives_no_code(s3, tmp_path, socket_folder):
    bucket = s3.new_bucket()
    roots = ("--root", f"up=s3a://{bucket}/a", "--read-root", f"w=s3://{bucket}/a/b/")
    flags = (*roots, "--model", "m=w/net.pt")
    said = refusal(*flags, cwd=tmp_path, socket_folder=socket_folder, env=s3.env)
    assert "the setting model would run w/net.pt as code, but it lies in 'up'" in said


@pytest.mark.slow
def test_a_reload_is_refused_once_a_link_leads_into_a_writable_root(start_daemon, tmp_path):
    work = Repository(tmp_path)
    work.write("safe/model.py", python_multiplier(1))
    work.write("open/model.py", python_multiplier(2))
    model = tmp_path / "safe/model.py"
    daemon = start_daemon("--root", f"data={tmp_path}/open", "--model", f"m={model}")
    with execsvc.connect(daemon.unix) as svc:
        assert factor_of(svc.model("m", timeout=40)) == 1
        model.unlink()
        model.symlink_to("../open/model.py")
        with pytest.raises(execsvc.PermissionDeniedError, match="setting root"):
            svc.load_model("m")
        assert factor_of(svc.model("m")) == 1


@pytest.mark.slow
def test_a_writable_root_inside_an_importable_package_is_refused(tmp_path, socket_folder):
    Repository(tmp_path).write("lib/package/__init__.py", "")
    env = importing_from(tmp_path / "lib")
    flags = ("--root", "data=lib/package")
    said = refusal(*flags, cwd=tmp_path, socket_folder=socket_folder, env=env)
    assert "the daemon imports" in said


@pytest.mark.slow
def test_a_path_that_is_both_local_and_in_a_root_must_be_spelt_out(tmp_path, socket_folder):
    for path in ("w/net.onnx", "other/net.onnx"):
        Repository(tmp_path).write(path, multiplier(1))
    flags = ("--read-root", "w=other", "--model", "m=w/net.onnx")
    said = refusal(*flags, cwd=tmp_path, socket_folder=socket_folder)
    assert "write root:w/net.onnx or ./w/net.onnx" in said


@pytest.mark.slow
def test_an_s3_root_without_its_extra_gives_the_install_command(tmp_path, socket_folder):
    (tmp_path / "s3fs.py").write_text("raise ImportError")
    env = environment_for("http://127.0.0.1:1") | importing_from(tmp_path)
    said = refusal("--read-root", "w=s3://b", cwd=tmp_path, socket_folder=socket_folder, env=env)
    assert "pip install '.[s3]'" in said
    assert "Traceback" not in said
