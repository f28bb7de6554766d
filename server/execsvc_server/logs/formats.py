"""One line for each record, readable or JSON.

Any call may pass `extra={"request": ..., "client": ...}`, and both formats show them.
"""

import json
import logging
import time

_FIELDS = ("request", "client")
_MAX_MESSAGE = 8192
_MAX_FIELD = 256
_MAX_TRACEBACK = 32768


class _Format(logging.Formatter):
    # A shorter secret may be an ordinary word, and masking that would give it away.
    _SHORTEST_MASKED = 8

    def __init__(self, secrets: list[str]) -> None:
        super().__init__()
        masked = [secret for secret in secrets if len(secret) >= self._SHORTEST_MASKED]
        self._secrets = sorted(masked, key=len, reverse=True)

    def parts(self, record: logging.LogRecord) -> dict[str, str]:
        parts = {"message": self._bounded(record.getMessage().rstrip("\n"), _MAX_MESSAGE)}
        for name in _FIELDS:
            if (value := getattr(record, name, None)) not in (None, ""):
                parts[name] = self._bounded(str(value), _MAX_FIELD)
        if record.exc_info and record.exc_info[0] is not None:
            traceback = self.formatException(record.exc_info)
        else:
            traceback = getattr(record, "traceback", "")  # A worker's, which arrives as text.
        if traceback:
            parts["traceback"] = self._bounded(traceback, _MAX_TRACEBACK)
        return parts

    def _bounded(self, text: str, most: int) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "<secret>")
        if len(text) <= most:
            return text
        return f"{text[: most // 2]}<{len(text) - most} characters left out>{text[-most // 2 :]}"


class JsonFormat(_Format):
    def format(self, record: logging.LogRecord) -> str:
        second = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        head = {"time": f"{second}.{int(record.msecs):03d}Z", "level": record.levelname}
        return json.dumps(head | {"logger": record.name} | self.parts(record))


class TextFormat(_Format):
    def format(self, record: logging.LogRecord) -> str:
        parts = self.parts(record)
        if hasattr(record, "is_last"):
            return _escaped(f"execsvc: {parts['message']}")
        words = [self.formatTime(record, "%Y-%m-%d %H:%M:%S"), record.levelname, parts["message"]]
        words += [f"{name}={_quoted(parts[name])}" for name in _FIELDS if name in parts]
        # Indented, so that no text in an exception can pass for a record of its own.
        below = parts["traceback"].split("\n") if "traceback" in parts else []
        return "\n    ".join(map(_escaped, [" ".join(words), *below]))


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False) if set(value) & set(' "=') else value


def _escaped(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
