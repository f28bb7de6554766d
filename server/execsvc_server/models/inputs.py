"""Checks a request against a model's inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.items.leafspec import Spec, leaf_matches


def check_inputs(model: str, specs: Mapping[str, Spec], given: Any) -> dict[str, NDArray[Any]]:
    expected = ", ".join(map(repr, specs))
    if not isinstance(given, dict):
        raise InvalidArgumentError(
            f"model {model!r} takes a dict with the inputs {expected}, not {type(given).__name__}"
        )
    if missing := [name for name in specs if name not in given]:
        raise InvalidArgumentError(
            f"model {model!r} is missing the input {missing[0]!r}; it takes {expected}"
        )
    if extra := [name for name in given if name not in specs]:
        raise InvalidArgumentError(
            f"model {model!r} has no input {extra[0]!r:.80}; it takes {expected}"
        )
    return {name: _check_input(model, name, spec, given[name]) for name, spec in specs.items()}


def _check_input(model: str, name: str, spec: Spec, value: Any) -> NDArray[Any]:
    if isinstance(value, list) and all(isinstance(text, str) for text in value):
        value = np.array(value, np.dtypes.StringDType())
    if not isinstance(value, np.ndarray | np.generic):
        got = f"a {type(value).__name__}; pass an array"
    elif _matches(spec, array := np.asarray(value)):
        return array
    else:
        got = f"{array.dtype} of shape {array.shape}; nothing is cast or reshaped"
    raise InvalidArgumentError(f"input {name!r} of model {model!r} must be {spec}, but it is {got}")


def _matches(spec: Spec, array: NDArray[Any]) -> bool:
    # The runtime takes text of any width for a string input.
    is_text = spec.dtype.kind == "T" and array.dtype.kind in "TU"
    return leaf_matches(spec, ArrayType(spec.dtype if is_text else array.dtype, array.shape))
