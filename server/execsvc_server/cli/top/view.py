"""What the screen shows, given the daemon's answers and the keys pressed. No I/O."""

import time

import execsvc
from execsvc_server.cli.top import pages
from execsvc_server.cli.top.canvas import Canvas, Line, Span
from execsvc_server.cli.top.history import History
from execsvc_server.cli.top.sections import Scene
from execsvc_server.inspection.findings import Report
from execsvc_server.text import format_duration

_SILENCE = 2.0
"""Seconds without an answer, after which we say so."""
_RESTART_NEWS = 60.0
_ROWS_FOR_SUMMARY = 16
_FAR = 10**9
_ALIASES = {"k": "up", "j": "down", "h": "left", "l": "right", "\t": "right"}
_ALIASES |= {"b": "page up", " ": "page down", "g": "home", "G": "end"}
_PAGE_KEYS = {str(place + 1): place for place in range(len(pages.PAGES))}
_HELP = f"q quit  1-{len(pages.PAGES)} or Tab page  arrows scroll  p pause"


class View:
    def __init__(self, target: str, first: Report) -> None:
        self._target = target
        self._history = History()
        self._report = first
        self._page = 0
        self._top = 0
        self._rows = 1
        self._paused = False
        self._restarted_at: float | None = None
        self._error: execsvc.Error | None = None
        self.hear(first)

    def hear(self, answer: Report | execsvc.Error) -> None:
        if isinstance(answer, execsvc.Error):
            self._error = answer
            return
        self._error, self._heard_at = None, time.monotonic()
        if self._paused:
            return
        if answer["incarnation"] != self._report["incarnation"]:
            self._restarted_at = self._heard_at
        self._report = answer
        self._history.add(answer)

    def press(self, key: str) -> None:
        key = _ALIASES.get(key, key)
        moves = {"up": -1, "down": 1, "page up": -self._rows, "page down": self._rows}
        moves |= {"home": -_FAR, "end": _FAR}
        turns = {**_PAGE_KEYS, "left": self._page - 1, "right": self._page + 1}
        if key in moves:
            self._top += moves[key]
        elif key in turns:
            self._page, self._top = turns[key] % len(pages.PAGES), 0
        elif key == "p":
            self._paused = not self._paused

    def lines(self, canvas: Canvas, height: int, unanswered_for: float) -> list[str]:
        """Exactly `height` of them."""
        scene = Scene(self._report, self._history, canvas)
        above = [pages.heading(scene, self._target)]
        if notice := self._notice(unanswered_for):
            above += list(canvas.wrap(notice, 0))[:2]
        if height >= _ROWS_FOR_SUMMARY:
            above += pages.summary(scene)
        above.append(self._tabs(canvas))
        self._rows = max(height - len(above) - 1, 1)
        body = self._body(scene)
        self._top = max(min(self._top, len(body) - self._rows), 0)
        window = body[self._top : self._top + self._rows]
        window += [[]] * (self._rows - len(window))
        return [canvas.render(line) for line in (*above, *window, self._footer(len(body)))][:height]

    def _body(self, scene: Scene) -> list[Line]:
        if self._page == 0:
            return pages.overview(scene, self._rows)
        return pages.body(scene, list(pages.PAGES.values())[self._page])

    def _notice(self, unanswered_for: float) -> Line:
        now = time.monotonic()
        stale = f"these figures are {format_duration(now - self._heard_at)} old"
        if self._error is not None:
            return [Span(f"Offline, and {stale}: ", "bad"), Span(str(self._error))]
        if unanswered_for > _SILENCE:
            return [Span(f"The daemon is not answering; {stale}.", "bad")]
        if self._paused:
            return [Span("Paused: press p to go on.", "warn")]
        if self._restarted_at is not None and now - self._restarted_at < _RESTART_NEWS:
            return [Span("The daemon restarted, so the charts began again.", "warn")]
        return []

    def _tabs(self, canvas: Canvas) -> Line:
        labels = [f" {place + 1} {title} " for place, title in enumerate(pages.PAGES)]
        roomy = sum(map(len, labels)) <= canvas.width
        return [
            Span(label, "chosen") if place == self._page else Span(label if roomy else label[:3])
            for place, label in enumerate(labels)
        ]

    def _footer(self, length: int) -> Line:
        last = min(self._top + self._rows, length)
        place = f"{self._top + 1}-{last} of {length}  " if length > self._rows else ""
        return [Span(place), Span(_HELP, "faint")]
