"""`execsvc serve`: run the daemon in the foreground, or only check its settings."""

import argparse
import logging
import os
import stat
from collections.abc import Iterator

from execsvc.errors import Error
from execsvc_server.settings import Settings, load_settings
from execsvc_server.settings.declarations import OPTIONS, SECRETS
from execsvc_server.settings.mistakes import Mistakes
from execsvc_server.settings.option import Topic, flag_for

logger = logging.getLogger("execsvc")


def add_serve_flags(parser: argparse.ArgumentParser) -> None:
    parser.usage = "execsvc serve [--config FILE] [--check] [--SETTING VALUE ...]"
    parser.epilog = (
        "Each flag is also a key of the file (max_memory) and a variable (EXECSVC_MAX_MEMORY). "
        "A flag beats a variable, which beats the file. "
        "A SIZE is written like 512MiB, and a TIME like 2ms or 30s."
    )
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings")
    parser.add_argument(
        "--check", action="store_true", help="check the settings and print them, without serving"
    )
    groups = {topic: parser.add_argument_group(topic.value) for topic in Topic}
    for name, option in OPTIONS.items():
        groups[option.topic].add_argument(
            flag_for(name),
            action="append" if option.repeatable else "store",
            metavar=option.metavar,
            help=option.help + ("; may be repeated" if option.repeatable else ""),
        )


def run(arguments: argparse.Namespace) -> int:
    _fill_standard_descriptors()
    flags = {name: getattr(arguments, name) for name in (*OPTIONS, "config")}
    mistakes = Mistakes(go_on=arguments.check)
    settings = load_settings(flags, os.environ, mistakes)
    warnings = [*arguments.warnings, *_exposed_files(settings)]
    if arguments.check:
        from execsvc_server.cli.serve_check import check_and_print

        return check_and_print(settings, warnings, mistakes.found)
    return _serve(settings, warnings)


def _serve(settings: Settings, warnings: list[str]) -> int:
    # Imported late, so that a bad setting is reported without waiting for Trio and NumPy.
    from execsvc_server.logs.configuring import configure_logging, log_last_words
    from execsvc_server.run import run_daemon

    configure_logging(settings)
    for warning in warnings:
        logger.warning("%s", warning)
    try:
        run_daemon(settings)
    except (Error, OSError) as error:
        log_last_words(error)
        return 1
    return 0


def _fill_standard_descriptors() -> None:
    """If one was closed, a socket or the database would get its number, and the log with it."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _exposed_files(settings: Settings) -> Iterator[str]:
    paths = {
        name: path for name in SECRETS if os.path.isabs(path := settings.origins.get(name, ""))
    }
    if key := settings.tls_key or settings.tls_cert:
        paths["the private key"] = key
    for name, path in paths.items():
        if _others_can_read(path):
            yield f"every user can read {path}, which holds {name}; run chmod o-r on it"


def _others_can_read(path: str) -> bool:
    """A group's access is left alone, since it is how systemd and Kubernetes hand files over."""
    try:
        return bool(os.stat(path).st_mode & stat.S_IROTH)
    except OSError:
        return False
