"""A MkDocs hook that fills the Python API's page from the package's signatures and docstrings."""

import functools
import inspect
import re
from collections.abc import Iterator
from typing import Any

import execsvc

MARKER = "<!-- scripts/site/python_api.py writes the rest when the site is built. -->"
LINE_WIDTH = 88


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace(MARKER, "\n\n".join(reference())) if MARKER in markdown else markdown


def reference() -> Iterator[str]:
    public = {name: getattr(execsvc, name) for name in dir(execsvc) if not name.startswith("_")}
    classes = {name: value for name, value in public.items() if inspect.isclass(value)}
    errors = {name: kind for name, kind in classes.items() if issubclass(kind, Exception)}
    twins = {name: public[f"Async{name}"] for name in classes if f"Async{name}" in public}

    yield "## Functions"
    for name in sorted(public.keys() - classes.keys()):
        yield f"### {name}"
        yield from entry(name, public[name])
    yield "## Classes"
    for name, kind in classes.items():
        if name not in errors and kind not in twins.values():
            yield from class_entry(name, kind, twins.get(name))
            if kind is execsvc.Client:
                yield from parts_of_a_client()
    yield "## Errors and warnings"
    for name, kind in errors.items():
        yield f"### {name}"
        bases = ", ".join(f"`{base.__name__}`" for base in kind.__bases__)
        yield f"Derives from {bases}. {inspect.getdoc(kind)}"


def parts_of_a_client() -> Iterator[str]:
    """`svc.files` and `svc.kv` have classes that the package does not export."""
    with execsvc.connect("local") as svc:
        for name in ("files", "kv"):
            yield from class_entry(f"Client.{name}", type(getattr(svc, name)), None)


def class_entry(name: str, kind: type, twin: type | None) -> Iterator[str]:
    yield f"### {name}"
    yield inspect.cleandoc(kind.__doc__ or "")
    if fields := getattr(kind, "_fields", None):
        yield f"A named tuple of {listing(fields)}."
    members = members_of(kind)
    if name in ("Spec", "ProcessQueue", "QueueDataset"):  # The rest come from a client's calls.
        yield code(name, kind)
    for member, value in members.items():
        yield f"#### {name}.{member}"
        yield from entry(member, value)
    if twin:
        yield from twin_entry(f"Async{name}", members_of(twin), name, members)


def twin_entry(
    name: str, members: dict[str, Any], blocking_name: str, blocking: dict[str, Any]
) -> Iterator[str]:
    """Only what differs from the blocking class."""
    yield f"### {name}"
    yield f"[`{blocking_name}`](#{blocking_name.lower()}), for Trio and asyncio."
    if awaited := [each for each, value in members.items() if inspect.iscoroutinefunction(value)]:
        yield f"These are coroutines: {listing(awaited)}."
    if absent := [each for each in blocking if each not in members]:
        yield f"It lacks {listing(absent)}."
    for member, value in members.items():
        if member not in blocking or parameters_of(value) != parameters_of(blocking[member]):
            yield f"#### {name}.{member}"
            yield from entry(member, value)


def members_of(kind: type) -> dict[str, Any]:
    """The public methods and properties that execsvc's own classes define."""
    members = {
        name: getattr(kind, name)
        for base in kind.__mro__
        if base.__module__.startswith("execsvc")
        for name in vars(base)
        if not name.startswith("_")
    }
    return {
        name: value
        for name, value in sorted(members.items())
        if callable(value) or isinstance(value, property | functools.cached_property)
    }


def parameters_of(value: Any) -> list[str]:
    return list(inspect.signature(value).parameters) if callable(value) else []


def entry(name: str, value: Any) -> Iterator[str]:
    yield code(name, value) if callable(value) else "A property."
    yield inspect.getdoc(value) or ""


def code(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    signature = signature.replace(
        parameters=[each for each in signature.parameters.values() if each.name != "self"]
    )
    keyword = "async " if inspect.iscoroutinefunction(function) else ""
    text = plain(f"{keyword}{name}{signature}")
    if len(text) > LINE_WIDTH:
        lines = [str(each) for each in signature.parameters.values()]
        kinds = [each.kind for each in signature.parameters.values()]
        if (
            inspect.Parameter.KEYWORD_ONLY in kinds
            and inspect.Parameter.VAR_POSITIONAL not in kinds
        ):
            lines.insert(kinds.index(inspect.Parameter.KEYWORD_ONLY), "*")
        result = str(signature.replace(parameters=[])).removeprefix("(")
        text = plain(f"{keyword}{name}(\n" + "".join(f"    {line},\n" for line in lines) + result)
    return f"```python\n{text}\n```"


def plain(signature: str) -> str:
    """Without the modules of its types, which users never import."""
    return re.sub(r"\b(?:[a-z_]\w*\.)+(?=[A-Za-z_])", "", signature)


def listing(names: Any) -> str:
    return ", ".join(f"`{name}`" for name in names)
