"""Garbled conversations, through a real daemon's handshake, router and handlers."""

import contextlib
import re
import shutil
import socket
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import execsvc
from execsvc.errors import Error, InvalidArgumentError, error_from_wire
from execsvc.ops.table import all_ops
from execsvc.wire.auth import prove
from execsvc.wire.frames import Message
from execsvc.wire.messages import TO_DAEMON
from scripts.fuzzing.conversations import (
    INCARNATION,
    KEY,
    PLACEHOLDERS,
    ROOT,
    SCRIPTS,
    SETTINGS,
    Script,
    call,
)
from scripts.fuzzing.daemon import SECRET, Daemon, connect_to
from scripts.fuzzing.mutation import change_one, mutate_tree, pick, rounds
from scripts.fuzzing.peer import Peer, framed
from scripts.fuzzing.samples import ITEM_WORDS
from scripts.fuzzing.target import Target, require

_HELLO = ["hello", 0, 1, None, 10.0, True, False, 1, "fuzzer", True]
_WORDS = (*PLACEHOLDERS * 6, *ITEM_WORDS, *list(all_ops())[::6], *"abcmpx", 10, 11, 80, "shuffle")
_NAMES = (*TO_DAEMON, "hello", "proof", "transfer", "chunk", "abandon")
_OWN_ID = 7_654_321
"""Of the calls around a script, which no mutation comes near."""
_SLOT_BYTES = 2**16
_THREAD_SECONDS = 0.2
_MODEL_AT_FAULT = re.compile(r"model '.*' returned |sent no outputs")
"""A model's wrong outputs are INTERNAL to its callers by design, and scripts play the model."""


class Conversation(NamedTuple):
    hello: Any
    proof: Any
    """None stands for the right one."""
    settings: Any
    script: Script


class Messages(Target):
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        super().__init__(folder, cleanup)
        self._root = folder / "root"
        self._root.mkdir()
        self._daemon = Daemon(folder, cleanup, f"--root={ROOT}={self._root}")
        bystander = execsvc.connect(f"unix:{self._daemon.path}", auth=SECRET, keep_alive=None)
        self._bystander = cleanup.enter_context(bystander)

    def generate(self, random: Random) -> Conversation:
        case = Conversation(_HELLO, None, pick(random, SETTINGS), list(pick(random, SCRIPTS)))
        match random.randrange(20):
            case 0:
                return case._replace(hello=mutate_tree(random, _HELLO, _NAMES))
            case 1 if random.random() < 0.3:
                return case._replace(proof=mutate_tree(random, ["proof", 0, bytes(32)], _NAMES))
            case 2:
                return case._replace(settings=mutate_tree(random, case.settings, _WORDS))
        for _ in rounds(random):
            _change_script(random, case.script)
        return case

    def run(self, case: Conversation) -> None:
        heard: list[Message] = []
        try:
            with connect_to(self._daemon.path) as sock, contextlib.suppress(EOFError):
                _converse(Peer(sock), case, heard)
        finally:
            self._daemon.check()
            self._tidy()
        errors = [error_from_wire(each[2]) for each in heard if each[0] in ("error", "fatal")]
        for error in errors:
            is_bug = error.code == "INTERNAL" and not _MODEL_AT_FAULT.search(str(error))
            require(not is_bug, f"INTERNAL: {error}")
        for error in errors:
            if isinstance(error, InvalidArgumentError):
                raise error

    def _tidy(self) -> None:
        """Leave nothing for the next input, and show that another client is still served."""
        svc = self._bystander
        for folder in self._root.iterdir():
            shutil.rmtree(folder, ignore_errors=True)
        try:
            for name in svc.pipes():
                svc.pipe(name).cancel()
            for name in svc.queues():
                svc.queue(name, create=False).delete()
        except Error as error:
            require(isinstance(error, execsvc.NotFoundError), f"a bystander got {error!r}")


def _change_script(random: Random, script: Script) -> None:
    at = random.randrange(len(script))
    message = script[at] = list(script[at])
    match random.randrange(12):
        case 0:
            script.insert(at, pick(random, pick(random, SCRIPTS)))
        case 1:
            script.insert(random.randrange(len(script)), pick(random, (message, script.pop(at))))
        case 2:
            message[0] = pick(random, _NAMES)
        case 3:
            message[1] = pick(random, script)[1]
        case 4:
            script[at] = [*message[: 2 + random.randrange(len(message))], *[None] * (at % 2)]
        case _:
            field = max(random.randrange(1, len(message)), random.randrange(1, len(message)))
            message[field] = change_one(random, message[field], _WORDS)


def _converse(peer: Peer, case: Conversation, heard: list[Message]) -> None:
    def until(name: str | None, id: int) -> Message:
        while not (heard and heard[-1][1] == id and name in (None, heard[-1][0])):
            heard.append(peer.receive())
        return heard[-1]

    peer.send(framed(case.hello))
    nonce = until("challenge", 0)[2]
    peer.send(framed(["proof", 0, prove(SECRET, nonce)] if case.proof is None else case.proof))
    facts = until("welcome", 0)[2]
    numbers = {KEY: facts["key"], INCARNATION: facts["incarnation"]}
    peer.send(
        framed(call("queue.open", _OWN_ID, "b", True))
        + framed(call("queue.open", _OWN_ID + 1, "a", True, case.settings))
        + framed(call("slot.request", _OWN_ID + 2, _SLOT_BYTES))
    )
    until(None, _OWN_ID + 2)
    numbers |= _numbers_in(heard)
    for id, turn in enumerate(_turns(case.script), _OWN_ID + 3):
        peer.send(b"".join(map(framed, [*_filled(turn, numbers), call("ping", id)])))
        before = len(heard)
        until(None, id)
        if turn and _takes_a_thread(turn[-1]) and all(turn[-1][1] != m[1] for m in heard[before:]):
            peer.socket.settimeout(_THREAD_SECONDS)
            with contextlib.suppress(TimeoutError):  # Garbled, it may never be answered.
                until(None, turn[-1][1])
            peer.socket.settimeout(None)
    peer.socket.shutdown(socket.SHUT_WR)
    until("the end", 0)


def _turns(script: Script) -> list[Script]:
    """Cut it where the daemon must first act on what it has, such as by sending a task."""
    turns: list[Script] = [[]]
    for message in script:
        if message[0] in ("model.result", "stream.cancel", "give_back"):
            turns.append([])
        turns[-1].append(message)
        if message[0] in ("model.serve", "pipe.open") or _takes_a_thread(message):
            turns.append([])
    return turns


def _takes_a_thread(message: list[Any]) -> bool:
    """Its answer then comes after the ping's, and the next message may need its effect."""
    return message[0].startswith(("file.", "path.", "transaction.", "backend.", "stream.sync"))


def _numbers_in(heard: list[Message]) -> dict[str, int]:
    numbers = {}
    for message in heard:
        match message:
            case ("ok", _, {"id": id, "settings": {"name": name}}):
                numbers[f"$queue {name}"] = id
            case ("slot", _, _, warm, cold) if warm + cold:
                numbers["$slot"] = (warm + cold)[0]
    return numbers


def _filled(node: Any, numbers: dict[str, int]) -> Any:
    if type(node) is list:
        return [_filled(part, numbers) for part in node]
    return numbers.get(node, 0) if node in PLACEHOLDERS else node
