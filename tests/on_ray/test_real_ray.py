"""Everything that starts Ray. Each test is a process in a network namespace of its own."""

import importlib.util
import re
import sys
from pathlib import Path

import pytest

from support.commands import ROOT, run_command
from support.namespaces import isolation

SECONDS = 1200
ATTEMPTS = 3
# A node gives its agent 15 s to start, and no setting changes that.
NODE_WAS_TOO_SLOW = "The current node timed out during startup"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(ATTEMPTS * SECONDS + 60),
    pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="it needs the ray extra"),
]


@pytest.fixture
def run_isolated(socket_folder, monkeypatch):
    words, reason = isolation()
    if words is None:
        pytest.skip(f"Ray runs only in a network namespace, and none can be made: {reason}")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    # Ray keeps a token in the home folder.
    env = {"HOME": socket_folder, "RAY_TMPDIR": socket_folder, "RAY_USAGE_STATS_ENABLED": "0"}
    # Ray's own limits are too short for a busy machine.
    env |= {
        "RAY_agent_register_timeout_ms": "300000",
        "RAY_health_check_failure_threshold": "30",
        "RAY_worker_register_timeout_seconds": "300",
    }

    def run(*command):
        for _ in range(ATTEMPTS):
            result = run_command(*words, sys.executable, *command, env=env, timeout=SECONDS)
            if NODE_WAS_TOO_SLOW not in result.stdout + result.stderr:
                break
        assert result.returncode == 0, f"{result.stdout}\n{result.stderr}"
        return result.stdout

    return run


def test_on_a_cluster_of_two_nodes(run_isolated):
    checks = Path(__file__).with_name("on_two_nodes.py")
    output = run_isolated("-m", "pytest", "-qx", "--tb=short", "-p", "no:cacheprovider", checks)
    assert re.search(r"^\d+ passed", output, re.MULTILINE) and "skipped" not in output, output


def test_data_parallel_training_on_a_local_ray_matches_one_worker(run_isolated):
    output = run_isolated(ROOT / "examples" / "data_parallel_training.py")
    figures = {what: float(n) for what, n in re.findall(r"^(.+): ([\d.e+-]+)$", output, re.M)}
    assert figures["largest difference in a weight"] < 1e-12
    assert figures["error with two workers"] < figures["error before training"] / 10


def test_one_local_node_serves_async_code_and_is_gone_afterwards(run_isolated):
    program = """if True:
        import asyncio, os, execsvc, ray

        async def main():
            async with execsvc.cluster_on_ray(resources={"disk": 1}, timeout=300) as svc:
                async with execsvc.aconnect() as found:
                    disks = ray.cluster_resources()["disk"]
                    print(await svc.workers(), found.pid == svc.pid, disks)
            print(ray.is_initialized(), os.path.exists(f"/proc/{svc.pid}"))

        asyncio.run(main())
    """
    assert run_isolated("-c", program).splitlines()[-2:] == ["['worker-0'] True 1.0", "False False"]
