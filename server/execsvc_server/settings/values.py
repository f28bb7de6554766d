"""Readers for the values of settings, whether they come as text, TOML or JSON.

Each takes the value and the folder that relative paths start from. Their errors say what is
wrong with the value; the caller adds which setting it was, and where.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping

from execsvc import units
from execsvc.address import Address, parse_address, split_addresses
from execsvc.cluster.view import check_worker_name
from execsvc.errors import InvalidArgumentError
from execsvc_server.models.spelling import HUB_PREFIX, GivenPath

LOG_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
LOG_FORMATS = ("text", "json")

_SHORTEST_INTERVAL = 0.01
_LONGEST_INTERVAL = 86400
_MAX_COUNT = 2**63 - 1


def parse_size(value: object, folder: str) -> int:
    return units.parse_size(value)


def size_between(least: int, most: int) -> Callable[[object, str], int]:
    def parse(value: object, folder: str) -> int:
        if not least <= (size := units.parse_size(value)) <= most:
            raise InvalidArgumentError(
                f"{value!r} is not from {units.write_size(least)} to {units.write_size(most)}"
            )
        return size

    return parse


def parse_count(value: object, folder: str) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value).strip()
    if not re.fullmatch(r"[0-9](_?[0-9]){0,18}", text) or not 0 < int(text) <= _MAX_COUNT:
        raise InvalidArgumentError(f"{value!r:.80} is not a whole number above 0")
    return int(text)


def count_up_to(most: int) -> Callable[[object, str], int]:
    def parse(value: object, folder: str) -> int:
        if (count := parse_count(value, folder)) > most:
            raise InvalidArgumentError(f"{value!r} is not from 1 to {most}")
        return count

    return parse


def parse_time(value: object, folder: str) -> float:
    return units.parse_seconds(value)


def time_from(least: float) -> Callable[[object, str], float]:
    def parse(value: object, folder: str) -> float:
        if (seconds := parse_time(value, folder)) < least:
            raise InvalidArgumentError(f"{value!r} is less than {least:g}s")
        return seconds

    return parse


def parse_worker_name(value: object, folder: str) -> str:
    return check_worker_name(str(value).strip())


def parse_one_address(value: object, folder: str) -> Address:
    if len(addresses := parse_listen(value, folder)) != 1:
        raise InvalidArgumentError(f"{value!r:.80} is not one address")
    return addresses[0]


def parse_positive_size(value: object, folder: str) -> int:
    size = parse_size(value, folder)
    if size == 0:
        raise InvalidArgumentError("it must be more than 0 bytes")
    return size


def parse_log_level(value: object, folder: str) -> str:
    level = str(value).strip().upper()
    level = "WARNING" if level == "WARN" else level
    if level not in LOG_LEVELS:
        raise InvalidArgumentError(f"{value!r} is not one of {', '.join(LOG_LEVELS)}")
    return level


def one_of(words: tuple[str, ...]) -> Callable[[object, str], str]:
    def parse(value: object, folder: str) -> str:
        if (word := str(value).strip().lower()) not in words:
            raise InvalidArgumentError(f"{value!r} is not one of {', '.join(words)}")
        return word

    return parse


def parse_host_names(value: object, folder: str) -> tuple[str, ...]:
    names = [word.lower() for word in _words(value, "a host name")]
    for name in names:
        if not re.fullmatch(r"[a-z0-9_.-]+", name):
            raise InvalidArgumentError(
                f"{name!r:.80} is not a host name, such as models.example.org; "
                "leave out any scheme, port or path"
            )
    return tuple(dict.fromkeys(names))


def parse_plugins(value: object, folder: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_words(value, "the name of a plugin")))


def parse_optimizers(value: object, folder: str) -> dict[str, str]:
    """The daemon checks the names, since plugins bring their own."""
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        pairs = [word.partition("=")[::2] for word in _words(value, "NAME=on|off|default")]
    choices = {}
    for name, choice in pairs:
        word = ("on" if choice else "off") if isinstance(choice, bool) else str(choice).lower()
        if word not in ("on", "off", "default"):
            raise InvalidArgumentError(
                f"{name!r:.80} must be on, off or default, as in pruning=off, not {choice!r:.40}"
            )
        if name in choices:
            raise InvalidArgumentError(f"the optimizer {name!r:.80} is named twice")
        choices[name] = word
    return {str(name): word for name, word in choices.items()}


def _words(value: object, each_is: str) -> list[str]:
    words = []
    for entry in one_or_many(value):
        if not isinstance(entry, str):
            raise InvalidArgumentError(f"{entry!r:.80} is not {each_is}")
        words += entry.replace(",", " ").split()
    return words


def parse_secret(value: object, folder: str) -> str:
    # These errors end up in logs, so none of them quotes the value.
    if not isinstance(value, str):
        raise InvalidArgumentError(f"the secret must be a string, not {type(value).__name__}")
    if not value.strip():
        raise InvalidArgumentError("the secret is empty")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InvalidArgumentError("the secret is not valid UTF-8") from None
    return value


def parse_listen(value: object, folder: str) -> tuple[Address, ...]:
    addresses = []
    for entry in one_or_many(value):
        if isinstance(entry, bool) or not isinstance(entry, str | int):
            raise InvalidArgumentError(
                f"{entry!r} is not an address: write unix:PATH, HOST:PORT or a port"
            )
        for text in split_addresses(str(entry)):
            if text.startswith("unix:") and (path := text.removeprefix("unix:").rstrip()):
                text = "unix:" + absolute_path(path, folder)
            addresses.append(parse_address(text))
    return tuple(dict.fromkeys(addresses))


def parse_interval(value: object, folder: str) -> float | None:
    word = str(value).strip().lower()
    if word in ("off", "false", "no"):
        return None
    try:
        seconds = units.parse_seconds(word)
    except InvalidArgumentError:
        seconds = -1
    if seconds != 0 and not _SHORTEST_INTERVAL <= seconds <= _LONGEST_INTERVAL:
        raise InvalidArgumentError(f"{value!r} is neither off nor a time from 10ms to 24h")
    return seconds or None


def parse_switch(value: object, folder: str) -> bool:
    word = str(value).strip().lower()
    if word not in ("on", "true", "yes", "1", "off", "false", "no", "0"):
        raise InvalidArgumentError(f"{value!r} is neither on nor off")
    return word in ("on", "true", "yes", "1")


def parse_folder(value: object, folder: str) -> str:
    return _path_of("folder", value, folder)


def parse_file(value: object, folder: str) -> str:
    return _path_of("file", value, folder)


def _path_of(kind: str, value: object, folder: str) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or not path.strip():
        raise InvalidArgumentError(f"{value!r} is not the path of a {kind}")
    return absolute_path(path, folder)


def parse_folders(value: object, folder: str) -> tuple[str, ...]:
    paths = (GivenPath.of(entry, parse_folder(entry, folder)) for entry in one_or_many(value))
    return tuple(dict.fromkeys(paths))


def absolute_path(path: str, folder: str) -> str:
    if "\0" in path:
        raise InvalidArgumentError(f"the path {path!r} holds a NUL character")
    try:
        return os.path.abspath(os.path.join(folder, os.path.expanduser(path)))
    except (OSError, ValueError) as error:
        raise InvalidArgumentError(f"{path!r} is not a usable path: {error}") from None


def one_or_many(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def split_pairs(text: str) -> Iterator[tuple[str, str]]:
    """Read `NAME=PATH,NAME=PATH`. Only a comma that starts another NAME= ends a path."""
    for pair in re.split(r",(?=[^,/=]+=)", text.strip(", ")):
        name, _, path = pair.partition("=")
        yield name.strip(), path


def model_source(name: str, source: object, folder: str) -> str:
    if not isinstance(source, str) or not source.strip():
        raise InvalidArgumentError(
            f"the model {name!r} needs a path or hf:ORG/REPO/FILE, not {source!r}"
        )
    source = source.strip()
    if not source.startswith(HUB_PREFIX):
        return GivenPath.of(source, absolute_path(source, folder))
    parts = source.removeprefix(HUB_PREFIX).split("/")
    if len(parts) < 3 or not all(parts):
        raise InvalidArgumentError(
            f"{source!r} does not name a file: write hf:ORG/REPO/FILE, "
            "such as hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
        )
    return source
