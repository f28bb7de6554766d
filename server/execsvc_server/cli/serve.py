"""`execsvc serve`: run the daemon in the foreground."""

import argparse
import logging
import os

from execsvc_server.settings import Settings, load_settings
from execsvc_server.settings.declarations import OPTIONS


def run(arguments: argparse.Namespace) -> None:
    flags = {name: getattr(arguments, name) for name in (*OPTIONS, "config")}
    settings = load_settings(flags, os.environ)
    log_to_stderr(settings)

    # Imported late, so that a bad setting is reported without waiting for Trio and NumPy.
    from execsvc_server.run import run_daemon

    run_daemon(settings)


def log_to_stderr(settings: Settings) -> None:
    # Libraries keep the default level: the Hub client would log each of its requests.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    for name in ("execsvc", "execsvc_server"):
        logging.getLogger(name).setLevel(settings.log_level)
