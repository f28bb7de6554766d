"""Reads the command line and runs the command.

Each command's module is imported only when it runs, so that `--help` answers at once
and `status` loads none of the daemon.
"""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from execsvc.errors import Error, FailedPreconditionError
from execsvc.version import VERSION
from execsvc_server.cli.flags import add_client_flags, positive_count
from execsvc_server.cli.model.flags import add_model_flags
from execsvc_server.cli.queue.flags import add_queue_flags
from execsvc_server.cli.text import printable
from execsvc_server.settings.declarations import OPTIONS
from execsvc_server.settings.loading import nearest_setting
from execsvc_server.settings.option import flag_for


def main(argv: Sequence[str] | None = None) -> int:
    """Return the exit status: 0, 1 for an error, or what shells give for the signal."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a name's letters.
    try:
        arguments = _parse(argv)
        if sys.stdout is None and arguments.command != "serve":
            raise FailedPreconditionError("standard output is closed")
        import_module(f"execsvc_server.cli.{arguments.command}").run(arguments)
        print(end="", flush=True)  # So that a closed pipe is met here, not while Python exits.
    except Error as error:
        print(f"execsvc: {printable(' '.join(str(error).splitlines()))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("execsvc: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()  # The reader left, as `head` does.
        return 128 + signal.SIGPIPE
    except OSError as error:  # Such as a full disk behind standard output.
        print(f"execsvc: {printable(str(error))}", file=sys.stderr)
        _discard_output()
        return 1
    return 0


def _discard_output() -> None:
    """Otherwise Python would fail again at its last flush, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _build_parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        command = " ".join(filter(None, (arguments.command, vars(arguments).get("action"))))
        parser.exit(2, f"execsvc: {_describe_unknown(unknown[0], command)}\n")
    if arguments.command is None:
        parser.exit(2, parser.format_help())
    return arguments


def _describe_unknown(argument: str, command: str) -> str:
    # Only a flag's name is repeated: any other word may be a secret, or a piece of one.
    see_help = f"see `execsvc {command} --help`" if command else "see `execsvc --help`"
    if not argument.startswith("--"):
        return f"an argument belongs to no flag; {see_help}"
    flag = printable(argument.partition("=")[0])
    nearest = nearest_setting(flag.lstrip("-")) if command == "serve" else None
    return f"unknown flag {flag}; " + (
        f"did you mean {flag_for(nearest)}?" if nearest else see_help
    )


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="execsvc",
        description="A small daemon that moves tensors between processes and runs work on them.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"execsvc {VERSION}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        description = summary[0].upper() + summary[1:] + "."
        return commands.add_parser(name, help=summary, description=description, allow_abbrev=False)

    _add_serve_flags(add_command("serve", "run the daemon in the foreground"))
    add_client_flags(add_command("status", "show a running daemon's queues, models and pipes"))
    add_queue_flags(add_command("queue", "look at queues, and move items in and out of them"))
    add_model_flags(add_command("model", "look at models, load and unload them, and run them"))
    _add_demo_flags(add_command("demo", "stream video frames through a private daemon"))
    return parser


def _add_serve_flags(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Each flag is also a key of the file (max_memory) and a variable (EXECSVC_MAX_MEMORY). "
        "A flag beats a variable, which beats the file."
    )
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings")
    for name, option in OPTIONS.items():
        parser.add_argument(
            flag_for(name),
            action="append" if option.repeatable else "store",
            metavar=option.metavar,
            help=option.help + ("; may be repeated" if option.repeatable else ""),
        )


def _add_demo_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--frames",
        type=positive_count,
        default=300,
        metavar="COUNT",
        help="how many 1080p frames to stream (default: %(default)s)",
    )
