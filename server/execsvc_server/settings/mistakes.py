"""What becomes of a mistake in the settings: a start ends at the first, and a check goes on."""

import contextlib
from collections.abc import Iterator

from execsvc.errors import InvalidArgumentError


class Mistakes:
    def __init__(self, *, go_on: bool) -> None:
        self.go_on = go_on
        self.found: list[str] = []
        self.left_out: set[object] = set()
        """The names of models, queues and pipes whose tables have a mistake."""
        self.written: set[str] = set()
        """The settings that were given, whether or not their values could be read."""

    def add(self, text: str) -> None:
        if not self.go_on:
            raise InvalidArgumentError(text) from None
        self.found.append(text)

    @contextlib.contextmanager
    def noted(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except InvalidArgumentError as error:
            self.add(f"{prefix}{error}")
