"""A handle of one worker as an input on another. The data goes straight between the two."""

from typing import Any

from execsvc.devices import CPU
from execsvc.errors import Error
from execsvc_client.core.calls import Call
from execsvc_client.core.limits import UNLIMITED
from execsvc_client.core.link import Link
from execsvc_client.core.streams.lane import Lane, Remote


class Import(Call):
    """Nobody waits for it: the nodes that use the copy do, and fail with its error."""

    __slots__ = ("_source", "copy")

    def __init__(self, source: Remote, link: Link) -> None:
        super().__init__(link)
        self._source: Remote | None = source
        """Held until the copy is made, or its worker might free the value first."""
        no_stream = Lane(link, 1, 1)
        no_stream.submitted = no_stream.sent = 1
        self.copy = Remote(no_stream, link.new_ids(), source.known, CPU)

    def on_ok(self, value: Any) -> None:
        self._source = None
        super().on_ok(value)

    def on_error(self, error: Error) -> None:
        self._source = None
        super().on_error(error)

    def on_link_ended(self) -> None:
        self._source = None


def imported(source: Remote, link: Link) -> Remote:
    """Return the copy on the worker of `link`. It is made once, and goes when `source` does."""
    imports: dict[Link, Import] = getattr(source, "imports", {})
    known = imports.get(link)
    if known is None or known.error is not None:
        source.lane.link.send_gathered()
        with link.lock:
            known = Import(source, link)
            link.track(known.copy, known.copy.id)
            fields = (known.copy.id, *source.lane.link.whereabouts(), source.id)
            link.send(known.message("handle.import", UNLIMITED, *fields))
        source.imports = {key: each for key, each in imports.items() if not key.failure}
        source.imports[link] = known
    known.copy.known = source.known
    return known.copy
