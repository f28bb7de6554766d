"""The key-value store: small configuration, each key of which is set once."""

from typing import Generic, TypeVar

from execsvc.errors import AlreadyExistsError, InvalidArgumentError, ResourceExhaustedError

W = TypeVar("W")
"""Whatever the caller knows a waiter by."""

MAX_KEY_CHARACTERS = 1024
MAX_VALUE_BYTES = 2**20
MAX_KEYS = 100_000
MAX_STORE_BYTES = 64 * 2**20

Stored = bytes | str


def check_key(key: object, what: str = "a key", may_be_empty: bool = False) -> str:
    if not isinstance(key, str) or not (not may_be_empty) <= len(key) <= MAX_KEY_CHARACTERS:
        raise InvalidArgumentError(
            f"{what} must be a str of up to {MAX_KEY_CHARACTERS} characters, not {key!r:.80}"
        )
    return key


def check_value(key: str, value: object) -> Stored:
    if isinstance(value, bytearray | memoryview):
        value = bytes(value)
    if not isinstance(value, Stored):
        raise InvalidArgumentError(
            f"the value of key {key!r:.80} must be bytes or a str, not {type(value).__name__}; "
            "use str() or json.dumps(), and send arrays through a queue, svc.queue(name)"
        )
    if (size := _size(value)) > MAX_VALUE_BYTES:
        raise ResourceExhaustedError(
            f"the value of key {key!r:.80} has {size} bytes, and the key-value store takes at most "
            f"{MAX_VALUE_BYTES}; send data through a queue, svc.queue(name)"
        )
    return value


def _size(text: Stored) -> int:
    return len(text if isinstance(text, bytes) else text.encode(errors="replace"))


class KeyValueStore(Generic[W]):
    def __init__(self) -> None:
        self.values: dict[str, Stored] = {}
        self.nbytes = 0
        self._waiters: dict[str, dict[W, None]] = {}

    @property
    def waiting(self) -> int:
        return sum(map(len, self._waiters.values()))

    def admit(self, key: str, value: Stored) -> None:
        """Raise unless `set` may follow. A commit to disk comes between the two."""
        if key in self.values:
            raise AlreadyExistsError(f"key {key!r:.200} is set already; delete it to set it again")
        if (
            len(self.values) >= MAX_KEYS
            or self.nbytes + _size(key) + _size(value) > MAX_STORE_BYTES
        ):
            raise ResourceExhaustedError(
                f"the key-value store holds at most {MAX_KEYS} keys and {MAX_STORE_BYTES} bytes; "
                "delete some, and send data through a queue, svc.queue(name)"
            )

    def set(self, key: str, value: Stored) -> list[W]:
        """Return who waited for it."""
        self.values[key] = value
        self.nbytes += _size(key) + _size(value)
        return list(self._waiters.pop(key, ()))

    def delete(self, key: str) -> None:
        if (value := self.values.pop(key, None)) is not None:
            self.nbytes -= _size(key) + _size(value)

    def clear(self) -> None:
        self.values, self.nbytes = {}, 0

    def keys(self, prefix: str) -> list[str]:
        return sorted(key for key in self.values if key.startswith(prefix))

    def wait(self, key: str, waiter: W) -> None:
        self._waiters.setdefault(key, {})[waiter] = None

    def withdraw(self, key: str, waiter: W) -> None:
        waiters = self._waiters.get(key, {})
        waiters.pop(waiter, None)
        if not waiters:
            self._waiters.pop(key, None)
