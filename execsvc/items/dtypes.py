"""Dtypes: from what users write, and to and from their description in a layout."""

import functools
import math
import re
import reprlib
import sys
from typing import Any

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.grammar import MAX_DEPTH, parse_shape

DType = np.dtype[Any]

SIMPLE_KINDS = "biufcSU"
"""Kinds whose equal dtypes are interchangeable, and so safe as cache keys.

Others are not: `M8[1000ms]` equals `M8[s]`, and an aligned struct equals its unaligned twin.
"""

_TYPE_STRING = re.compile(
    r"[<>|][biufcSUV][0-9]{1,10}|[<>][Mm]8(\[([1-9][0-9]{0,9})?[A-Za-z]{1,2}\])?"
)
_ML_DTYPES_NAME = re.compile(r"bfloat16|float[468]_e[0-9a-z]{3,12}|u?int[124]|b?complex32")


def as_dtype(value: object) -> DType:
    """Return the dtype that a name, a torch dtype or a NumPy dtype-like stands for."""
    if type(value) is str:
        return fresh(_named_dtype(value))
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.dtype):
        return _named_dtype(str(value).removeprefix("torch."))
    return _numpy_dtype(value)


@functools.lru_cache(maxsize=256)
def _named_dtype(name: str) -> DType:
    return _ml_dtype(name) if _ML_DTYPES_NAME.fullmatch(name) else _numpy_dtype(name)


def _numpy_dtype(value: Any) -> DType:
    try:
        # NumPy would read None as float64.
        dtype: DType | None = None if value is None else np.dtype(value)
    except (TypeError, ValueError, SyntaxError, OverflowError, KeyError):
        dtype = None
    if dtype is None:
        raise InvalidArgumentError(
            f"{reprlib.repr(value)} is not a dtype; give a name such as 'float32' or 'bfloat16', "
            "or a NumPy or torch dtype"
        )
    if dtype.subdtype is not None:
        raise InvalidArgumentError(f"the dtype {dtype} has a shape; give the shape separately")
    describe_dtype(dtype)
    return dtype


def _ml_dtype(name: str) -> DType:
    import ml_dtypes

    if not hasattr(ml_dtypes, name):
        raise InvalidArgumentError(f"ml_dtypes {ml_dtypes.__version__} has no dtype {name!r}")
    dtype: DType = np.dtype(getattr(ml_dtypes, name))
    return dtype


def is_ml_dtype(dtype: DType) -> bool:
    return dtype.type.__module__ == "ml_dtypes"


def fresh(dtype: DType) -> DType:
    """Copy a cached struct dtype, since `array.dtype.names = ...` would change it for everyone."""
    return dtype if dtype.names is None else dtype.newbyteorder("|")


def refuse_objects(dtype: DType) -> None:
    if dtype.hasobject and dtype.kind != "T":
        raise InvalidArgumentError(
            f"the dtype {dtype} holds Python objects, which are never sent; use a numeric dtype, "
            "StringDType for text, or a list of items"
        )


def describe_dtype(dtype: DType, depth: int = 0) -> Any:
    """Return a hashable description that msgpack can pack, and that tells all dtypes apart."""
    refuse_objects(dtype)
    if depth > MAX_DEPTH:
        raise InvalidArgumentError(f"a dtype is nested more than {MAX_DEPTH} deep")
    if dtype.names is not None:
        fields = tuple(_describe_field(dtype, name, depth + 1) for name in dtype.names)
        return ("struct", dtype.str, dtype.isalignedstruct, fields)
    if dtype.subdtype is not None:
        return ("subarray", describe_dtype(dtype.base, depth + 1), dtype.shape)
    if dtype.kind == "T":
        return _describe_strings(dtype)
    if dtype.type.__module__ == "numpy":
        return dtype.str
    if is_ml_dtype(dtype) and dtype.isnative and _ML_DTYPES_NAME.fullmatch(dtype.type.__name__):
        return dtype.type.__name__
    raise InvalidArgumentError(
        f"the dtype {dtype} is neither NumPy's nor one of ml_dtypes' in native byte order; "
        "convert it with astype()"
    )


