"""Files written in a transaction appear together, or not at all."""

import os
import signal

import pytest

import execsvc
from support.processes import Child
from support.waiting import eventually, in_background


def write(files, path, data=b"new", mode="wb"):
    with files.open(path, mode) as file:
        file.write(data)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def hidden(root):
    return [name for name in os.listdir(root) if name.startswith(".")]


def test_files_appear_only_on_a_clean_exit(files, folder, ground):
    before = {"old": b"old", "log": b"old"}
    for name, data in before.items():
        (folder.real / name).write_bytes(data)
    (folder.real / "old").chmod(0o600)
    with files.transaction():
        write(files, f"{folder.name}/old")
        write(files, f"{folder.name}/log", mode="ab")
        write(files, f"{folder.name}/fresh", mode="xb")
        files.open(f"{folder.name}/unclosed", "wb").write(b"new")
        assert contents(folder.real) == before
        assert not files.glob("data/.*")
    expected = {"old": b"new", "log": b"oldnew", "fresh": b"new", "unclosed": b"new"}
    assert contents(folder.real) == expected
    assert (folder.real / "old").stat().st_mode & 0o777 == 0o600
    assert not hidden(ground / "data")


def test_an_exception_discards_its_own_files_and_no_other_threads(svc, folder, ground):
    with pytest.raises(KeyError), svc.files.transaction():
        write(svc.files, f"{folder.name}/mine")
        left_open = svc.files.open(f"{folder.name}/open", "wb")
        in_background(write, svc.files, f"{folder.name}/theirs").result()
        raise KeyError
    assert left_open.closed
    eventually(lambda: svc.stats()["files"]["open"] == 0)
    assert not hidden(ground / "data")
    assert contents(folder.real) == {"theirs": b"new"}


def test_a_commit_that_fails_midway_is_rolled_back(files, folder):
    (folder.real / "old").write_bytes(b"old")
    with pytest.raises(execsvc.AlreadyExistsError, match="raced"), files.transaction():
        for name in ("old", "fresh", "old"):
            write(files, f"{folder.name}/{name}")
        write(files, f"{folder.name}/raced", mode="xb")
        (folder.real / "raced").write_bytes(b"rival")
    assert contents(folder.real) == {"old": b"old", "raced": b"rival"}


def test_transactions_do_not_nest(files):
    with (
        files.transaction(),
        pytest.raises(execsvc.FailedPreconditionError, match="nest"),
        files.transaction(),
    ):
        pass


def test_a_killed_client_leaves_nothing(daemon, folder, ground):
    def stage(target, folder):
        with execsvc.connect(target) as svc, svc.files.transaction():
            with svc.files.open(f"{folder}/closed", "wb") as file:
                file.write(b"new")
            svc.files.open(f"{folder}/open", "wb").write(bytes(2**22))
            print("staged")
            input()

    with Child(stage, daemon.unix, folder.name) as child:
        child.expect("staged")
        assert hidden(ground / "data")
    eventually(lambda: not hidden(ground / "data"))
    assert not os.listdir(folder.real)


@pytest.mark.slow
def test_a_start_removes_what_a_killed_daemon_staged_and_no_living_ones(start_daemon, tmp_path):
    killed, living = (start_daemon("--root", f"data={tmp_path}") for _ in range(2))
    with execsvc.connect(living.unix) as other, other.files.transaction():
        write(other.files, "data/kept")
        with execsvc.connect(killed.unix) as svc:
            with pytest.raises(execsvc.UnavailableError), svc.files.transaction():
                write(svc.files, "data/lost")
                killed.restart()
                write(svc.files, "data/later")
            eventually(lambda: len(hidden(tmp_path)) == 1)
    assert os.listdir(tmp_path) == ["kept"]


@pytest.mark.slow
def test_a_stopping_daemon_waits_for_a_commit(start_daemon, tmp_path):
    daemon = start_daemon("--root", f"data={tmp_path}")
    with execsvc.connect(daemon.unix) as svc, svc.files.transaction():
        file = svc.files.open("data/a", "wb")
        daemon.process.send_signal(signal.SIGTERM)
        daemon.wait_for_log("waiting up to .* transaction")
        file.write(b"new")
    assert contents(tmp_path) == {"a": b"new"}


@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_a_second_opening_cannot_lose_the_first_write(files, folder, mode):
    (folder.real / "log").write_bytes(b"old")
    with files.transaction():
        write(files, f"{folder.name}/log", mode="ab")
        with pytest.raises(execsvc.FailedPreconditionError, match="already"):
            files.open(f"{folder.name}/./log", mode)
    assert contents(folder.real) == {"log": b"oldnew"}
