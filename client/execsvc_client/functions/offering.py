"""A function in the place of a model: in a pipe, or served."""

from collections.abc import Sequence
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc.graph import nests
from execsvc.items.spec import Spec, unpack_spec
from execsvc.serving.tensors import Arrays
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.source import LinkSource, open_link
from execsvc_client.core.streams.handles import BaseHandle, fetch
from execsvc_client.core.streams.modes import Mode, in_mode
from execsvc_client.functions.function import BaseFunction


def prepare_for_pipe(
    function: BaseFunction, spec: bytes | None, keep: Sequence[str], limits: Limits
) -> Steps[str]:
    """See that the library has it, traced for the source's spec if it can be. Return its name."""
    if function.name is None:
        raise InvalidArgumentError(
            "a pipe finds its function in the library, so it needs svc.function(fn, name=...)"
        )
    if function._python is None:
        return function.name
    example = None if spec is None else _example_of(unpack_spec(spec), keep)
    if example is None and not function.signatures:
        raise InvalidArgumentError(
            f"function {function.name!r} has not been traced, and the source has no spec of whole "
            "shapes to trace it from; give the source one, or call function.trace(item) first"
        )
    yield from function._register_all(limits)
    if example is not None:
        yield from function._register((example,), {}, limits)
    return function.name


def copy_to(function: BaseFunction, worker: LinkSource, limits: Limits) -> Steps[None]:
    """Put its signatures into another worker's library too."""
    yield from open_link(worker, limits)
    own, facts = function._new_stream(), function._listed() | {"copy": False}
    for traced in list(function._traced.values()):
        if not traced.is_spoilt:
            sent = traced.send(own._another(worker), facts)
            if error := (yield from sent.lane.sync(sent.lane.submitted, limits, limits)):
                raise error


def infer(function: BaseFunction, inputs: Arrays) -> Steps[Any]:
    """Run it on a batch. That defines the signature, which the daemon then runs by itself."""
    stream = function._new_stream()
    stream._lane.private = True
    with in_mode(Mode()):
        outputs = function._run(stream, (inputs,), {}, UNLIMITED)
    if not isinstance(outputs, dict):
        raise TypeError(f"a served function must return a dict, not {type(outputs).__name__}")
    for name, output in outputs.items():
        if isinstance(output, BaseHandle):
            outputs[name] = yield from fetch(output._remote, UNLIMITED)
    return outputs


def _example_of(spec: Any, keep: Sequence[str]) -> Any:
    """A kept field that no function could take, such as text, is left out."""
    if isinstance(spec, dict):
        spec = {key: part for key, part in spec.items() if key not in keep or _is_whole(part)}
    return spec if _is_whole(spec) else None


def _is_whole(spec: Any) -> bool:
    leaves: list[Spec] = []
    nests.flatten(spec, leaves, sort_keys=False)
    return bool(leaves) and all(
        leaf.shape is not None and None not in leaf.shape and leaf.dtype.kind not in "SUT"
        for leaf in leaves
    )
