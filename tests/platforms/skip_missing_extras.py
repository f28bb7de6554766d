"""A pytest plugin: skips what imports an extra that has no wheels for this Python."""

import sys

import pytest

MODULES = ("grpc", "huggingface_hub", "onnx", "onnxruntime", "tokenizers", "tritonclient")


class LastResort:
    def find_spec(self, name, path=None, target=None):
        if name in MODULES:
            pytest.skip(f"{name} is not installed", allow_module_level=True)


sys.meta_path.append(LastResort())
