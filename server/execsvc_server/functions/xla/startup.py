"""Imports jax, and sets it up for life inside a daemon."""

import contextlib
import importlib.util
import logging
import os
import threading
from collections.abc import Iterator

from execsvc.errors import UnimplementedError
from execsvc_server.functions.xla.patience import between_compilations

logger = logging.getLogger("execsvc")

# They are read as jax starts. Workers must not inherit them, or a model would lose its GPU.
_DEFAULTS = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_CPP_MIN_LOG_LEVEL": "3"}

_lock = threading.Lock()
_started = threading.Event()


def start_jax(cpu_devices: int) -> None:
    with _lock:
        if not _started.is_set():
            with _starting():
                _start(cpu_devices)
            _started.set()


def restart_jax() -> None:
    """Make new clients. Work that is running keeps its old one alive until it ends."""
    with between_compilations(), _lock, _starting():
        _replace_clients()


def open_accelerators() -> None:
    """Start the installed PJRT plugins too, which `jit=True` alone must not do to a model's GPU."""
    if _platforms_are_named() or not any(map(importlib.util.find_spec, ("jax_plugins", "libtpu"))):
        return
    import jax

    with between_compilations(), _lock, _starting():
        if jax.config.values["jax_platforms"] is None:  # They were opened before a restart.
            return
        jax.config.update("jax_default_device", "cpu")  # Where `jit=True` stays.
        jax.config.update("jax_platforms", None)
        try:
            _replace_clients()
        except RuntimeError as error:
            logger.warning("jax has only the CPU, since a plugin did not start: %.300r", error)
            jax.config.update("jax_platforms", "cpu")
            _replace_clients()


@contextlib.contextmanager
def _starting() -> Iterator[None]:
    added = {name: value for name, value in _DEFAULTS.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    except Exception as error:  # A broken install, or a platform that is absent.
        raise UnimplementedError(f"jax did not start: {error!r:.300}") from None
    finally:
        for name in added:
            del os.environ[name]


def _platforms_are_named() -> bool:
    return bool(os.environ.keys() & {"JAX_PLATFORMS", "JAX_PLATFORM_NAME"})


def _start(cpu_devices: int) -> None:
    import jax

    if "JAX_LOGGING_LEVEL" not in os.environ:
        logging.getLogger("jax").setLevel(logging.ERROR)
    if not _platforms_are_named():
        jax.config.update("jax_platforms", "cpu")
    # The stream's thread has nothing to do but wait, so a hop to another would be wasted.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    try:
        jax.config.update("jax_num_cpu_devices", cpu_devices)
    except RuntimeError:  # Something else in this process, such as a plugin, has started jax.
        import jax.extend.backend

        jax.extend.backend.clear_backends()
        jax.config.update("jax_num_cpu_devices", cpu_devices)
    jax.devices()


def _replace_clients() -> None:
    import jax.extend.backend

    jax.extend.backend.clear_backends()
    jax.devices()
