"""How long a client may keep its connection waiting."""

TICK_SECONDS = 1.0
SENDING_SECONDS = 10.0
IDLE_SECONDS = 600.0
STRANGER_SECONDS = 10.0
"""For each stage, however many bytes it moves."""
LEAST_BYTES_PER_SECOND = 1024


class Patience:
    """Time that runs out tick by tick, and that bytes buy back. So a trickle does not help."""

    __slots__ = ("_left", "_moved", "_stage")

    def __init__(self) -> None:
        self._stage: object = None
        self._left = 0.0
        self._moved = 0

    def runs_out(self, stage: object, seconds: float, moved: int) -> bool:
        """Count a tick. Each new `stage` starts with `seconds`; `moved` is all bytes so far."""
        earned, self._moved = (moved - self._moved) / LEAST_BYTES_PER_SECOND, moved
        if stage != self._stage:
            self._stage, self._left = stage, seconds
        else:
            self._left = min(seconds, self._left + earned - TICK_SECONDS)
        return self._left <= 0
