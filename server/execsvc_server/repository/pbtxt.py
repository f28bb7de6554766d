"""Reads config.pbtxt."""

import functools
import importlib.util
import os
import re
from typing import Any

from execsvc.checks import nearest_word
from execsvc.errors import InvalidArgumentError, missing_extra
from execsvc_server.repository.triton_config import Translation, translate
from execsvc_server.repository.triton_fields import BadField
from execsvc_server.settings.config_file import line_of, read_text, refusal


def read_pbtxt(path: str, name: str) -> Translation:
    text = read_text(path)
    fields = _parse(text, path)
    # Protobuf cannot tell a 0 that was written, which turns batching off, from none.
    if line_of(text, ["max_batch_size"]) is not None:
        fields.setdefault("max_batch_size", 0)
    try:
        found = translate(fields)
        if found.name not in ("", name):
            raise BadField(("name",), f"is {found.name!r:.80}, but the folder is named {name!r}")
    except BadField as error:
        raise refusal(path, line_of(text, error.path), str(error)) from None
    found.warnings = [f"{path}: {warning}" for warning in found.warnings]
    return found


def _parse(text: str, path: str) -> dict[str, Any]:
    try:
        from google.protobuf import json_format, text_format

        message = _schema().ModelConfig()
    except ImportError:
        raise missing_extra("onnx", f"reading {path}") from None
    try:
        text_format.Parse(text, message)
    except text_format.ParseError as error:
        raise _syntax_error(text, path, error) from None
    except ValueError as error:
        raise refusal(path, None, str(error)) from None
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def _syntax_error(text: str, path: str, error: Any) -> InvalidArgumentError:
    cause = re.sub(r"^\d+:\d+ : ", "", str(error))
    if unknown := re.search(r'type "inference\.([\w.]+)" has no field named "(\w+)"', cause):
        message = functools.reduce(getattr, unknown[1].split("."), _schema())
        known = list(message.DESCRIPTOR.fields_by_name)
        if nearest := nearest_word(unknown[2], known):
            cause = f"{cause.rstrip('.')}; did you mean {nearest}?"
    return refusal(path, error.GetLine() or len(text.splitlines()), cause[:400])


@functools.cache
def _schema() -> Any:
    """Loaded by its path, since importing tritonclient.grpc would need grpcio."""
    package = importlib.util.find_spec("tritonclient")
    if package is None or package.origin is None:
        raise ImportError("tritonclient")
    path = os.path.join(os.path.dirname(package.origin), "grpc", "model_config_pb2.py")
    spec = importlib.util.spec_from_file_location("model_config_pb2", path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
