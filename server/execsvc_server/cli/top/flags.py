"""The flags of `execsvc top`."""

import argparse

from execsvc_server.cli.flags import seconds

_SHORTEST, _LONGEST = 0.1, 3600


def add_top_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--interval",
        type=_interval,
        default=1.0,
        metavar="TIME",
        help="how often to ask the daemon, such as 500ms (default: 1s)",
    )
    parser.add_argument(
        "--once",
        action="store_true",
        help="print once and exit, as when the output is no terminal",
    )


def _interval(text: str) -> float:
    if not _SHORTEST <= (value := seconds(text)) <= _LONGEST:
        raise argparse.ArgumentTypeError(f"{text!r} is not from {_SHORTEST} to {_LONGEST} seconds")
    return float(value)
