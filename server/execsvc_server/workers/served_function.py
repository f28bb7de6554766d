"""A traced function that a client serves. Only a batch of a new signature goes to that client."""

from typing import TYPE_CHECKING

from execsvc.errors import DeadlineExceededError, Error
from execsvc.graph import nests
from execsvc.graph.definition import structure_of_call
from execsvc.items.arrays import Array
from execsvc.items.arraytype import ArrayType
from execsvc.serving.config import ModelConfig
from execsvc.serving.signature import Signature
from execsvc.serving.tensors import Arrays, arrays_from
from execsvc_server.functions.callers import Errand
from execsvc_server.functions.library import Entry
from execsvc_server.runtime.jobs import Steps, in_thread
from execsvc_server.workers.remote import RemoteInstance

if TYPE_CHECKING:
    from execsvc_server.net.connection import Connection


class FunctionInstance(RemoteInstance):
    def __init__(
        self,
        connection: "Connection",
        id: int,
        signature: Signature,
        config: ModelConfig,
        origin: int,
    ) -> None:
        super().__init__(connection, id, signature, config)
        self._origin = origin
        self._errand = Errand()

    def run(self, inputs: Arrays) -> Steps[Arrays]:
        names = tuple(sorted(inputs))
        arrays = [inputs[name] for name in names]
        structure = structure_of_call(("dict", names, (nests.ARRAY,) * len(names)))
        types = tuple(ArrayType(array.dtype, array.shape) for array in arrays)
        library = self._connection.daemon.functions.library
        entry = library.traced_for(self._origin, (structure, types))
        if entry is None or not _returns_named_arrays(entry):
            return (yield from super().run(inputs))
        self._check_alive()
        return (yield from self._run_here(entry, arrays))

    def interrupt(self) -> None:
        self._errand.over = True

    def _run_here(self, entry: Entry, arrays: list[Array]) -> Steps[Arrays]:
        connection, limit = self._connection, self._run_timeout
        functions, budget = connection.daemon.functions, connection.client.memory
        errand = self._errand = Errand()
        began = connection.reactor.now()
        timer = None if limit is None else connection.reactor.later(limit, self.interrupt)
        try:
            results = yield from in_thread(
                connection.reactor, lambda: functions.call(entry, arrays, errand, budget)
            )
        except Error:
            if errand.over and limit is not None and connection.reactor.now() - began >= limit:
                why = f"a call outlasted its run_timeout of {limit:g} s"
                raise DeadlineExceededError(why) from None
            raise
        finally:
            if timer is not None:
                timer.cancel()
        names = entry.definition.results[1]
        return arrays_from(
            dict(zip(names, (held.array for held in results), strict=True)), "output"
        )


def _returns_named_arrays(entry: Entry) -> bool:
    """Anything else is for the client to convert, or to refuse."""
    results = entry.definition.results
    return results[0] == "dict" and all(child == nests.ARRAY for child in results[2])
