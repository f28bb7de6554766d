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
from execsvc_server.cli.check import add_check_flags
from execsvc_server.cli.flags import add_client_flags, positive_count
from execsvc_server.cli.model.flags import add_model_flags
from execsvc_server.cli.process_list import hide_secrets
from execsvc_server.cli.queue.flags import add_queue_flags
from execsvc_server.cli.serve import add_serve_flags
from execsvc_server.cli.top.flags import add_top_flags
from execsvc_server.cli.trace import add_trace_flags
from execsvc_server.text import printable


def main(argv: Sequence[str] | None = None) -> int:
    """Return the exit status: the command's, 1 for an error, or what shells give for a signal."""
    warning = hide_secrets() if argv is None else None
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a name's letters.
    try:
        arguments = _parse(argv)
        if sys.stdout is None and arguments.command != "serve":
            raise FailedPreconditionError("standard output is closed")
        arguments.warnings = [warning] if warning else []
        if warning and arguments.command != "serve":  # Which puts it in its log.
            print(f"execsvc: warning: {warning}", file=sys.stderr)
        status = import_module(f"execsvc_server.cli.{arguments.command}").run(arguments)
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
    return status or 0


def _discard_output() -> None:
    """Otherwise Python would fail again at its last flush, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _build_parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        parser.exit(2, f"execsvc: {_describe_unknown(unknown[0], arguments)}\n")
    if arguments.command is None:
        parser.exit(2, parser.format_help())
    return arguments


def _describe_unknown(argument: str, arguments: argparse.Namespace) -> str:
    from execsvc.checks import nearest_word

    parser: argparse.ArgumentParser = arguments.parser
    if "action" in arguments:
        parser = _parser_of_action(parser, arguments.action)
    see_help = f"see `{parser.prog} --help`"
    # Only a flag's name is repeated: any other word may be a secret, or a piece of one.
    if not argument.startswith("--"):
        return f"an argument belongs to no flag; {see_help}"
    flag = printable(argument.partition("=")[0])
    known = [name for action in parser._actions for name in action.option_strings]
    nearest = nearest_word(flag.replace("_", "-"), known, likeness=0.65)
    return f"unknown flag {flag}; " + (f"did you mean {nearest}?" if nearest else see_help)


def _parser_of_action(parser: argparse.ArgumentParser, name: str) -> argparse.ArgumentParser:
    groups = (each for each in parser._actions if isinstance(each, argparse._SubParsersAction))
    return next((group.choices[name] for group in groups if name in group.choices), parser)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="execsvc",
        description="A small daemon that moves tensors between processes and runs work on them.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"execsvc {VERSION}")
    parser.set_defaults(parser=parser)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        description = summary[0].upper() + summary[1:] + "."
        added = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        added.set_defaults(parser=added)
        return added

    add_serve_flags(add_command("serve", "run the daemon in the foreground"))
    add_client_flags(add_command("status", "show a running daemon's queues, models and pipes"))
    add_check_flags(add_command("check", "ask whether a daemon is ready, for a health probe"))
    top = add_command("top", "watch a daemon, and see who waits for what")
    add_client_flags(top)
    add_top_flags(top)
    trace = add_command("trace", "record a timeline that Perfetto opens")
    add_client_flags(trace)
    add_trace_flags(trace)
    add_queue_flags(add_command("queue", "look at queues, and move items in and out of them"))
    add_model_flags(add_command("model", "look at models, load and unload them, and run them"))
    _add_demo_flags(add_command("demo", "stream video frames through a private daemon"))
    return parser


def _add_demo_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--frames",
        type=positive_count,
        default=300,
        metavar="COUNT",
        help="how many 1080p frames to stream (default: %(default)s)",
    )
