"""Turns what users pass to a node into what the wire carries."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from execsvc.errors import InvalidArgumentError, ResourceExhaustedError
from execsvc.items.arrays import as_array
from execsvc.items.arraytype import ArrayType
from execsvc.items.grammar import MAX_DEPTH, NESTED_TOO_DEEP
from execsvc.items.spec import Spec
from execsvc_client.core.link import Link
from execsvc_client.core.streams.handles import PYTHON_NUMBERS, BaseHandle
from execsvc_client.core.streams.lane import Remote
from execsvc_client.core.streams.placement import CustomName


def remote_of(handle: BaseHandle, link: Link) -> Remote:
    remote = handle._remote
    if remote.lane.link is not link:
        if type(remote.device) is CustomName:
            remote.device.host.check_client(link)
            return remote_of(remote.device.host.copy_out(handle._stream, handle), link)
        from execsvc_client.cluster.imports import imported

        check_usable(handle, link)
        return imported(remote, link)
    return remote


def check_usable(handle: BaseHandle, link: Link) -> None:
    """An ordinary handle must be of this link, or both must lead to workers."""
    if (own := handle._remote.lane.link) is not link:
        own.settle("handle")
        own.check()
        if not own.is_to_a_worker or not (link.facts is None or link.is_to_a_worker):
            raise InvalidArgumentError(
                "the handle belongs to another client; "
                "pass its result(), or send it through a queue"
            )


def to_array(value: Any) -> np.ndarray[Any, Any]:
    array = as_array(value)
    if array is not None:
        return array
    if isinstance(value, list | tuple | range | np.generic | int | float | complex | str | bytes):
        _check_elements(value)
        try:
            array = np.asarray(value)
        except (ValueError, TypeError, OverflowError) as error:
            raise InvalidArgumentError(f"cannot make an array of this value: {error}") from None
        if array.dtype != object:
            return array
    if hasattr(value, "_why_no_array"):
        raise InvalidArgumentError(value._why_no_array())
    if hasattr(value, "dense"):
        raise InvalidArgumentError(f"{value!r:.80} is no array; use its dense()")
    raise InvalidArgumentError(
        f"expected a handle, an array or numbers, not {type(value).__name__} {value!r:.60}"
    )


def _check_elements(value: Any, depth: int = 0) -> None:
    """Refuse what NumPy would silently fetch, or strip of its mask."""
    if isinstance(value, BaseHandle):
        raise InvalidArgumentError('a list of handles is not an array; use run("stack", ...)')
    if isinstance(value, np.ndarray):
        as_array(value)
    elif isinstance(value, list | tuple) and depth < MAX_DEPTH:
        kinds = set(map(type, value))
        if any(issubclass(kind, list | tuple | np.ndarray | BaseHandle) for kind in kinds):
            for part in value:
                _check_elements(part, depth + 1)


def split_inputs(
    inputs: Sequence[Any], link: Link
) -> tuple[list[Any], list[Any], list[Remote], list[Any]]:
    """Return the inputs as the wire names them, as rules see them, and their handles and arrays."""
    named: list[Any] = []
    operands: list[Any] = []
    remotes: list[Remote] = []
    arrays: list[Any] = []
    for given in inputs:
        if isinstance(given, BaseHandle):
            remote = given._remote
            if remote.lane.link is not link:
                remote = remote_of(given, link)
            named.append(remote.id)
            operands.append(remote.known if type(remote.known) is ArrayType else None)
            remotes.append(remote)
        elif type(given) in PYTHON_NUMBERS:
            named.append((given,))
            operands.append(type(given))
        elif type(given) is complex:
            named.append((given.real, given.imag))
            operands.append(complex)
        else:
            array = to_array(given)
            named.append(None)
            operands.append(ArrayType(array.dtype, array.shape))
            arrays.append(array)
    return named, operands, remotes, arrays


def known_of(inputs: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    """Return the operands of `split_inputs`, with a Spec where that much is known."""
    return [
        given._remote.known if operand is None and type(given._remote.known) is Spec else operand
        for given, operand in zip(inputs, operands, strict=True)
    ]


def cut_holes(item: Any, link: Link) -> tuple[Any, list[tuple[Any, int]], list[Remote]]:
    """Return the item with None for each handle, where those holes are, and the handles."""
    found: dict[tuple[Any, ...], BaseHandle] = {}
    carried = _cut(item, (), found)
    remotes = [remote_of(handle, link) for handle in found.values()]
    return (
        carried,
        [(path, remote.id) for path, remote in zip(found, remotes, strict=True)],
        remotes,
    )


def _cut(part: Any, path: tuple[Any, ...], found: dict[tuple[Any, ...], BaseHandle]) -> Any:
    if isinstance(part, BaseHandle):
        found[path] = part
        return None
    if len(path) > MAX_DEPTH:
        raise ResourceExhaustedError(f"the item is {NESTED_TOO_DEEP}")
    if isinstance(part, Mapping):
        return {key: _cut(child, (*path, key), found) for key, child in part.items()}
    if isinstance(part, list | tuple):
        children = [_cut(child, (*path, index), found) for index, child in enumerate(part)]
        return children if isinstance(part, list) else tuple(children)
    return part
