"""Picks what runs a model's file."""

import functools
from typing import TYPE_CHECKING

from execsvc.serving.config import ModelConfig
from execsvc_server.models.code_guard import is_code
from execsvc_server.models.instance import Launch
from execsvc_server.models.onnx import launch_onnx
from execsvc_server.settings.machine import usable_cpus

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon


def launcher(daemon: "Daemon", name: str, version: int, path: str, config: ModelConfig) -> Launch:
    threads = config.threads or max(1, usable_cpus() // config.instances)
    if is_code(path):
        from execsvc_server.workers.worker import launch_worker

        return functools.partial(launch_worker, daemon, name, version, path, config, threads)
    return functools.partial(launch_onnx, daemon.reactor, name, path, config.device, threads)
