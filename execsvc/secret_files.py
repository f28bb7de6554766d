"""Reads a shared secret from a file, in the same way for the daemon and for clients."""

import codecs

from execsvc.errors import InvalidArgumentError

_MAX_FILE_BYTES = 4096


def read_secret(path: str) -> str:
    """Return the file's one line, without the space, newline or BOM that an editor added."""
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _MAX_FILE_BYTES:
        raise InvalidArgumentError(f"{path} is larger than {_MAX_FILE_BYTES} bytes")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        secret = data.decode("utf-16" if is_utf16 else "utf-8-sig").strip()
    except UnicodeDecodeError:
        raise InvalidArgumentError(f"{path} is not text; save the file as UTF-8") from None
    if not secret:
        raise InvalidArgumentError(f"{path} is empty")
    if not secret.isprintable():
        raise InvalidArgumentError(f"{path} must hold only the secret, as one line of plain text")
    return secret
