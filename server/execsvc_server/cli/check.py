"""`execsvc check`: a health probe, whose exit status is its answer."""

import argparse
import enum
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from execsvc.errors import (
    SHUTTING_DOWN,
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
    UnavailableError,
)
from execsvc_server.cli.flags import add_client_flags, seconds
from execsvc_server.text import printable

_RETRY_SECONDS = 0.05
_MOST_MODELS_NAMED = 5


class State(enum.Enum):
    READY = "ready"
    NOT_READY = "not ready"
    STOPPING = "stopping"
    UNUSABLE = "cannot ask"
    UNREACHABLE = "unreachable"
    REFUSED = "refused"


_EXIT_STATUS = {
    State.READY: 0,
    State.NOT_READY: 1,
    State.STOPPING: 1,
    State.UNUSABLE: 2,
    State.UNREACHABLE: 3,
    State.REFUSED: 4,
}


class Health(NamedTuple):
    state: State
    reason: str | None = None


def add_check_flags(parser: argparse.ArgumentParser) -> None:
    add_client_flags(parser)
    parser.description = (
        "Ask whether a daemon is ready. The exit status is 0 if it is, 1 if it is not ready or "
        "is stopping, 2 for a mistake in this command, 3 if it cannot be reached, and 4 if it "
        "refuses us."
    )
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=2.0,
        metavar="TIME",
        help="how long an answer may take (default: 2s)",
    )
    parser.add_argument(
        "--wait", type=seconds, default=0.0, metavar="TIME", help="keep asking for this long"
    )
    parser.add_argument(
        "--live", action="store_true", help="also exit with 0 if it is not ready or is stopping"
    )


def run(arguments: argparse.Namespace) -> int:
    from execsvc_server.cli.talking import report

    give_up = time.monotonic() + arguments.wait
    while True:
        state, reason = _ask(arguments)
        status = 0 if arguments.live and _EXIT_STATUS[state] == 1 else _EXIT_STATUS[state]
        if not status or state in (State.UNUSABLE, State.REFUSED) or time.monotonic() >= give_up:
            break
        time.sleep(_RETRY_SECONDS)
    line = state.value if reason is None else f"{state.value}: {printable(reason)}"
    report(arguments, {"state": state.value, "reason": reason}, [line])
    return status


def _ask(arguments: argparse.Namespace) -> Health:
    from execsvc_server.cli.talking import connect

    deadline = time.monotonic() + arguments.timeout
    try:
        with connect(arguments, timeout=arguments.timeout) as svc:
            return _health_in(svc.stats(timeout=max(0, deadline - time.monotonic())))
    except DeadlineExceededError:
        return Health(State.UNREACHABLE, f"no answer within {arguments.timeout:g} s")
    except UnavailableError as error:
        # A draining daemon turns new connections away, so that clients move on to another.
        if SHUTTING_DOWN in str(error):
            return Health(State.STOPPING)
        return Health(State.UNREACHABLE, str(error))
    except InvalidArgumentError as error:
        return Health(State.UNUSABLE, str(error))
    except Error as error:
        return Health(State.REFUSED, str(error))


def _health_in(stats: Mapping[str, Any]) -> Health:
    if stats["stopping"]:
        return Health(State.STOPPING)
    if stats["ready"]:
        return Health(State.READY)
    waited_for = [
        f"model {name!r} is {model['state']}"
        for name, model in stats["models"].items()
        if model["state"] not in ("ready", "unloaded")
    ]
    return Health(State.NOT_READY, "; ".join(waited_for[:_MOST_MODELS_NAMED]) or None)
