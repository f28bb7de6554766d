"""`execsvc trace`: records a timeline that Perfetto opens."""

import argparse

from execsvc_server.cli.flags import seconds


def add_trace_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds",
        type=seconds,
        default=10,
        metavar="TIME",
        help="how long to record, unless Ctrl-C ends it sooner (default: %(default)s)",
    )
    parser.add_argument(
        "-o",
        "--output",
        default="execsvc-trace.json",
        metavar="FILE",
        help="where to write it (default: %(default)s)",
    )
    parser.add_argument("--force", action="store_true", help="replace a file that exists")


def run(arguments: argparse.Namespace) -> None:
    # Only now, since every command's flags are loaded for `--help`.
    from execsvc_server.cli.recording import record

    record(arguments)
