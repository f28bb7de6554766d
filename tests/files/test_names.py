"""Looking at, moving and deleting what is in a root."""

import ctypes
import os

import pytest

import execsvc


def plant(folder, *paths):
    for path in paths:
        (folder.real / path).parent.mkdir(parents=True, exist_ok=True)
        (folder.real / path).write_text(path)


def test_stat_exists_and_list_describe_the_folder(files, folder):
    plant(folder, "b", "a/inner")
    assert files.list() == ["data", "shelf"]
    assert files.list(folder.name) == ["a", "b"]
    assert files.stat(f"{folder.name}/b") == ("file", 1, (folder.real / "b").stat().st_mtime)
    assert files.stat(f"{folder.name}/a").is_dir
    found = [files.exists(f"{folder.name}/{path}") for path in ("a", "b", "c", "b/c")]
    assert found == [True, True, False, False]


def test_a_long_list_arrives_whole(files, folder):
    names = [f"{number:04}" + "x" * 200 for number in range(600)]
    plant(folder, *names)
    assert files.list(folder.name) == names


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.npy", ["a.npy"]),
        ("*/?.npy", ["d/c.npy"]),
        ("**/*.npy", ["a.npy", "d/c.npy", "d/e/f.npy"]),
        ("**/**/**/f.npy", ["d/e/f.npy"]),
        ("d/**", ["d/c.npy", "d/e", "d/e/f.npy"]),
        ("[ab].*", ["a.npy", "b.txt"]),
        ("missing/*", []),
        ("*/", ["d"]),
        ("**/", ["d", "d/e"]),
    ],
)
def test_glob_matches_name_by_name(files, folder, pattern, expected):
    plant(folder, "a.npy", "b.txt", "d/c.npy", "d/e/f.npy")
    assert files.glob(f"{folder.name}/{pattern}") == [f"{folder.name}/{each}" for each in expected]


def test_rename_replaces_unless_told_not_to(files, folder):
    plant(folder, "a", "b", "d/x")
    a, b, c, d, e = (f"{folder.name}/{name}" for name in "abcde")
    for source in (a, d):
        with pytest.raises(execsvc.AlreadyExistsError):
            files.rename(source, b, overwrite=False)
    files.rename(a, c, overwrite=False)
    files.rename(c, b)
    files.rename(d, e, overwrite=False)
    assert files.glob(f"{folder.name}/**") == [b, e, f"{e}/x"]
    assert (folder.real / "b").read_text() == "a"


@pytest.mark.slow
def test_a_rename_between_roots_says_that_it_cannot_be_atomic(tmp_path):
    roots = {name: tmp_path / name for name in "ab"}
    for path in roots.values():
        path.mkdir()
    (tmp_path / "a/x").touch()
    with (
        execsvc.connect("local", root=roots) as svc,
        pytest.raises(execsvc.UnimplementedError, match="'a' to 'b' cannot be atomic"),
    ):
        svc.files.rename("a/x", "b/x")


def test_folders_are_made_and_deleted(files, folder):
    top = f"{folder.name}/a"
    for _ in range(2):
        files.makedirs(f"{top}/b/c")
    plant(folder, "a/b/file")
    with pytest.raises(execsvc.AlreadyExistsError):
        files.makedirs(f"{top}/b/file")
    with pytest.raises(execsvc.FailedPreconditionError, match="not empty"):
        files.delete(top)
    files.delete(f"{top}/b/c")
    assert files.delete_recursively(top) == (0, 0)
    assert files.list(folder.name) == []
    with pytest.raises(execsvc.NotFoundError):
        files.delete_recursively(top)


def obey_permissions():
    """Even as the superuser."""
    if os.geteuid() == 0:
        drop_capability, override_permissions = 24, 1
        ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0)


@pytest.mark.slow
def test_delete_recursively_counts_what_is_left(start_daemon, folder, ground):
    daemon = start_daemon("--root", f"data={ground}/data", preexec_fn=obey_permissions)
    plant(folder, "gone", "locked/one", "locked/two")
    (folder.real / "locked").chmod(0o500)
    try:
        with execsvc.connect(daemon.unix) as svc:
            assert svc.files.delete_recursively(folder.name) == (2, 2)
    finally:
        (folder.real / "locked").chmod(0o700)
    assert os.listdir(folder.real) == ["locked"]


def test_errors_show_no_real_path(files, folder, ground):
    for call in (files.open, files.stat, files.list, files.delete):
        with pytest.raises(execsvc.NotFoundError, match=f"'{folder.name}/no/x'") as caught:
            call(f"{folder.name}/no/x")
        assert str(ground) not in str(caught.value)
    with pytest.raises(execsvc.NotFoundError, match="the roots are data, shelf"):
        files.stat("dta/x")