def _describe_field(struct: Any, name: str, depth: int) -> tuple[Any, ...]:
    dtype, offset, *titles = struct.fields[name]
    title = titles[0] if titles else None
    if title is not None and not isinstance(title, str):
        raise InvalidArgumentError(f"the title of the field {name!r} must be a str")
    return (name, describe_dtype(dtype, depth), offset, title)


def _describe_strings(dtype: Any) -> tuple[Any, ...]:
    if not hasattr(dtype, "na_object"):
        return ("string", dtype.coerce)
    missing = dtype.na_object
    if missing is None or isinstance(missing, str):
        return ("string", dtype.coerce, missing)
    if isinstance(missing, float) and math.isnan(missing):
        # Always the same object: tuples that hold different NaNs are unequal.
        return ("string", dtype.coerce, np.nan)
    raise InvalidArgumentError(
        f"a StringDType's na_object must be None, NaN or a str, not {reprlib.repr(missing)}"
    )


def parse_dtype(described: Any) -> DType:
    """Return the dtype of an untrusted description."""
    try:
        match described:
            case ("string", bool(coerce)):
                return np.dtypes.StringDType(coerce=coerce)
            case ("string", bool(coerce), None | str() as missing):
                return np.dtypes.StringDType(coerce=coerce, na_object=missing)
            case ("string", bool(coerce), float(missing)) if math.isnan(missing):
                return np.dtypes.StringDType(coerce=coerce, na_object=np.nan)
        return _parse_fixed_size(described, 0)
    except InvalidArgumentError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(f"{reprlib.repr(described)} is not a dtype: {error}") from None


def _parse_fixed_size(described: Any, depth: int) -> DType:
    if depth > MAX_DEPTH:
        raise InvalidArgumentError(f"a dtype is nested more than {MAX_DEPTH} deep")
    match described:
        case str():
            return _parse_name(described)
        case ("struct", str(base), bool(align), [*fields]):
            return _parse_struct(_parse_name(base), align, fields, depth + 1)
        case ("subarray", element, [_, *_] as shape) if depth > 0:
            base_dtype = _parse_fixed_size(element, depth + 1)
            return np.dtype((base_dtype, parse_shape(tuple(shape), base_dtype.itemsize)))
    raise ValueError("unknown form")


@functools.lru_cache(maxsize=256)
def _parse_name(name: str) -> DType:
    if _ML_DTYPES_NAME.fullmatch(name):
        return _ml_dtype(name)
    # NumPy's own parser takes far more, including objects and Python literals.
    if not _TYPE_STRING.fullmatch(name):
        raise ValueError("expected a type string such as '<f4'")
    dtype = np.dtype(name)
    if dtype.str != name or dtype.itemsize < 0:
        raise ValueError(f"NumPy reads it as {dtype.str!r}")
    return dtype


def _parse_struct(base: DType, align: bool, fields: list[Any], depth: int) -> DType:
    if is_ml_dtype(base):
        raise ValueError("a struct's base must be one of NumPy's own types")
    form: Any = {"names": [], "formats": [], "offsets": [], "titles": [], "itemsize": base.itemsize}
    for field in fields:
        match field:
            case (str(name), described, offset, None | str() as title) if type(offset) is int:
                dtype = _parse_fixed_size(described, depth)
            case _:
                raise ValueError("a field is [name, dtype, offset, title]")
        if not 0 <= offset <= base.itemsize - dtype.itemsize:
            raise ValueError(f"the field {reprlib.repr(name)} lies outside its struct")
        form["names"].append(name)
        form["formats"].append(dtype)
        form["offsets"].append(offset)
        form["titles"].append(title)
    struct: DType = np.dtype(form, align=align)
    # NumPy can also lay fields over a number, such as the four channels of a uint32 pixel.
    return struct if base.type is np.void else np.dtype((base, struct))
