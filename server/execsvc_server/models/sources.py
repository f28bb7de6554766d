"""Where a model's files and configuration come from."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from execsvc.errors import NotFoundError, UnavailableError, UnimplementedError, missing_extra
from execsvc.serving.config import ModelConfig
from execsvc_server.models.spelling import HUB_PREFIX


@dataclass(frozen=True, slots=True)
class Plan:
    """What a source holds at one moment."""

    config: Mapping[str, Any]
    """As `ModelConfig.checked` reads it."""
    files: Mapping[int, str]
    """By version. There is at least one."""
    stamps: Mapping[int, object]
    """By version: something that differs whenever its files do."""
    warnings: Sequence[str] = ()

    def chosen(self, config: ModelConfig) -> list[int]:
        found, wanted = sorted(self.files), config.versions
        if not isinstance(wanted, tuple):
            return found if wanted == "all" else found[-wanted:]
        if missing := [version for version in wanted if version not in found]:
            raise NotFoundError(f"versions names {missing[0]}, but there are only {found}")
        return list(wanted)


class Source(Protocol):
    def read(self) -> Plan:
        """Called on a thread."""


@dataclass(frozen=True, slots=True)
class FileSource:
    """One file, as version 1."""

    location: str
    config: Mapping[str, Any] = field(default_factory=dict)

    def read(self) -> Plan:
        path = _locate(self.location)
        refuse_triton_python(path)
        status = os.stat(path)
        return Plan(self.config, {1: path}, {1: (status.st_mtime_ns, status.st_size)})


def refuse_triton_python(path: str) -> None:
    """Before it is imported, which would only fail for want of Triton's own module."""
    if not path.endswith(".py"):
        return
    try:
        with open(path, "rb") as file:
            classes = re.findall(rb"(?m)^(?:\xef\xbb\xbf)?class\s+(\w+)", file.read())
    except OSError as error:
        raise NotFoundError(f"cannot read {path}: {error.strerror}") from None
    if b"TritonPythonModel" in classes and b"Model" not in classes:
        raise UnimplementedError(
            f"{path} is written for Triton's Python backend (TritonPythonModel); execsvc needs a "
            "class Model that takes and returns a dict of arrays, as docs/moving/triton.md shows"
        )


def _locate(source: str) -> str:
    """Return the path of `PATH` or `hf:ORG/REPO/FILE`, which may mean a download."""
    if source.startswith(HUB_PREFIX):
        return _download(source)
    if os.path.isdir(source):
        raise NotFoundError(
            f"{source} is a folder; name the model's file, or serve a folder of models with "
            "--model-repository"
        )
    if not os.path.isfile(source):
        raise NotFoundError(f"there is no file {source}")
    return source


def _download(source: str) -> str:
    try:
        from huggingface_hub import errors, hf_hub_download
    except ImportError:
        raise missing_extra("onnx", "a model from the Hugging Face Hub") from None
    owner, repository, file = source.removeprefix(HUB_PREFIX).split("/", 2)
    try:
        return str(hf_hub_download(f"{owner}/{repository}", file))
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError) as error:
        raise NotFoundError(f"the Hub has no {source}: {error}") from None
    except Exception as error:
        raise UnavailableError(f"cannot fetch {source}: {error}") from None
