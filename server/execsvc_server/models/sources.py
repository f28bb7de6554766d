"""Turns what the operator wrote into a file on this machine."""

import os

from execsvc.errors import NotFoundError, UnavailableError, missing_extra

_HUB_PREFIX = "hf:"


def locate(source: str) -> str:
    """Return the path of `PATH` or `hf:ORG/REPO/FILE`, which may mean a download."""
    if source.startswith(_HUB_PREFIX):
        return _download(source)
    if not os.path.isfile(source):
        raise NotFoundError(f"there is no file {source}")
    return source


def _download(source: str) -> str:
    try:
        from huggingface_hub import errors, hf_hub_download
    except ImportError:
        raise missing_extra("onnx", "a model from the Hugging Face Hub") from None
    owner, repository, file = source.removeprefix(_HUB_PREFIX).split("/", 2)
    try:
        return str(hf_hub_download(f"{owner}/{repository}", file))
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError) as error:
        raise NotFoundError(f"the Hub has no {source}: {error}") from None
    except Exception as error:
        raise UnavailableError(f"cannot fetch {source}: {error}") from None
