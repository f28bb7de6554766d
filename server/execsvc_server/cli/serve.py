"""`execsvc serve`: run the daemon in the foreground."""

import argparse
import os

from execsvc_server.logs import configure_logging
from execsvc_server.settings import load_settings
from execsvc_server.settings.declarations import OPTIONS


def run(arguments: argparse.Namespace) -> None:
    flags = {name: getattr(arguments, name) for name in (*OPTIONS, "config")}
    settings = load_settings(flags, os.environ)
    configure_logging(settings)

    # Imported late, so that a bad setting is reported without waiting for Trio and NumPy.
    from execsvc_server.run import run_daemon

    run_daemon(settings)
