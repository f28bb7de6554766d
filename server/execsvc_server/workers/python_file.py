"""Loads a `model.py`, inside a worker."""

import importlib.util
import inspect
import logging
import os
import sys
from importlib import machinery
from types import CodeType, ModuleType
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc.serving.signature import Signature
from execsvc_client.hosting.failures import describe, log_failure
from execsvc_client.hosting.objects import signature_of


def load_python(path: str, config: dict[str, Any]) -> tuple[object, Signature]:
    name = config["name"]
    try:
        kind: Any = getattr(_import(path), "Model", None)
        model = _construct(kind, config) if callable(kind) else None
    except (Exception, SystemExit) as failure:
        log_failure(name, failure, logging.ERROR)
        raise InvalidArgumentError(f"{path} raised {describe(failure)}") from None
    if not callable(kind):
        raise InvalidArgumentError(f"{path} has no class named Model")
    try:
        return model, signature_of(model)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{path}: {error}") from None


def _construct(kind: Any, config: dict[str, Any]) -> object:
    return kind(config) if _takes(kind, config) else kind()


def _takes(kind: Any, config: dict[str, Any]) -> bool:
    if kind.__init__ is object.__init__ and kind.__new__ is object.__new__:
        return False  # Whatever the signature of its metaclass says.
    try:
        inspect.signature(kind).bind(config)
    except TypeError:
        return False
    except ValueError:
        pass  # A built-in base has no signature.
    return True


class _UncachedLoader(machinery.SourceFileLoader):
    """Bytecode is judged by size and whole seconds, and so would hide a quick edit from a reload.

    Writing it would also change the model's folder, which may be watched.
    """

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def _import(path: str) -> ModuleType:
    folder, file = os.path.split(path)
    _import_afresh_from(folder)
    name = os.path.splitext(file)[0]
    if name in sys.modules or name in sys.stdlib_module_names or not name.isidentifier():
        name = "execsvc_model"
    loader = _UncachedLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _import_afresh_from(folder: str) -> None:
    make_finder = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_UncachedLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )

    def find_in(path: str) -> Any:
        # The folder may hold a virtual environment, which needs its bytecode to start quickly.
        inside = (path + os.sep).startswith(os.path.join(folder, ""))
        if not inside or "-packages" in path[len(folder) :]:
            raise ImportError(path)
        return make_finder(path)

    sys.path_hooks.insert(0, find_in)
    sys.path_importer_cache.pop(folder, None)
    sys.path.insert(0, folder)
