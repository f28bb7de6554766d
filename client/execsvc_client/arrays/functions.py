"""Makes a namespace's function, with its signature and docstring, from an op's record."""

import ast
import inspect
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np

from execsvc.ops.op import Op, VariadicOp
from execsvc_client.core.limits import UNLIMITED

_Parameter = inspect.Parameter


def method_for(op: Op) -> Callable[..., Any]:
    """Return a function whose first argument is the namespace."""

    def call(namespace: Any, /, *args: Any, **kwargs: Any) -> Any:
        stream = namespace._stream
        if "device" in kwargs:
            return stream._apply_on_its_device(op, args, kwargs, UNLIMITED)
        return stream._apply(op, *op.bind(args, kwargs), UNLIMITED)

    method: Callable[..., Any] = call
    if op.fields:
        method = _with_named_results(call, op)
    elif op.several and isinstance(op, VariadicOp):
        method = _allowing_no_inputs(call)
    method.__name__ = method.__qualname__ = op.name
    vars(method)["__signature__"] = signature_of(op)
    method.__doc__ = docstring_of(op)
    return method


def _with_named_results(call: Callable[..., Any], op: Op) -> Callable[..., Any]:
    results: Any = namedtuple(op.name.title().replace("_", "") + "Result", op.fields)  # type: ignore[misc]
    return lambda *args, **kwargs: results._make(call(*args, **kwargs))


def _allowing_no_inputs(call: Callable[..., Any]) -> Callable[..., Any]:
    return lambda namespace, *args, **kwargs: call(namespace, *args, **kwargs) if args else ()


def signature_of(op: Op) -> inspect.Signature:
    """Read the op's own text, since an op may bind its arguments in a way of its own."""
    definition: Any = ast.parse(f"def {op.signature}: ...").body[0]
    given = definition.args
    parameters = [_Parameter("self", _Parameter.POSITIONAL_ONLY)]
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    for argument, default in zip(given.args, defaults, strict=True):
        is_input = argument.arg in op.inputs and parameters[-1].kind is _Parameter.POSITIONAL_ONLY
        kind = _Parameter.POSITIONAL_ONLY if is_input else _Parameter.POSITIONAL_OR_KEYWORD
        parameters.append(_Parameter(argument.arg, kind, default=_value_of(default)))
    if given.vararg is not None:
        parameters.append(_Parameter(given.vararg.arg, _Parameter.VAR_POSITIONAL))
    for argument, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        value = _value_of(default)
        parameters.append(_Parameter(argument.arg, _Parameter.KEYWORD_ONLY, default=value))
    return inspect.Signature(parameters)


def _value_of(default: ast.expr | None) -> Any:
    return _Parameter.empty if default is None else ast.literal_eval(default)


def docstring_of(op: Op) -> str:
    shown = signature_of(op).parameters
    lines = [
        f"{name}: {each.kind.accepts}." for name, each in op.attributes.items() if name in shown
    ]
    if op.fields:
        lines.append(f"Returns a named tuple of {', '.join(op.fields)}.")
    return "\n\n".join(filter(None, [op.doc or _summary_from_numpy(op.name), "\n".join(lines)]))


def _summary_from_numpy(name: str) -> str:
    """An op with no words of its own computes what NumPy's function of that name does."""
    function = getattr(np, name, None) or getattr(np.linalg, name, None)
    paragraphs = (inspect.getdoc(function) or "").split("\n\n") if function else []
    # A compiled function's docstring begins with its signature.
    prose = (each for each in paragraphs if each[:1].isupper())
    return " ".join(next(prose, f"Runs the op `{name}`.").split())
