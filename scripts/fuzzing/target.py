"""What the runner asks of a target."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import Any


class Broken(Exception):
    """A promise was broken, though nothing was raised."""


class Target(ABC):
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.folder = folder
        self.cleanup = cleanup

    @abstractmethod
    def generate(self, random: Random) -> Any:
        """Return an input that depends only on `random`, and whose repr describes it."""

    @abstractmethod
    def run(self, case: Any) -> None:
        """Return if the input is accepted, and raise an execsvc error if it is refused."""


def require(holds: bool, promise: str) -> None:
    if not holds:
        raise Broken(promise)
