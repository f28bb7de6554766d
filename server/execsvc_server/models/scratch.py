"""Temporary folders for what is copied from remote roots."""

import tempfile
import weakref

_FOLDERS: "weakref.WeakSet[tempfile.TemporaryDirectory[str]]" = weakref.WeakSet()


def scratch_folder(purpose: str) -> "tempfile.TemporaryDirectory[str]":
    """It goes with the last reference to it."""
    folder = tempfile.TemporaryDirectory(prefix=f"execsvc-{purpose}-", ignore_cleanup_errors=True)
    _FOLDERS.add(folder)
    return folder


def remove_scratch_folders() -> None:
    """A daemon that stops while a thread is busy runs no finalizer."""
    for folder in list(_FOLDERS):
        folder.cleanup()
