"""How users write a setting: as a flag, a key of the file, a variable or a keyword."""

import enum
from collections.abc import Callable
from dataclasses import dataclass

VARIABLE_PREFIX = "EXECSVC_"


class Topic(enum.Enum):
    """The headings of `serve --help` and `serve --check`, in their order."""

    ADDRESSES = "addresses"
    SECURITY = "security"
    CLUSTER = "cluster"
    MODELS = "models"
    QUEUES = "queues and pipes"
    FILES = "files"
    DEVICES = "devices"
    FUNCTIONS = "functions and plugins"
    RUNNING = "logs and stopping"
    LIMITS = "limits of the daemon"
    CLIENT_LIMITS = "limits of one client"


@dataclass(frozen=True, slots=True)
class Option:
    topic: Topic
    parse: Callable[[object, str], object]
    """Takes the value as written, and the folder that its relative paths start from."""

    metavar: str
    help: str
    repeatable: bool = False


def flag_for(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable_for(name: str) -> str:
    return VARIABLE_PREFIX + name.upper()
