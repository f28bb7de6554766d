"""Files that appear together, or not at all."""

from typing import TYPE_CHECKING

from execsvc.errors import DataLossError, FailedPreconditionError
from execsvc_server.files.failures import translated
from execsvc_server.files.opened import OpenFile, Place
from execsvc_server.net.party import Party
from execsvc_server.runtime.jobs import DECIDED, Steps

if TYPE_CHECKING:
    from execsvc_server.net.connection import Connection


class Transaction(Party):
    def __init__(self, connection: "Connection") -> None:
        self.files: dict[OpenFile, int] = {}
        """In the order of their opening, each with its id."""
        self._connection = connection
        self._place = Place(connection, "a transaction")

    def commit(self) -> Steps[None]:
        """Once begun, it runs to its end whatever becomes of the client."""
        yield DECIDED
        files = list(self.files)
        if unfinished := [file.shown for file in files if not file.is_whole]:
            self.end()
            raise FailedPreconditionError(
                f"the transaction was rolled back: {unfinished[0]} was not written to its end"
            )
        self.files.clear()
        self._place.release()

        def release() -> None:
            for file in files:
                file.place.release()

        if files:
            table = self._connection.daemon.files
            yield from table.run(files[0].root, "committing", lambda: _commit(files), release)

    def end(self) -> None:
        for file, id in self.files.items():
            self._connection.forget(id, file)
            file.end()
        self.files.clear()
        self._place.release()

    def work(self) -> str | None:
        return "transactions"


def _commit(files: list[OpenFile]) -> None:
    done: list[OpenFile] = []
    try:
        for file in files:
            with translated(f"committing {file.shown}"):
                file.staged.commit(undoable=len(files) > 1 and file is not files[-1])
            done.append(file)
    except Exception as failure:
        if stuck := [file.shown for file in reversed(done) if not _undone(file)]:
            raise DataLossError(
                f"{failure}, and {', '.join(stuck)} could not be rolled back"
            ) from None
        raise
    finally:
        for file in files:
            file.abandon()


def _undone(file: OpenFile) -> bool:
    try:
        file.staged.undo()
    except Exception:
        return False
    return True
