"""Messages about the names in a root."""

from collections.abc import Callable, Iterable
from typing import Any

from execsvc.errors import InvalidArgumentError, PermissionDeniedError, UnimplementedError
from execsvc_server.files import trees
from execsvc_server.files.root import Root
from execsvc_server.files.work import CheckWanted, while_wanted
from execsvc_server.net.calls import Call
from execsvc_server.net.long_answers import answer_in_parts, runs_of
from execsvc_server.net.router import handles_call


@handles_call("path.stat")
def stat(call: Call, path: str) -> None:
    root, relative = call.connection.daemon.files.resolve(path)
    _run(call, root, f"looking at {path!r}", lambda _: tuple(root.stat(relative)))


@handles_call("path.exists")
def exists(call: Call, path: str) -> None:
    root, relative = call.connection.daemon.files.resolve(path)
    _run(call, root, f"looking for {path!r}", lambda _: trees.exists(root, relative))


@handles_call("path.list")
def list_folder(call: Call, path: str) -> None:
    if not path:
        call.answer(sorted(call.connection.daemon.files.roots))
        return
    root, relative = call.connection.daemon.files.resolve(path)
    _run_for_names(call, root, f"listing {path!r}", lambda _: root.list(relative))


@handles_call("path.glob")
def glob(call: Call, pattern: str) -> None:
    root, relative = call.connection.daemon.files.resolve(pattern)
    what = f"matching {pattern!r}"
    find = trees.glob_folders if pattern.endswith("/") else trees.glob
    _run_for_names(call, root, what, lambda wanted: find(root, relative, wanted))


@handles_call("path.makedirs")
def makedirs(call: Call, path: str) -> None:
    root, relative = call.connection.daemon.files.resolve(path, write=True)
    _run(call, root, f"making {path!r}", lambda _: root.makedirs(relative))


@handles_call("path.rename")
def rename(call: Call, source: str, target: str, overwrite: bool) -> None:
    (root, old), (other, new) = _below_a_root(call, source), _below_a_root(call, target)
    if other is not root:
        raise UnimplementedError(
            f"a rename from the root {root.name!r} to {other.name!r} cannot be atomic; "
            "copy the file, and delete it"
        )
    if new.startswith(f"{old}/"):
        raise InvalidArgumentError(f"{source!r} cannot be moved into itself")
    _run(
        call, root, f"renaming {source!r} to {target!r}", lambda _: root.rename(old, new, overwrite)
    )


@handles_call("path.delete")
def delete(call: Call, path: str) -> None:
    root, relative = _below_a_root(call, path)
    _run(call, root, f"deleting {path!r}", lambda _: root.delete(relative))


@handles_call("path.delete_tree")
def delete_tree(call: Call, path: str) -> None:
    root, relative = _below_a_root(call, path)
    what = f"deleting {path!r}"
    _run(call, root, what, lambda wanted: trees.delete_recursively(root, relative, wanted))


def _below_a_root(call: Call, path: str) -> tuple[Root, str]:
    root, relative = call.connection.daemon.files.resolve(path, write=True)
    if not relative:
        raise PermissionDeniedError(f"{path!r} is a root, which cannot be deleted or replaced")
    return root, relative


def _run(
    call: Call,
    root: Root,
    what: str,
    work: Callable[[CheckWanted], Any],
    then: Callable[[Any], None] | None = None,
) -> None:
    call.connection.check_room(what)
    call.run(what, while_wanted(call.connection.daemon.files.threads(root), what, work), then)


def _run_for_names(
    call: Call, root: Root, what: str, find: Callable[[CheckWanted], Iterable[str]]
) -> None:
    def names(check_wanted: CheckWanted) -> list[str]:
        return sorted(filter(_is_utf8, find(check_wanted)))

    # Always in parts, since even a few paths can outgrow a frame.
    _run(call, root, what, names, lambda found: answer_in_parts(call, runs_of(found)))


def _is_utf8(name: str) -> bool:
    """No client could name any other."""
    return name.encode(errors="replace").decode() == name
