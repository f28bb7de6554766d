"""Flags and kinds of value that several commands share."""

import argparse
import math

from execsvc.errors import InvalidArgumentError
from execsvc.units import parse_seconds

_CREDENTIAL_FLAGS = {
    "auth_file": "holds the daemon's shared secret",
    "tls_ca": "the authorities to trust for a tls:// target, in place of the system's",
    "tls_cert": "this client's certificate, for a daemon that demands one",
    "tls_key": "that certificate's private key",
}


def add_client_flags(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "If the daemon has a shared secret, set EXECSVC_AUTH or use --auth-file."
    parser.add_argument(
        "--target",
        help="unix:PATH, HOST:PORT or tls://HOST:PORT "
        "(default: EXECSVC_TARGET, else this user's default socket)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")
    security = parser.add_argument_group("security")
    for name, text in _CREDENTIAL_FLAGS.items():
        flag = "--" + name.replace("_", "-")
        security.add_argument(flag, metavar="FILE", help=f"{text} (EXECSVC_{name.upper()})")


def add_action(
    actions: "argparse._SubParsersAction[argparse.ArgumentParser]",
    name: str,
    summary: str,
    subject: str | None = None,
) -> argparse.ArgumentParser:
    """`subject` is the kind of thing whose name the action takes first."""
    description = summary[0].upper() + summary[1:] + "."
    action = actions.add_parser(name, help=summary, description=description, allow_abbrev=False)
    if subject is not None:
        action.add_argument("name", metavar=subject.upper(), help=f"the {subject}'s name")
    add_client_flags(action)
    return action


def add_output_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=("npy", "npz", "json"),
        type=str.lower,
        help="default: by the file's extension, and json on standard output",
    )
    parser.add_argument("--force", action="store_true", help="replace files that exist")


def add_timeout(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument("--timeout", type=seconds, metavar="TIME", help=text)


def positive_count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def number(text: str) -> int | float:
    """An int where one is written, since a float would round a large one."""
    for kind in (int, float):
        try:
            value = kind(text)
        except ValueError:
            continue
        if isinstance(value, int) or not math.isnan(value):
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a number, such as 3 or 0.5")


def seconds(text: str) -> int | float:
    try:
        value = number(text)
    except argparse.ArgumentTypeError:
        try:
            value = parse_seconds(text)
        except InvalidArgumentError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
    if value < 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, 0 or more")
    return value
