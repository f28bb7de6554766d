"""Roots on a real S3 server, on a web server and in memory, through a real daemon."""

import functools
import http.server
import io
import os
import socket
import threading
import urllib.request
import uuid

import fsspec
import pytest

import execsvc
from execsvc_server.files.remote import s3 as remote_s3
from support.daemons import DaemonProcess
from support.s3 import environment_for
from support.waiting import eventually

BLOCK = 2**20
CACHE = ("--file-block-bytes", BLOCK, "--file-staleness", "1h")


@pytest.fixture(scope="module")
def bucket(s3):
    return s3.new_bucket()


@pytest.fixture(scope="module")
def remote_daemon(s3, bucket):
    small = f'small={{url="s3://{bucket}/small", options={{max_upload_bytes="1KiB"}}}}'
    roots = ("--root", f"s3=s3://{bucket}/top", "--root", "ram=memory://top", "--root", small)
    alias = ("--root", f"alias=s3://{bucket}/top", "--http", "127.0.0.1:0")
    with DaemonProcess(*roots, *alias, *CACHE, env=s3.env) as process:
        yield process


@pytest.fixture
def svc(remote_daemon):
    with execsvc.connect(remote_daemon.unix) as client:
        yield client


@pytest.fixture(params=["s3", "ram"])
def folder(request, svc):
    svc.files.makedirs(path := f"{request.param}/{uuid.uuid4().hex}")
    return path


def write(svc, path, data, mode="wb"):
    with svc.files.open(path, mode) as file:
        file.write(data)


def read(svc, path):
    with svc.files.open(path) as file:
        return file.read()


@pytest.mark.parametrize("size", [0, 5, 2 * BLOCK + 3])
def test_what_is_written_is_read_listed_and_deleted(svc, folder, size):
    write(svc, f"{folder}/a é[1].bin", data := os.urandom(size))
    assert read(svc, f"{folder}/a é[1].bin") == data
    assert svc.files.stat(f"{folder}/a é[1].bin").size == size
    assert svc.files.glob(f"{folder}/*.bin") == [f"{folder}/a é[1].bin"]
    with pytest.raises(execsvc.FailedPreconditionError, match="not empty"):
        svc.files.delete(folder)
    assert svc.files.delete_recursively(folder) == (0, 0)
    assert not svc.files.exists(folder)


def test_promises_that_cannot_be_kept_are_refused(svc, folder):
    with svc.files.open(f"{folder}/a", "wb") as file:
        for call in (file.flush, file.sync):
            with pytest.raises(execsvc.UnimplementedError, match="uploaded whole"):
                call()
    with pytest.raises(execsvc.UnimplementedError, match="append"):
        svc.files.open(f"{folder}/a", "ab")
    with pytest.raises(execsvc.UnimplementedError, match="rename"):
        svc.files.rename(f"{folder}/a", f"{folder}/b")


def test_exclusive_creation_loses_to_a_rival_that_closes_first(svc, folder):
    late = svc.files.open(f"{folder}/a", "xb")
    write(svc, f"{folder}/a", b"first", "xb")
    with pytest.raises(execsvc.AlreadyExistsError):
        late.close()
    assert read(svc, f"{folder}/a") == b"first"


def test_a_transaction_shows_all_of_its_files_or_none(svc, folder):
    write(svc, f"{folder}/a", b"old")
    with pytest.raises(KeyError), svc.files.transaction():
        write(svc, f"{folder}/a", b"new")
        write(svc, f"{folder}/b", b"new")
        raise KeyError
    assert (len(svc.files.list(folder)), read(svc, f"{folder}/a")) == (1, b"old")
    with svc.files.transaction():
        write(svc, f"{folder}/a", b"new")
        write(svc, f"{folder}/b", b"new")
    assert read(svc, f"{folder}/a") == read(svc, f"{folder}/b") == b"new"


@pytest.mark.slow
def test_a_commit_that_fails_half_way_is_undone(svc, s3, bucket):
    write(svc, "s3/undo/a", b"old")
    with pytest.raises(execsvc.AlreadyExistsError), svc.files.transaction():
        write(svc, "s3/undo/a", b"new")
        write(svc, "s3/undo/b", b"new")
        # The same object by two names, so that only the last commit finds it taken.
        write(svc, "s3/undo/c", b"new", "xb")
        write(svc, "alias/undo/c", b"new", "xb")
    assert s3.keys(bucket, "top/undo/") == ["top/undo/a"]
    assert read(svc, "s3/undo/a") == b"old"


@pytest.mark.slow
def test_a_killed_daemon_leaves_nothing_on_the_server(s3, start_daemon):
    bucket = s3.new_bucket()
    daemon = start_daemon("--root", f"s3=s3://{bucket}", env=s3.env)
    with execsvc.connect(daemon.unix) as svc:
        file = svc.files.open("s3/large", "wb")
        file.write(bytes(20 * BLOCK))
        daemon.kill()
        with pytest.raises(execsvc.UnavailableError):
            file.close()
    assert s3.keys(bucket) == s3.unfinished_uploads(bucket) == []


def test_an_upload_in_parts_is_whole_or_leaves_nothing(s3, monkeypatch):
    """Without a daemon, so that it need not be 5 GB."""
    monkeypatch.setattr(remote_s3, "LARGEST_SINGLE_UPLOAD", 0)
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    bucket, data = s3.new_bucket(), os.urandom(6 * BLOCK)
    store = remote_s3.S3Store("s3", fsspec.get_filesystem_class("s3"), f"s3://{bucket}", {}, 20)
    monkeypatch.setattr(remote_s3, "PART_BYTES", 5 * BLOCK)
    store.upload("whole", io.BytesIO(data), len(data), exclusive=False)
    monkeypatch.setattr(remote_s3, "PART_BYTES", 4 * BLOCK)  # Too small for S3.
    with pytest.raises(OSError):
        store.upload("refused", io.BytesIO(data), len(data), exclusive=False)
    assert (s3.keys(bucket), s3.unfinished_uploads(bucket)) == (["whole"], [])
    assert s3.get(bucket, "whole") == data


