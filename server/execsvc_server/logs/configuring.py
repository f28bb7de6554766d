"""Sends all that the daemon logs, warns or fails to catch to standard error."""

import atexit
import faulthandler
import logging
import os
import sys
import threading
from types import TracebackType

from execsvc_server.logs import relay
from execsvc_server.logs.formats import JsonFormat, TextFormat
from execsvc_server.logs.sink import LogSink
from execsvc_server.settings import Settings


def configure_logging(settings: Settings) -> None:
    descriptor = os.dup(2)
    sink = LogSink(descriptor)
    secrets = [secret for secret in (settings.auth, settings.inference_auth) if secret]
    sink.setFormatter((JsonFormat if settings.log_format == "json" else TextFormat)(secrets))
    # Libraries say no more than warnings: the Hub client would log each of its requests.
    level = max(logging.WARNING, logging.getLevelNamesMapping()[settings.log_level])
    logging.basicConfig(handlers=[sink], level=level, force=True)
    for name in ("execsvc", "execsvc_server"):
        logging.getLogger(name).setLevel(settings.log_level)
    logging.captureWarnings(True)
    sys.excepthook = _log_uncaught
    threading.excepthook = lambda it: _log_uncaught(it.exc_type, it.exc_value, it.exc_traceback)
    sys.unraisablehook = lambda it: _log_uncaught(it.exc_type, it.exc_value, it.exc_traceback)
    faulthandler.enable(descriptor)
    relay.relay_workers()
    atexit.register(relay.wait_for_last_lines)
    if settings.log_format == "json":
        relay.relay_own_standard_error()


def log_last_words(error: Exception) -> None:
    """Say why the daemon ends. As text, this looks like the error of any other command."""
    relay.wait_for_last_lines()
    text = " ".join(str(error).splitlines())
    logging.getLogger("execsvc").critical("%s", text, extra={"is_last": True})


def _log_uncaught(
    kind: type[BaseException], error: BaseException | None, traceback: TracebackType | None
) -> None:
    logging.getLogger("execsvc").error("uncaught %s", kind.__name__, exc_info=error)
