"""The messages about files and checkpoints."""

from execsvc.wire.declaration import Declaration

FILE_MESSAGES: tuple[Declaration, ...] = ()
