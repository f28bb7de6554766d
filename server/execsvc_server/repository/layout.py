"""What is in a repository's folders. Names only ever come from listing them."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from execsvc.errors import NotFoundError

CONFIG_FILES = ("config.pbtxt", "config.toml")
# model.py is first, since it may be what loads the file beside it.
MODEL_FILES = ("model.py", "model.onnx", "model.pt2", "model.pt")

_VERSION = re.compile(r"[1-9][0-9]{0,17}")
_LIKE_A_VERSION = re.compile(r".*\d.*|latest|current|prod(uction)?|stable|final", re.IGNORECASE)
_LIKE_A_CONFIG = re.compile(r"config\.(toml|pbtxt|ya?ml)(\.txt)?", re.IGNORECASE)

Stamp = tuple[tuple[str, int, int, int], ...]
"""Each file's path, size and times."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A model's folder at one moment."""

    config: Stamp
    versions: dict[int, Stamp]
    has_loose_model: bool
    """A model's file is outside any version's folder."""
    misplaced: tuple[str, ...]
    """A warning for each thing that looks meant to count, and does not."""

    @property
    def is_meant_as_model(self) -> bool:
        return bool(self.versions or self.config or self.has_loose_model)


def model_folders(repository: str) -> dict[str, str]:
    try:
        names = sorted(os.listdir(repository))
    except OSError as error:
        raise NotFoundError(
            f"cannot read the model_repository {repository}: {error.strerror}"
        ) from None
    paths = {name: os.path.join(repository, name) for name in names if not _is_litter(name)}
    return {
        name: path for name, path in paths.items() if name.isprintable() and os.path.isdir(path)
    }


def snapshot_of(folder: str) -> Snapshot:
    names = os.listdir(folder)
    paths = {name: os.path.join(folder, name) for name in names}
    versions = {
        int(name): _stamp(_files_under(path))
        for name, path in paths.items()
        if _VERSION.fullmatch(name) and os.path.isdir(path)
    }
    config = _stamp(paths[name] for name in CONFIG_FILES if name in paths)
    has_loose_model = any(name in paths for name in MODEL_FILES)
    return Snapshot(config, versions, has_loose_model, tuple(_misplaced(paths, bool(config))))


def model_file(version_folder: str, filenames: tuple[str, ...]) -> str | None:
    for name in filenames:
        path = os.path.join(version_folder, name)
        # An ONNX model of several files is a folder.
        for candidate in (path, os.path.join(path, "model.onnx")):
            if os.path.isfile(candidate):
                return candidate
    return None


def _misplaced(paths: dict[str, str], has_config: bool) -> Iterator[str]:
    for name, path in sorted(paths.items()):
        if _is_litter(name):
            continue
        if _VERSION.fullmatch(name):
            strays = [os.path.join(path, each) for each in CONFIG_FILES]
        elif _LIKE_A_VERSION.fullmatch(name) and model_file(path, MODEL_FILES):
            yield f"{path} is skipped: a version's folder is named by a whole number, such as 1"
            continue
        else:
            strays = [path] if _LIKE_A_CONFIG.fullmatch(name) else []
        for stray in () if has_config else filter(os.path.isfile, strays):
            yield (
                f"{stray} is ignored by the daemon: a configuration is "
                f"{' or '.join(CONFIG_FILES)}, beside the versions' folders"
            )


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.endswith("~") or name in ("__pycache__", "__MACOSX")


def _files_under(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not _is_litter(name)]
        yield from (os.path.join(parent, name) for name in files if not _is_litter(name))


def _stamp(paths: Iterator[str]) -> Stamp:
    stamps = []
    for path in sorted(paths):
        with contextlib.suppress(OSError):  # It has just gone, or is a dangling link.
            status = os.stat(path)
            # The change time too, since a copy may keep the size and the modification time.
            stamps.append((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return tuple(stamps)
