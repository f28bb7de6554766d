"""Collects every mistake, so that one run of the check shows them all."""

import contextlib
import importlib.util
from collections.abc import Iterator

from execsvc.errors import Error, missing_extra
from execsvc_server.settings import Settings


class Findings:
    def __init__(self, settings: Settings) -> None:
        self.errors: list[str] = []
        self.warnings: list[str] = []
        self._origins = settings.origins

    @contextlib.contextmanager
    def about(self, setting: str, entry: str | None = None) -> Iterator[None]:
        try:
            yield
        except (Error, OSError) as error:
            origin = self._origins.get(setting, "the settings")
            subject = "" if entry is None else f"{entry}: "
            self.errors.append(f"bad {setting} in {origin}: {subject}{error}")


def need_module(module: str, extra: str, purpose: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise missing_extra(extra, purpose)
