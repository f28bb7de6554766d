"""No path leaves its root."""

import contextlib
import os
import threading

import pytest

import execsvc
from support.waiting import in_background


def every_call(files, path):
    yield from (lambda mode=mode: files.open(path, mode) for mode in ("rb", "wb", "ab", "r+b"))
    yield from (lambda call=call: call(path) for call in (files.stat, files.list, files.makedirs))


def changes_of_name(files, path):
    yield lambda: files.delete(path)
    yield lambda: files.delete_recursively(path)
    yield lambda: files.rename(path, "data/taken")
    yield lambda: files.rename("data/given", path)


@pytest.fixture(autouse=True)
def outside_is_untouched(ground):
    yield
    found = {path.name: path.read_bytes() for path in (ground / "outside").iterdir()}
    assert found == {"secret": b"secret"}


@pytest.mark.parametrize(
    "path",
    [
        "data/../outside/secret",
        "../outside/secret",
        "{ground}/outside/secret",
        "file://{ground}/outside/secret",
        "data/a::file://{ground}/outside/secret",
        "data/a\0b",
        "data/.execsvc-staged-0/new",
        "data/" + "a/" * 3000,
        "data/\udc80",
    ],
    ids=range(9),
)
def test_a_bad_path_is_refused_by_every_call(files, ground, path):
    path = path.format(ground=ground)
    for call in (*every_call(files, path), *changes_of_name(files, path), lambda: files.glob(path)):
        with pytest.raises((execsvc.PermissionDeniedError, execsvc.InvalidArgumentError)):
            call()


@pytest.mark.parametrize("link", ["../../outside", "{ground}/outside", "{ground}/data/../outside"])
def test_a_link_that_leads_out_is_not_followed(files, folder, ground, link):
    link = link.format(ground=ground)
    (folder.real / "out").symlink_to(link)
    (folder.real / "file").symlink_to(f"{link}/secret")
    through, direct = f"{folder.name}/out/secret", f"{folder.name}/file"
    for call in (*every_call(files, through), *every_call(files, direct)):
        with pytest.raises(execsvc.PermissionDeniedError, match="leaves its root"):
            call()
    with files.transaction(), pytest.raises(execsvc.PermissionDeniedError):
        files.open(direct, "wb")
    for call in changes_of_name(files, through):
        with pytest.raises(execsvc.PermissionDeniedError):
            call()
    assert files.glob(f"{folder.name}/*/*") == files.glob(f"{folder.name}/**/secret") == []
    assert files.delete_recursively(f"{folder.name}/out") == (0, 0)
    assert files.delete_recursively(folder.name) == (0, 0)


def test_a_link_that_stays_inside_is_followed(files, folder):
    (folder.real / "snapshot").mkdir()
    (folder.real / "blob").write_bytes(b"weights")
    (folder.real / "snapshot/relative").symlink_to("../blob")
    (folder.real / "snapshot/absolute").symlink_to(folder.real / "blob")
    (folder.real / "loop").symlink_to("loop")
    for name in ("relative", "absolute"):
        with files.open(f"{folder.name}/snapshot/{name}") as file:
            assert file.read() == b"weights"
    with pytest.raises(execsvc.FailedPreconditionError, match="symbolic links"):
        files.open(f"{folder.name}/loop")
    files.delete_recursively(f"{folder.name}/snapshot")
    assert (folder.real / "blob").exists()


def test_a_folder_that_keeps_turning_into_a_link_never_leads_out(files, folder, ground):
    (folder.real / "real").mkdir()
    (folder.real / "real/secret").write_bytes(b"inside")
    (folder.real / "link").symlink_to(ground / "outside")
    stop, seen = threading.Event(), []

    def swap():
        while not stop.is_set():
            for name in ("real", "link"):
                os.rename(folder.real / name, folder.real / "way")
                os.rename(folder.real / "way", folder.real / name)

    swapping = in_background(swap)
    try:
        while len(seen) < 20:
            with contextlib.suppress(execsvc.Error), files.open(f"{folder.name}/way/secret") as f:
                seen.append(f.read())
    finally:
        stop.set()
    swapping.result()
    assert set(seen) == {b"inside"}


@pytest.mark.parametrize("mode", ["rb", "wb", "ab"])
def test_a_fifo_is_refused_without_waiting(files, folder, mode):
    os.mkfifo(folder.real / "pipe")
    with pytest.raises(execsvc.FailedPreconditionError, match="not a regular file"):
        files.open(f"{folder.name}/pipe", mode, timeout=20)


def test_neither_a_read_root_nor_a_root_itself_can_be_changed(files):
    writes = [lambda: files.open("shelf/book", "r+b"), lambda: files.makedirs("shelf/new")]
    for call in (*writes, *changes_of_name(files, "shelf/book"), *changes_of_name(files, "data/.")):
        with pytest.raises(execsvc.PermissionDeniedError, match="root"):
            call()


@pytest.mark.slow
def test_the_secret_for_inference_reaches_no_file(start_daemon, tmp_path):
    daemon = start_daemon("--root", f"d={tmp_path}", "--auth", "all", "--inference-auth", "some")
    with execsvc.connect(daemon.tcp, auth="some") as svc:
        for call in every_call(svc.files, "d/a"):
            with pytest.raises(execsvc.PermissionDeniedError, match="inference only"):
                call()
