"""Messages about open files and transactions."""

import functools

import numpy as np

from execsvc.checks import check_count
from execsvc.errors import Error, FailedPreconditionError, InvalidArgumentError
from execsvc.items.codec import encode
from execsvc.wire.file_messages import MAX_FILE_OFFSET, MAX_READ_BYTES
from execsvc.wire.limits import INLINE_BYTES
from execsvc_server.files.opened import MODES, OpenFile
from execsvc_server.files.transactions import Transaction
from execsvc_server.memory.packing import payload_in_slot
from execsvc_server.memory.payload import Payload, allocate_on_heap
from execsvc_server.net.bodies import WireBody
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles, handles_call
from execsvc_server.runtime.jobs import Steps

_check_offset = functools.partial(check_count, least=0, most=MAX_FILE_OFFSET)


@handles_call("file.open")
def open_file(call: Call, id: int, path: str, mode: str, transaction: int | None) -> None:
    connection = call.connection
    if mode not in MODES:
        raise InvalidArgumentError(f"mode must be one of {', '.join(MODES)}, not {mode!r:.80}")
    root, relative = connection.daemon.files.resolve(path, write=mode != "r")
    is_staged = transaction is not None and mode != "r"
    members = {} if transaction is None else connection.find(transaction, Transaction).files
    if path.endswith("/"):
        raise InvalidArgumentError(f"{path!r} ends in /, so it names a folder and not a file")
    if mode in ("a", "r+") and any(each.is_at(root, relative) for each in members):
        raise FailedPreconditionError(
            f"this transaction has written {path!r} already, and mode {mode!r} would start from "
            "the old file and lose that; keep the file open between its writes"
        )

    def opening() -> Steps[int]:
        connection.check_unused(id)
        file = OpenFile(connection, root, relative, mode, is_staged)
        connection.add(id, file)
        if is_staged:
            members[file] = id
        try:
            return (yield from file.open())
        except Error:
            members.pop(file, None)
            connection.forget(id, file)
            file.end()
            raise

    call.run(f"opening {path!r}", opening())


@handles_call("file.read")
def read(call: Call, id: int, offset: int, nbytes: int) -> None:
    file = _file_of(call, id)
    _check_offset("offset", offset)
    room = _room_for(call.connection, check_count("nbytes", nbytes, most=MAX_READ_BYTES))
    # Through the payload, so that a cancelled read's slot is not reused under the thread.
    steps = file.read(lambda source: source.readinto_at(memoryview(room.data), offset))
    call.run(f"reading {file.shown}", steps, lambda n: call.answer_with_item(_first(n, room)))


@handles("file.write")
def write(
    connection: Connection,
    call_id: int,
    timeout: float | None,
    token: WireToken,
    id: int,
    _layout: bytes,
    body: WireBody,
    offset: int,
) -> None:
    try:
        # The body comes first, so that its slot or transfer is freed whatever else is wrong.
        payload = connection.bodies.receive(b"", body)
        call = Call(connection, call_id, timeout, token)
        file = _file_of(call, id)
        _check_offset("offset", offset)
    except Error:
        if isinstance(spoilt := connection.parties.get(id), OpenFile):
            spoilt.spoil()
        raise
    steps = file.write(lambda target: target.write_at(payload.data, offset))
    call.run(f"writing {file.shown}", steps)


@handles_call("file.truncate")
def truncate(call: Call, id: int, size: int) -> None:
    file = _file_of(call, id)
    _check_offset("size", size)
    call.run(f"truncating {file.shown}", file.change("truncating", lambda f: f.truncate(size)))


@handles_call("file.size")
def measure(call: Call, id: int) -> None:
    file = _file_of(call, id)
    call.run(f"measuring {file.shown}", file.size())


@handles_call("file.flush")
def flush(call: Call, id: int) -> None:
    file = _file_of(call, id)
    call.run(f"flushing {file.shown}", file.flush())


@handles_call("file.sync")
def sync(call: Call, id: int) -> None:
    file = _file_of(call, id)
    call.run(f"syncing {file.shown}", file.change("syncing", lambda target: target.sync()))


@handles_call("file.close")
def close(call: Call, id: int) -> None:
    call.connection.check_unused(call.id)
    file = call.connection.find(id, OpenFile)
    call.connection.forget(id, file)
    call.run(f"closing {file.shown}", file.close())


@handles_call("transaction.begin")
def begin(call: Call, id: int) -> None:
    call.connection.check_unused(id)
    call.connection.add(id, Transaction(call.connection))
    call.answer()


@handles_call("transaction.commit")
def commit(call: Call, id: int) -> None:
    call.connection.check_unused(call.id)
    transaction = call.connection.find(id, Transaction)
    call.connection.forget(id, transaction)
    call.run("committing", transaction.commit())


def _file_of(call: Call, id: int) -> OpenFile:
    call.connection.check_room("a call on a file")
    return call.connection.find(id, OpenFile)


def _room_for(connection: Connection, nbytes: int) -> Payload:
    bodies = connection.bodies
    slots = bodies.slots if bodies.arena is not None and nbytes >= INLINE_BYTES else None
    return payload_in_slot(slots, b"", nbytes) or Payload(
        b"", allocate_on_heap(connection.client.memory, nbytes).data, None
    )


def _first(count: int, room: Payload) -> Payload:
    data = room.data[:count]
    layout = encode(np.frombuffer(data, np.uint8)).layout
    if count < INLINE_BYTES:
        return Payload(layout, bytes(data), None)
    return Payload(layout, data, room.owner, room.offset)
