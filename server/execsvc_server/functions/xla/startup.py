"""Imports jax, and sets it up for life inside a daemon."""

import logging
import os
import threading

from execsvc.errors import UnimplementedError

# They are read as jax starts. Workers must not inherit them, or a model would lose its GPU.
_DEFAULTS = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_CPP_MIN_LOG_LEVEL": "3"}

_lock = threading.Lock()
_started = threading.Event()


def start_jax() -> None:
    with _lock:
        if _started.is_set():
            return
        added = {name: value for name, value in _DEFAULTS.items() if name not in os.environ}
        os.environ.update(added)
        try:
            _start()
        except Exception as error:  # A broken install, or a platform that is absent.
            raise UnimplementedError(f"jax did not start: {error!r:.300}") from None
        finally:
            for name in added:
                del os.environ[name]
        _started.set()


def _start() -> None:
    import jax

    if "JAX_LOGGING_LEVEL" not in os.environ:
        logging.getLogger("jax").setLevel(logging.ERROR)
    if not os.environ.keys() & {"JAX_PLATFORMS", "JAX_PLATFORM_NAME"}:
        jax.config.update("jax_platforms", "cpu")
    # The stream's thread has nothing to do but wait, so a hop to another would be wasted.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.devices()
