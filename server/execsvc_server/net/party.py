"""Anything that a client has named with an id: a call, a session, a stream or a token."""

from execsvc.errors import Error


class Party:
    __slots__ = ()

    holds_leases = False

    def end(self) -> None:
        """The client is done with this id, or has gone. Free or put back what it holds."""

    def fail(self, error: Error) -> bool:
        """A message for this id was refused. Returns whether the party tells the client itself."""
        return False

    def on_drain(self, error: Error) -> None:
        """The daemon is stopping. End a wait for something that may never come."""

    def work(self) -> str | None:
        """Name the kind of work that a stopping daemon should wait for, if any is in flight."""
        return None

    def report(self) -> None:
        """Send running counts. `Connection.report` decides when."""
