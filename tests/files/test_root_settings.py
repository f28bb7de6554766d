"""How roots are named, and which are refused."""

import os

import pytest

import execsvc
from support.commands import EXECSVC, run_command


def test_roots_come_from_a_file_and_from_a_variable(start_daemon, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "execsvc.toml").write_text('[root]\ndata = "data"\n')
    variables = {"EXECSVC_READ_ROOT": f"a={tmp_path}/data,b=file://{tmp_path}/data"}
    daemon = start_daemon("--config", tmp_path / "execsvc.toml", env=variables)
    with execsvc.connect(daemon.unix) as svc:
        roots = svc.stats()["files"]["roots"]
    assert {name: each["writable"] for name, each in roots.items() if each["local"]} == {
        "data": True,
        "a": False,
        "b": False,
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (lambda path: {"data_dir": path / "queues"}, "change data_dir"),
        (lambda path: {"data_dir": path.parent}, "change data_dir"),
        (lambda path: {"config": str(path / "a.toml")}, "configuration file"),
        (lambda path: {"auth": "a", "inference_auth_file": path / "secret"}, "inference_auth_file"),
        (lambda path: {"read_root": {"data": path}}, "under read_root too"),
        (lambda path: {"root": {"data": path / "missing"}}, "not a folder"),
        (lambda path: {"root": {"data": os.path.dirname(pytest.__file__)}}, "code"),
        (lambda path: {"root": {"a/b": path}}, "NAME=PATH"),
        (lambda path: {"root": {"data": f"zip::file://{path}"}}, "chained"),
    ],
)
def test_a_bad_root_stops_the_start(tmp_path, settings, complaint):
    (tmp_path / "a.toml").touch()
    (tmp_path / "secret").write_text("b")
    (tmp_path / "secret").chmod(0o600)
    with pytest.raises(execsvc.InvalidArgumentError, match=complaint):
        execsvc.connect("local", **{"root": {"data": tmp_path}, **settings(tmp_path)})


def test_the_check_shows_roots_and_mistakes_but_no_keys(tmp_path):
    remote = 'far={url="memory://me:hunter2@box/a?sig=hunter2", options={key="hunter2"}}'
    flags = ("--root", f"data={tmp_path}", "--data-dir", tmp_path / "q", "--read-root", remote)
    result = run_command(*EXECSVC, "serve", "--check", *flags)
    assert f'root.data = "{tmp_path}"' in result.stdout
    assert "read_root.far = " in result.stdout
    assert "hunter2" not in result.stdout + result.stderr
    assert "clients change data_dir" in result.stderr
    assert result.returncode == 1
