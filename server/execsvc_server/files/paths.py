"""Checks the paths that clients give: ROOT/NAME/NAME."""

from execsvc.errors import InvalidArgumentError, PermissionDeniedError
from execsvc.wire.file_messages import MAX_PATH_BYTES

STAGING_PREFIX = ".execsvc-"
"""Names that begin with this are the daemon's own. No client can list or reach them."""


def split_path(path: str) -> tuple[str, str]:
    """Return the root's name, and the path inside it."""
    if len(path.encode(errors="replace")) > MAX_PATH_BYTES:
        raise InvalidArgumentError(f"the path {path!r:.80} is over {MAX_PATH_BYTES} bytes long")
    if "\0" in path:
        raise InvalidArgumentError(f"the path {path!r} holds a NUL character")
    names = [name for name in path.split("/") if name not in ("", ".")]
    if path.startswith("/") or ".." in names or "::" in path or "://" in path:
        raise PermissionDeniedError(
            f"the path {path!r} is refused: write ROOT/NAME, with no leading /, and no .., :: or ://"
        )
    if not names:
        raise InvalidArgumentError("the path is empty; it begins with the name of a root")
    if any(map(is_reserved, names)):
        raise PermissionDeniedError(
            f"the path {path!r} is refused: names that begin with {STAGING_PREFIX} are reserved"
        )
    return names[0], "/".join(names[1:])


def is_reserved(name: str) -> bool:
    return name.lower().startswith(STAGING_PREFIX)  # Some file systems ignore case.


def joined(*parts: str) -> str:
    return "/".join(filter(None, parts))
