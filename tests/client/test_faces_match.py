"""The blocking and async faces have the same names and signatures, and read as plain methods."""

import inspect
import pickle
import pydoc
import re

import pytest

import execsvc
from execsvc_client.aio.client import AsyncKeyValueStore
from execsvc_client.blocking.client import KeyValueStore
from execsvc_client.files.aio import AsyncFiles
from execsvc_client.files.aio_file import AsyncFile
from execsvc_client.files.blocking import Files

PAIRS = {
    **{
        name: (getattr(execsvc, name), getattr(execsvc, f"Async{name}"))
        for name in execsvc.__all__
        if f"Async{name}" in execsvc.__all__
    },
    "File": (execsvc.File, AsyncFile),
    "Files": (Files, AsyncFiles),
    "KeyValueStore": (KeyValueStore, AsyncKeyValueStore),
}

ONLY_BLOCKING = {
    "Handle": {"item"},  # An implicit fetch.
    "File": {"read1", "readable", "seekable", "writable"},  # What the `io` module asks for.
}
ONLY_ASYNC = {
    "Handle": {"wait"},  # On the blocking face, `shape` and `dtype` wait by themselves.
    "ParallelDevice": {"drain"},  # And there, submitting waits for room.
}
OTHER_RESULT = {
    # They act at once, and awaiting the result is optional.
    *("Token.cancel", "Stream.cancel", "ParallelDevice.cancel"),
    # For `async with`.
    *("Queue.lease", "Queue.lease_batch", "Files.open"),
}

each_pair = pytest.mark.parametrize("kind", PAIRS)


def members(kind):
    """The public ones, less those of `list` and `io`."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("execsvc")]
    return {name: getattr(kind, name) for base in own for name in vars(base) if name[0] != "_"}


def methods(kind):
    return {name: value for name, value in members(kind).items() if inspect.isfunction(value)}


def result_of(method):
    annotation = inspect.formatannotation(inspect.signature(method).return_annotation)
    return re.sub(r"\w+\.|Async|'", "", annotation)


@each_pair
def test_the_faces_have_the_same_names(kind):
    blocking, aio = (members(each).keys() for each in PAIRS[kind])
    assert blocking - aio == ONLY_BLOCKING.get(kind, set())
    assert aio - blocking == ONLY_ASYNC.get(kind, set())


@each_pair
def test_the_faces_have_the_same_signatures(kind):
    blocking, aio = map(methods, PAIRS[kind])
    for name in blocking.keys() & aio.keys():
        ours, theirs = (inspect.signature(face[name]).parameters for face in (blocking, aio))
        assert list(ours.values()) == list(theirs.values()), name
        differs = result_of(blocking[name]) != result_of(aio[name])
        assert differs == (f"{kind}.{name}" in OTHER_RESULT), name


def test_the_faces_connect_with_the_same_arguments():
    ours, theirs = (inspect.signature(each) for each in (execsvc.connect, execsvc.aconnect))
    assert list(ours.parameters.values()) == list(theirs.parameters.values())


@each_pair
def test_methods_go_by_their_public_names_and_show_no_steps(kind):
    for face in PAIRS[kind]:
        for name, method in methods(face).items():
            assert method.__name__ == name
            assert pickle.loads(pickle.dumps(method)) is method
            assert "Generator" not in result_of(method), name
    assert not any(map(inspect.iscoroutinefunction, methods(PAIRS[kind][0]).values()))


def test_help_shows_a_bound_exchange_as_a_method():
    assert inspect.iscoroutinefunction(execsvc.AsyncQueue.size)
    assert execsvc.AsyncQueue.size.__qualname__ == "AsyncQueue.size"
    shown = pydoc.render_doc(execsvc.AsyncQueue.size, renderer=pydoc.plaintext)
    assert re.search(r"async size\(\s*self,\s+\*,\s+timeout.*\) -> int\s+Count the", shown, re.S)


def test_a_wrong_argument_names_the_public_call(face, daemon):
    with pytest.raises(TypeError, match=r"^ping\(\) got an unexpected keyword argument 'wait'"):
        face.connect(daemon.unix).ping(wait=1)
