"""Roots with URLs, as far as `svc.files` itself treats them differently."""

import socket

import numpy as np
import pytest

import execsvc


@pytest.mark.slow
def test_a_root_that_hangs_holds_up_nothing_else(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        roots = {"slow": f"http://127.0.0.1:{silent.getsockname()[1]}/a", "near": tmp_path}
        settings = {"read_root": roots, "max_file_threads": 1, "max_client_threads": 1}
        with execsvc.connect("local", **settings) as svc, svc.stream() as s:
            for _ in range(3):
                with pytest.raises(execsvc.DeadlineExceededError):
                    svc.files.open("slow/file", timeout=0.05)
            assert svc.files.list("near", timeout=20) == []
            square = s.tensor(np.ones((600, 600)))
            assert (square @ square).result(timeout=20)[0, 0] == 600


def test_a_zip_file_reaches_an_object_store_through_a_transaction():
    with execsvc.connect("local", root={"far": "memory://box"}) as svc:
        with (
            svc.files.open("far/plain", "wb") as file,
            pytest.raises(execsvc.UnimplementedError, match="'far' cannot flush"),
        ):
            file.flush()
        with svc.files.transaction(), svc.files.open("far/a.npz", "wb") as file:
            np.savez(file, a=np.arange(5))
        with svc.files.open("far/a.npz") as file:
            assert list(np.load(file)["a"]) == [0, 1, 2, 3, 4]
        assert svc.files.glob("far/*.npz") == ["far/a.npz"]
