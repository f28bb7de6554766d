"""Open files behave as Python's own do."""

import gc
import gzip
import io
import random
import resource
import warnings
import zipfile

import numpy as np
import pytest

import execsvc
from support.waiting import eventually


@pytest.mark.parametrize("size", [0, 1, 2**15 - 1, 2**15, 2**21, 9 * 2**20 + 7])
def test_bytes_come_back_as_written(files, folder, size):
    data, path = random.Random(size).randbytes(size), f"{folder.name}/a"
    with files.open(path, "wb") as file:
        assert file.write(data) == file.tell() == size
    assert (folder.real / "a").read_bytes() == data
    with files.open(path) as file:
        assert file.read() == data
        assert file.read(1) == b""
        file.seek(0)
        buffer = bytearray(size + 5)
        assert file.readinto(buffer) == size
        assert buffer[:size] == data


@pytest.mark.sampled
@pytest.mark.parametrize("mode", ["r+b", "w+b", "a+b"])
def test_random_calls_agree_with_a_builtin_file(files, folder, mode):
    chance = random.Random(mode)
    for name in ("ours", "theirs"):
        (folder.real / name).write_bytes(b"a line\n" * 30_000)
    with (
        files.open(f"{folder.name}/ours", mode) as ours,
        open(folder.real / "theirs", mode, buffering=0) as theirs,
    ):
        for _ in range(200):
            size = chance.choice([1, 10, 5000, 40_000, 70_000])
            method, *arguments = chance.choice(
                [
                    ("read", size),
                    ("readline", size),
                    ("write", chance.randbytes(size)),
                    ("seek", size),
                    ("seek", size // 7, 1),
                    ("seek", 0, 2),
                    ("truncate", 3 * size),
                ]
            )
            assert getattr(ours, method)(*arguments) == getattr(theirs, method)(*arguments)
            assert ours.tell() == theirs.tell()
    assert (folder.real / "ours").read_bytes() == (folder.real / "theirs").read_bytes()


def test_numpy_and_zipfile_take_it_for_a_file(files, folder):
    array = np.arange(300_000.0)
    with files.open(f"{folder.name}/a.npy", "wb") as file:
        np.save(file, array)
    with files.open(f"{folder.name}/a.npz", "wb") as file:
        np.savez(file, a=array)
    with files.open(f"{folder.name}/a.npy") as npy, files.open(f"{folder.name}/a.npz") as npz:
        assert np.array_equal(np.load(npy), array)
        assert np.array_equal(np.load(npz)["a"], array)
    with files.open("shelf/book") as short, pytest.raises(zipfile.BadZipFile):
        zipfile.ZipFile(short)


def test_text_modes_decode_and_split_lines(files, folder):
    path = f"{folder.name}/a.txt"
    with files.open(path, "w") as file:
        print("één", file=file)
        file.sync()
    with files.open(path, "a", newline="\r\n") as file:
        print("twee", file=file)
    assert (folder.real / "a.txt").read_bytes() == "één\ntwee\r\n".encode()
    with files.open(path, "r") as file, io.TextIOWrapper(files.open(path), "utf-8") as wrapped:
        assert list(file) == list(wrapped) == ["één\n", "twee\n"]


@pytest.mark.parametrize("call", ["flush", "sync"])
def test_flushed_bytes_are_in_the_file(files, folder, call):
    with files.open(f"{folder.name}/a", "wb") as file:
        file.write(b"so far")
        getattr(file, call)()
        assert (folder.real / "a").read_bytes() == b"so far"


def test_two_appenders_lose_nothing(files, folder):
    path = f"{folder.name}/log"
    with files.open(path, "ab") as one, files.open(path, "ab") as other:
        one.write(b"one")
        other.write(b"two")
    assert (folder.real / "log").read_bytes() == b"twoone"


@pytest.mark.parametrize(("mode", "data"), [("wb", b"kept"), ("w", "kept")])
def test_a_dropped_file_is_written_and_closed(svc, folder, mode, data):
    svc.files.open(f"{folder.name}/a", mode).write(data)
    gc.collect()
    eventually(lambda: svc.stats()["files"]["open"] == 0)
    assert (folder.real / "a").read_bytes() == b"kept"


def test_misuse_is_refused_and_harms_no_file(files, folder):
    path = f"{folder.name}/a"
    (folder.real / "a").write_bytes(b"old")
    for mode, options in [("rw", {}), ("", {}), ("w", {"encoding": "?"}), ("wb", {"newline": ""})]:
        with pytest.raises(execsvc.InvalidArgumentError):
            files.open(path, mode, **options)
    with pytest.raises(execsvc.AlreadyExistsError):
        files.open(path, "xb")
    with files.open(path) as file, pytest.raises(io.UnsupportedOperation):
        file.write(b"new")
    with pytest.raises(ValueError, match="closed file"):
        file.read()
    assert (folder.real / "a").read_bytes() == b"old"


def test_a_cancelled_read_moves_nothing(svc):
    token = svc.cancel_token()
    token.cancel()
    with svc.files.open("shelf/book") as file:
        with pytest.raises(execsvc.CancelledError):
            file.read(cancel=token)
        assert file.read() == b"words"


def test_open_files_are_limited_and_freed_with_their_client(svc, target):
    with execsvc.connect(target) as other:
        held = [other.files.open("shelf/book") for _ in range(8)]
        with pytest.raises(execsvc.ResourceExhaustedError, match="max_client_files is 8"):
            other.files.open("shelf/book")
        [refusal] = [row for row in svc.inspect()["refusals"] if row["setting"].endswith("files")]
        assert (refusal["used"], refusal["limit"]) == (8, 8)
        svc.files.open("shelf/book").close()
        held.pop().close()
        held.append(other.files.open("shelf/book"))
    eventually(lambda: svc.stats()["files"]["open"] == 0)


@pytest.mark.slow
def test_a_write_that_does_not_fit_fails_its_file_and_its_transaction(start_daemon, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    flags = ("--root", f"data={tmp_path}", "--max-shared-memory", 0)
    with execsvc.connect(start_daemon(*flags, preexec_fn=limit_file_size).unix) as svc:
        with pytest.raises(execsvc.ResourceExhaustedError), svc.files.transaction():
            file = svc.files.open("data/a", "wb")
            with pytest.raises(execsvc.ResourceExhaustedError, match="'data/a' failed"):
                file.write(bytes(2**23))
        eventually(lambda: not list(tmp_path.iterdir()))


def test_libraries_learn_the_mode_from_the_file(files, folder):
    path = f"{folder.name}/a.gz"
    with files.open(path, "wb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # Python wants gzip's mode spelt out.
        assert isinstance(file, execsvc.File)
        with gzip.GzipFile(fileobj=file) as packed:
            packed.write(b"words")
    assert gzip.decompress((folder.real / "a.gz").read_bytes()) == b"words"
    assert isinstance(files.stat(path), execsvc.FileInfo)
    with files.open(path, "r+") as file:
        assert (file.mode, file.buffer.mode) == ("r+", "rb+")


@pytest.mark.slow
def test_closing_the_client_loses_no_write(tmp_path):
    with execsvc.connect("local", root={"data": tmp_path}) as svc:
        kept = svc.files.open("data/kept", "w")
        kept.write("one")
        svc.files.open("data/dropped", "w").write("two")
    assert [(tmp_path / name).read_text() for name in ("kept", "dropped")] == ["one", "two"]


def test_a_path_that_ends_in_a_slash_is_no_file(files, folder):
    with pytest.raises(execsvc.InvalidArgumentError, match="names a folder"):
        files.open(f"{folder.name}/a/", "wb")
    assert files.list(folder.name) == []
