"""Checks the roots. Unlike the other checks, this one also runs at every start."""

import logging
import os
import site
import sys
from collections.abc import Iterator
from pathlib import Path

from execsvc.errors import InvalidArgumentError
from execsvc_server.preflight.findings import Findings
from execsvc_server.settings import Settings
from execsvc_server.settings.roots import DeclaredRoot

_SECRET_FILES = ("auth_file", "inference_auth_file", "tls_cert", "tls_key", "tls_client_ca")


def check_roots(settings: Settings) -> None:
    examine_roots(settings, findings := Findings(settings))
    if findings.errors:
        raise InvalidArgumentError(findings.errors[0])
    for warning in findings.warnings:
        logging.getLogger("execsvc").warning("%s", warning)


def examine_roots(settings: Settings, findings: Findings) -> None:
    for name, declared in settings.root.items():
        with findings.about("root", name):
            if name in settings.read_root:
                raise InvalidArgumentError("that name is under read_root too")
            if _is_local_folder(declared):
                _check_no_code(declared.location)
                for what in _private_in(settings, declared.location):
                    raise InvalidArgumentError(f"it would let clients change {what}; move either")
    for name, declared in settings.read_root.items():
        with findings.about("read_root", name):
            if _is_local_folder(declared):
                for what in _private_in(settings, declared.location):
                    findings.warnings.append(f"the read_root {name} lets clients read {what}")


def _is_local_folder(declared: DeclaredRoot) -> bool:
    if not declared.is_url and not os.path.isdir(declared.location):
        raise InvalidArgumentError(f"{declared.location} is not a folder")
    return not declared.is_url


def _check_no_code(folder: str) -> None:
    packages = [*site.getsitepackages(), str(Path(__file__).parents[1])]
    for path in (*map(os.path.abspath, sys.path), *packages):
        if _lies_in(path, folder) or (path in packages and _lies_in(folder, path)):
            raise InvalidArgumentError(
                f"{folder} would let clients change code that the daemon imports ({path}); "
                "name another folder, or make this a read_root"
            )


def _private_in(settings: Settings, folder: str) -> Iterator[str]:
    paths = {name: getattr(settings, name) for name in ("data_dir", *_SECRET_FILES)}
    for what, path in (paths | {"the configuration file": settings.config_file}).items():
        if path is not None and (_lies_in(path, folder) or _lies_in(folder, path)):
            yield f"{what} ({path})"


def _lies_in(path: str, folder: str) -> bool:
    """Also if only the way to it does, since a link on that way could be replaced."""
    steps = [Path(path), *Path(path).parents]
    places = {each for step in steps for each in (step.resolve(), *step.resolve().parents)}
    return any(_is_same(place, folder) for place in places)


def _is_same(one: Path, other: str) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return one == Path(other).resolve()
