"""Work on many files of any root. It blocks, and descends into no link by itself."""

import contextlib
import fnmatch

from execsvc.errors import Error, FailedPreconditionError, NotFoundError, PermissionDeniedError
from execsvc_server.files.failures import translated
from execsvc_server.files.paths import joined
from execsvc_server.files.root import Info, Root
from execsvc_server.files.work import CheckWanted

_NO_MATCH = (NotFoundError, FailedPreconditionError, PermissionDeniedError)


def exists(root: Root, path: str) -> bool:
    try:
        root.stat(path)
    except (FileNotFoundError, NotADirectoryError, NotFoundError):
        return False
    return True


def glob(root: Root, pattern: str, check_wanted: CheckWanted) -> list[str]:
    parts = pattern.split("/") if pattern else []
    found: list[str] = []
    ahead = [("", 0)]
    seen = set(ahead)  # Or each further ** would multiply the work.
    while ahead:
        check_wanted()
        path, matched = ahead.pop()
        if matched == len(parts):
            found.append(joined(root.name, path))
            continue
        try:
            with translated(f"listing {joined(root.name, path)!r}"):
                steps = set(_next_steps(root, path, parts, matched)) - seen
        except _NO_MATCH:
            continue
        seen |= steps
        ahead += steps
    return found


def glob_folders(root: Root, pattern: str, check_wanted: CheckWanted) -> list[str]:
    """For a pattern that ends in a slash."""
    found = []
    for match in glob(root, pattern, check_wanted):
        check_wanted()
        with contextlib.suppress(*_NO_MATCH), translated(f"looking at {match!r}"):
            if _is_folder(root.stat(match.partition("/")[2])):
                found.append(match)
    return found


def _next_steps(root: Root, path: str, parts: list[str], matched: int) -> list[tuple[str, int]]:
    part, is_last = parts[matched], matched + 1 == len(parts)
    if not set(part) & set("*?["):
        inner = joined(path, part)
        return [] if is_last and not exists(root, inner) else [(inner, matched + 1)]
    entries = root.list(path)
    if part != "**":
        return [
            (joined(path, name), matched + 1)
            for name, info in entries.items()
            if fnmatch.fnmatchcase(name, part) and (is_last or info.kind != "file")
        ]
    deeper = [(joined(path, name), matched) for name in entries if _is_folder(entries[name])]
    ends = [joined(path, name) for name in entries] if is_last else [path]
    return deeper + [(end, matched + 1) for end in ends]


def delete_recursively(root: Root, path: str, check_wanted: CheckWanted) -> tuple[int, int]:
    """Returns how many files, and how many folders, could not be deleted."""
    if not _is_folder(_without_following(root, path)):
        if not _deleted(root, path):
            return 1, 0
        # In an object store, a file can hide a folder of the same name.
        if root.folder is not None or not exists(root, path):
            return 0, 0
    files_left, folders = 0, [path]
    for folder in folders:
        for name, info in _entries_if_readable(root, folder).items():
            check_wanted()
            if _is_folder(info):
                folders.append(joined(folder, name))
            else:
                files_left += not _deleted(root, joined(folder, name))
    return files_left, sum(not _deleted(root, folder) for folder in reversed(folders))


def _is_folder(info: Info) -> bool:
    return info.kind == "directory"


def _without_following(root: Root, path: str) -> Info:
    if root.folder is None:
        return root.stat(path)
    parent, _, name = path.rpartition("/")
    if (info := root.list(parent).get(name)) is None:
        raise FileNotFoundError
    return info


def _entries_if_readable(root: Root, folder: str) -> dict[str, Info]:
    try:
        return root.list(folder)
    except (OSError, Error):
        return {}


def _deleted(root: Root, path: str) -> bool:
    try:
        root.delete(path)
    except (FileNotFoundError, NotFoundError):
        pass
    except (OSError, Error):
        return False
    return True
