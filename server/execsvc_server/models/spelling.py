"""How the operator spells the place of a model or a repository."""

from typing import Self

HUB_PREFIX = "hf:"
ROOT_PREFIX = "root:"


class GivenPath(str):
    """An absolute path that remembers how it was written, since that may name a root."""

    written: str

    @classmethod
    def of(cls, written: object, absolute: str) -> Self:
        text = written.strip() if isinstance(written, str) else absolute
        path = cls(text if text.startswith(ROOT_PREFIX) else absolute)
        path.written = text
        return path
