"""Whether each model's source is there, and could be run. None is loaded or downloaded."""

import os
from collections.abc import Collection

from execsvc.errors import (
    AlreadyExistsError,
    InvalidArgumentError,
    NotFoundError,
    UnavailableError,
)
from execsvc.serving.config import ModelConfig
from execsvc_server.models.code_guard import CodeGuard
from execsvc_server.models.places import place_of
from execsvc_server.models.sources import FileSource, Plan, refuse_triton_python
from execsvc_server.models.spelling import HUB_PREFIX
from execsvc_server.preflight.findings import Findings, need_module
from execsvc_server.repository.folder import FolderSource
from execsvc_server.repository.layout import model_folders, snapshot_of
from execsvc_server.settings import Settings

_TORCH_FILES = (".pt2", ".pt", ".pth", ".ts")
_LFS_POINTER = b"version https://git-lfs"


def examine_models(settings: Settings, findings: Findings) -> Collection[str]:
    """Returns their names."""
    for name, given in settings.model.items():
        source = (
            FileSource(given) if isinstance(given, str) else FileSource(given.source, given.config)
        )
        with findings.about("model", f"[model.{name}]"):
            if source.location.startswith(HUB_PREFIX):
                _check_runner(source.location)
                _check_on_hub(source.location)
            elif (place := place_of(source.location, settings)).is_remote:
                _check_runner(place.path)
            else:
                CodeGuard(settings).check("model", place.path)
                _check_plan(FileSource(place.path, source.config).read(), findings)
    names = set(settings.model)
    for root in settings.model_repository:
        with findings.about("model_repository"):
            if not (place := place_of(root, settings)).is_remote:
                _examine_repository(place.path, names, CodeGuard(settings), findings)
    return names


def _examine_repository(root: str, names: set[str], guard: CodeGuard, findings: Findings) -> None:
    before = len(names)
    for name, path in model_folders(root).items():
        with findings.about("model_repository", f"the model {name!r}"):
            if not (snapshot := snapshot_of(path)).is_meant_as_model:
                findings.warnings += snapshot.misplaced
                continue
            if name in names:
                raise AlreadyExistsError(f"{path} has the same name as another model")
            names.add(name)
            plan = FolderSource(name, path).read()
            for file in plan.files.values():
                guard.check("model_repository", file)
            _check_plan(plan, findings)
    if len(names) == before:
        findings.warnings.append(f"there is no model in {root}; one looks like NAME/1/model.onnx")


def _check_plan(plan: Plan, findings: Findings) -> None:
    findings.warnings += plan.warnings
    for version in plan.chosen(ModelConfig.checked(plan.config)):
        _check_runner(plan.files[version])
        _check_file(plan.files[version])


def _check_runner(path: str) -> None:
    if path.lower().endswith(_TORCH_FILES):
        need_module("torch", "torch", "a PyTorch model")
    elif not path.lower().endswith(".py"):
        need_module("onnxruntime", "onnx", "an ONNX model")


def _check_file(path: str) -> None:
    with open(path, "rb") as file:
        if not os.fstat(file.fileno()).st_size:
            raise InvalidArgumentError(f"{path} is empty")
        if (start := file.read(len(_LFS_POINTER))) == _LFS_POINTER:
            raise InvalidArgumentError(f"{path} is only a pointer; run `git lfs pull`")
        if path.lower().endswith(".py"):
            refuse_triton_python(path)
            _check_syntax(start + file.read(), path)


def _check_syntax(code: bytes, path: str) -> None:
    try:
        compile(code, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"{path} is not valid Python: {error}") from None


def _check_on_hub(source: str) -> None:
    need_module("huggingface_hub", "onnx", "a model from the Hugging Face Hub")
    import huggingface_hub

    owner, repository, file = source.removeprefix(HUB_PREFIX).split("/", 2)
    try:
        cached = huggingface_hub.try_to_load_from_cache(f"{owner}/{repository}", file)
        found = isinstance(cached, str) or huggingface_hub.file_exists(
            f"{owner}/{repository}", file
        )
    except Exception as error:
        raise UnavailableError(f"cannot fetch {source}: {error}") from None
    if not found:
        raise NotFoundError(f"the Hub has no {source}")