def test_a_second_read_is_served_from_the_cache_and_counted(svc, s3, bucket):
    s3.put(bucket, "top/cached", data := os.urandom(3 * BLOCK))
    assert read(svc, "s3/cached") == data
    before = svc.stats()["files"]["cache"]
    assert read(svc, "s3/cached") == data
    after = svc.stats()["files"]["cache"]
    assert after["misses"] == before["misses"] >= 3
    assert after["hits"] >= before["hits"] + 3
    address = svc.stats()["http"][0].rpartition("/")[2]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}/metrics", timeout=20) as page:
        assert f"execsvc_file_cache_hits_total {after['hits']}\n" in page.read().decode()


def test_a_file_that_changes_while_it_is_open_is_never_mixed(svc, folder):
    write(svc, f"{folder}/a", b"o" * 8 * BLOCK)
    with svc.files.open(f"{folder}/a") as file:
        assert file.read(3) == b"ooo"
        write(svc, f"{folder}/a", b"n" * 8 * BLOCK)
        with pytest.raises(execsvc.AbortedError, match="open it again"):
            file.read()
    assert read(svc, f"{folder}/a") == b"n" * 8 * BLOCK


def test_a_write_is_seen_at_once_through_every_root(svc):
    for data in (b"one", b"two"):
        write(svc, "s3/shared", data)
        assert read(svc, "alias/shared") == data


@pytest.mark.slow
def test_what_others_change_is_listed_at_once_and_read_after_the_staleness(s3, start_daemon):
    bucket = s3.new_bucket()
    daemon = start_daemon("--read-root", f"r=s3://{bucket}", "--file-staleness", "0.2", env=s3.env)
    with execsvc.connect(daemon.unix) as svc:
        assert svc.files.list("r") == []
        s3.put(bucket, "a", b"old")
        assert len(svc.files.list("r")) == 1
        assert read(svc, "r/a") == b"old"
        s3.put(bucket, "a", b"new")
        eventually(lambda: read(svc, "r/a") == b"new")


@pytest.mark.sampled
@pytest.mark.parametrize("path", ["../secret", "..?versionId=1", "%2e%2e/secret", "../top2/secret"])
def test_no_path_leaves_the_prefix(svc, s3, bucket, path):
    s3.put(bucket, "secret", b"secret")
    s3.put(bucket, "top2/secret", b"secret")
    with pytest.raises((execsvc.PermissionDeniedError, execsvc.NotFoundError)):
        read(svc, f"s3/{path}")
    assert svc.files.glob("s3/**/secret") == []


def test_a_file_over_the_root_s_limit_is_refused(svc):
    with pytest.raises(execsvc.ResourceExhaustedError, match="max_upload_bytes"):
        write(svc, "small/a", bytes(2000))
    assert not svc.files.exists("small/a")


@pytest.mark.slow
def test_a_server_that_never_answers_fails_the_call(start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = environment_for(f"http://127.0.0.1:{silent.getsockname()[1]}")
        root = 'r={url="s3://bucket", options={call_timeout=0.5}}'
        with (
            execsvc.connect(start_daemon("--root", root, env=env).unix) as svc,
            pytest.raises(execsvc.UnavailableError, match="call_timeout"),
        ):
            svc.files.stat("r/a", timeout=20)


@pytest.mark.slow
def test_a_web_server_is_a_read_root(start_daemon, tmp_path):
    pytest.importorskip("aiohttp")
    (tmp_path / "top").mkdir()
    (tmp_path / "top" / "a b").write_bytes(data := os.urandom(BLOCK + 9))
    (tmp_path / "secret").write_text("secret")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        daemon = start_daemon("--read-root", f"w=http://127.0.0.1:{server.server_port}/top", *CACHE)
        try:
            with execsvc.connect(daemon.unix) as svc:
                assert read(svc, "w/a b") == data
                with pytest.raises(execsvc.NotFoundError):
                    read(svc, "w/%2e%2e/secret")
        finally:
            server.shutdown()


def test_text_can_tell_and_seek_although_it_cannot_flush(svc, folder):
    with svc.files.open(f"{folder}/a", "w+") as file:
        file.write("one\ntwo\n")
        assert file.tell() == 8
        file.seek(0)
        assert next(file) == "one\n"
        file.seek(4)
        assert file.tell() == file.truncate(4) == 4
        with pytest.raises(execsvc.UnimplementedError):
            file.flush()
    assert read(svc, f"{folder}/a") == b"one\n"


def test_closing_the_client_uploads_dropped_files_and_no_open_one(remote_daemon, svc, folder):
    with execsvc.connect(remote_daemon.unix) as other:
        unfinished = other.files.open(f"{folder}/unfinished", "wb")
        unfinished.write(b"half")
        other.files.open(f"{folder}/dropped", "wb").write(b"whole")
    assert svc.files.list(folder) == ["dropped"]
    assert read(svc, f"{folder}/dropped") == b"whole"


def test_a_folder_behind_a_file_of_its_name_is_deleted_too(s3, bucket, svc):
    for key in ("top/both", "top/both/inner"):
        s3.put(bucket, key, b"old")
    assert svc.files.delete_recursively("s3/both") == (0, 0)
    assert s3.keys(bucket, "top/both") == []
