"""What is decided before Ray is touched."""

import importlib.util
import sys

import pytest

import execsvc
from support.commands import output_of


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"workers": 0}, "workers"),
        ({"workers": "2"}, "workers"),
        ({"address": 6379}, "address must be that of a Ray cluster"),
        ({"resources": ["GPU"]}, "resources must be a dict"),
        ({"resources": {"GPU": -1}}, "'GPU' to -1"),
        ({"resources": {"CPU": float("nan")}}, "'CPU' to nan"),
        ({"workers": 2, "port": 65535}, "port"),
        ({"keep_alive": None}, "keep_alive"),
        ({"listen": "7400"}, "listen cannot be set here"),
        ({"per_worker": {"worker-1": "x"}}, "per_worker must map"),
        ({"per_worker": {"worker-1": {"auth": "x"}}}, "auth cannot be set here"),
        ({"auth": "a secret", "auth_file": "secret.txt"}, "not both"),
        ({"auth_file": "/nowhere/secret.txt"}, "bad auth_file"),
    ],
    ids=str,
)
def test_a_bad_argument_is_named(arguments, complaint):
    with pytest.raises(execsvc.InvalidArgumentError, match=complaint):
        execsvc.cluster_on_ray(**arguments)


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    for call in (execsvc.cluster_on_ray, lambda: execsvc.beside("worker-0")):
        with pytest.raises(execsvc.UnimplementedError, match=r"pip install '\.\[ray\]'"):
            call()


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="it needs the ray extra")
def test_ray_is_not_imported_until_a_cluster_starts(daemon):
    program = """if True:
        import sys
        from execsvc import *
        cluster_on_ray(2)
        connect().ping()
        print("ray" in sys.modules)
    """
    assert (
        output_of(sys.executable, "-c", program, env={"EXECSVC_TARGET": daemon.unix}) == "False\n"
    )
