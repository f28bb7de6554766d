import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.address import (
    TcpAddress,
    UnixAddress,
    check_private_folder,
    default_address,
    parse_address,
    parse_targets,
)
from execsvc.errors import InvalidArgumentError, PermissionDeniedError


@pytest.mark.parametrize(
    ("text", "address", "canonical"),
    [
        ("gpu-a:7400", TcpAddress("gpu-a", 7400), "gpu-a:7400"),
        (" 127.0.0.1:0 ", TcpAddress("127.0.0.1", 0), "127.0.0.1:0"),
        ("[::1]:7400", TcpAddress("::1", 7400), "[::1]:7400"),
        ("[fe80::1%lo]:1", TcpAddress("fe80::1%lo", 1), "[fe80::1%lo]:1"),
        (":7400", TcpAddress("127.0.0.1", 7400), "127.0.0.1:7400"),
        ("7400", TcpAddress("127.0.0.1", 7400), "127.0.0.1:7400"),
        ("unix:/run/a/../b.sock", UnixAddress("/run/b.sock"), "unix:/run/b.sock"),
        ("unix:///run/b.sock", UnixAddress("/run/b.sock"), "unix:/run/b.sock"),
        ("unix:/my files/a:1", UnixAddress("/my files/a:1"), "unix:/my files/a:1"),
    ],
)
def test_an_address_reads_and_prints(text, address, canonical):
    assert parse_address(text) == address
    assert str(address) == canonical


def test_a_socket_path_becomes_absolute(monkeypatch):
    monkeypatch.chdir("/usr")
    monkeypatch.setenv("HOME", "/home/ada")
    assert parse_address("unix:./app.sock").path == "/usr/app.sock"
    assert parse_address("unix:~/app.sock").path == "/home/ada/app.sock"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("gpu-a", "HOST:PORT"),
        ("gpu-a:", "HOST:PORT"),
        ("gpu-a:-1", "HOST:PORT"),
        ("gpu-a:65536", "between 0 and 65535"),
        ("gpu..a:1", "not a host name"),
        ("::1:7400", r"\[HOST\]:PORT"),
        ("tcp://gpu-a:7400", "no scheme"),
        ("./app.sock", "as unix:PATH"),
        ("unix:", "needs a path"),
        ("unix:/a\0b", "NUL"),
        ("unix:/" + "é" * 60, "121 bytes long"),
        ("gpu-a:0", "only for listening"),
        (" , ", "empty"),
    ],
)
def test_a_bad_target_says_what_to_write(text, advice):
    with pytest.raises(InvalidArgumentError, match=advice):
        parse_targets(text)


def test_a_target_list_keeps_its_order_and_tolerates_spaces():
    assert parse_targets(" b:2 , unix:/a.sock ,[::1]:3,") == [
        TcpAddress("b", 2),
        UnixAddress("/a.sock"),
        TcpAddress("::1", 3),
    ]


def test_a_comma_in_a_folder_name_does_not_split_the_target():
    address = UnixAddress("/runs/lr=1, seed=2/d.sock")
    assert parse_targets(f"{address},b:2") == [address, TcpAddress("b", 2)]


@given(st.lists(st.sampled_from(["unix:", ":", ",", "[", "]", "/", "7"]) | st.text(max_size=3)))
def test_any_text_is_refused_clearly_or_survives_printing(pieces):
    try:
        addresses = parse_targets("".join(pieces))
    except InvalidArgumentError:
        return
    for address in addresses:
        assert str(parse_address(str(address))) == str(address).strip()


def test_the_default_socket_is_in_the_runtime_folder(monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/run/user/7")
    assert default_address().path == "/run/user/7/execsvc/daemon.sock"


@pytest.mark.parametrize("runtime_folder", ["", "relative"])
def test_without_a_runtime_folder_the_default_socket_ignores_tmpdir(monkeypatch, runtime_folder):
    monkeypatch.setenv("XDG_RUNTIME_DIR", runtime_folder)
    monkeypatch.setenv("TMPDIR", "/scratch")
    assert default_address().path == f"/tmp/execsvc-{os.geteuid()}/daemon.sock"


def test_a_private_or_missing_folder_passes(tmp_path):
    check_private_folder(tmp_path / "own")
    (tmp_path / "own").mkdir(0o700)
    check_private_folder(tmp_path / "own")


def test_a_folder_that_others_can_enter_is_refused(tmp_path):
    tmp_path.chmod(0o755)
    with pytest.raises(PermissionDeniedError, match="0755"):
        check_private_folder(tmp_path)


def test_a_link_to_a_private_folder_is_refused(tmp_path):
    (tmp_path / "own").mkdir(0o700)
    (tmp_path / "link").symlink_to(tmp_path / "own")
    with pytest.raises(PermissionDeniedError, match="symbolic link"):
        check_private_folder(f"{tmp_path}/link/")


def test_another_users_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(PermissionDeniedError, match="another user"):
        check_private_folder(tmp_path)
