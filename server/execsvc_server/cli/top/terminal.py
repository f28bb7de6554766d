"""Borrows the terminal, and gives it back as it was, however the program ends or pauses."""

import contextlib
import os
import re
import select
import shutil
import signal
import sys
import termios
import tty
from collections.abc import Iterator, Sequence
from typing import Any

# The other screen, no cursor, and no wrapping, in case a glyph is wider than we reckon.
_ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l"
_LEAVE = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l"
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_SIGNALS = (*_ENDINGS, signal.SIGTSTP, signal.SIGCONT, signal.SIGWINCH)
_KEY = re.compile(r"\x1b[\[O]([0-9;]*[@-~])|(.)", re.DOTALL)
_KEY_NAMES = {
    "A": "up",
    "B": "down",
    "C": "right",
    "D": "left",
    "Z": "left",
    "5~": "page up",
    "6~": "page down",
    **dict.fromkeys(("H", "1~", "7~"), "home"),
    **dict.fromkeys(("F", "4~", "8~"), "end"),
}


class Terminal:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._keyboard = 0 if os.isatty(0) else None
        self._modes: list[Any] | None = None
        self._borrowed = False
        self._shown: Sequence[str] = ()
        self._news, self._bell = os.pipe()
        # The pipe stays open, since another thread may ring at any time until we exit.
        os.set_blocking(self._bell, False)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(self._bell))
        for number in _SIGNALS:
            stack.callback(signal.signal, number, signal.signal(number, _leave_to_the_pipe))
        stack.callback(self._give_back)
        self._borrow()

    def size(self) -> os.terminal_size:
        # Not $COLUMNS first, as shutil has it: that does not follow the window.
        size = os.get_terminal_size(sys.stdout.fileno())
        return size if size.columns and size.lines else shutil.get_terminal_size()

    def draw(self, lines: Sequence[str]) -> None:
        """Send only the lines that changed, which spares slow links and selections."""
        whole = len(lines) != len(self._shown)
        changes = [
            f"\x1b[{row + 1};1H\x1b[2K{line}"
            for row, line in enumerate(lines)
            if whole or line != self._shown[row]
        ]
        self._shown = lines
        _write("".join(changes))

    def forget(self) -> None:
        self._shown = ()

    def wake(self) -> None:
        """End the wait for keys. For any thread."""
        with contextlib.suppress(BlockingIOError):
            os.write(self._bell, b"\0")

    def wait_for_keys(self, timeout: float) -> list[str]:
        """Return early, perhaps with no keys, when the screen needs drawing."""
        sources = [self._news] if self._keyboard is None else [self._news, self._keyboard]
        ready, _, _ = select.select(sources, [], [], timeout)
        if self._news in ready:
            self._obey(os.read(self._news, 4096))
        elif ready:
            return keys_in(os.read(ready[0], 4096)) or ["q"]  # Nothing: the terminal is gone.
        return []

    def _obey(self, signals: bytes) -> None:
        for number in _ENDINGS:
            if number in signals:
                raise SystemExit(128 + number)
        if signal.SIGTSTP in signals:
            self._suspend()
        elif signal.SIGCONT in signals:
            self._borrow()
        elif signal.SIGWINCH in signals:
            self.forget()

    def _suspend(self) -> None:
        self._give_back()
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, _leave_to_the_pipe)
        # Behind whatever came meanwhile, so that `kill %1` ends us before we touch the
        # terminal. No real SIGCONT comes if no shell was there to stop for.
        os.write(self._bell, bytes([signal.SIGCONT]))
        self._obey(os.read(self._news, 4096))

    def _borrow(self) -> None:
        if self._keyboard is not None:
            self._wait_for_foreground(self._keyboard)
            if not self._borrowed:
                self._modes = termios.tcgetattr(self._keyboard)
            tty.setcbreak(self._keyboard, termios.TCSANOW)
        self._borrowed = True
        self.forget()
        _write(_ENTER)

    def _wait_for_foreground(self, keyboard: int) -> None:
        """After `bg`, the modes are the shell's own, and must not be saved as ours."""
        while True:
            try:
                return termios.tcdrain(keyboard)  # Stops a background job until `fg`.
            except termios.error:
                if select.select([self._news], [], [], 0)[0]:
                    news = os.read(self._news, 4096)
                    self._obey(bytes(number for number in news if number in _ENDINGS))
                else:
                    return None

    def _give_back(self) -> None:
        if not self._borrowed:
            return
        self._borrowed = False
        with contextlib.suppress(OSError, termios.error):  # It may have hung up.
            _write(_LEAVE)
            if self._keyboard is not None and self._modes is not None:
                termios.tcsetattr(self._keyboard, termios.TCSAFLUSH, self._modes)


@contextlib.contextmanager
def borrowed_terminal() -> Iterator[Terminal]:
    with contextlib.ExitStack() as stack:
        yield Terminal(stack)


def keys_in(typed: bytes) -> list[str]:
    found = _KEY.findall(typed.decode("ascii", "replace"))
    return [letter or _KEY_NAMES.get(sequence, "") for sequence, letter in found]


def _leave_to_the_pipe(_number: int, _frame: object) -> None:
    """The loop reads signals from the wake-up pipe, so that none cuts a drawing short."""


def _write(text: str) -> None:
    # A signal cuts a write short, and an unbuffered sys.stdout would drop the rest.
    unsent = text.encode()
    while unsent:
        unsent = unsent[os.write(sys.stdout.fileno(), unsent) :]
