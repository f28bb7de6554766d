"""Valid items, specs and errors, for the targets to start from."""

from typing import Any

import msgpack
import numpy as np

from execsvc.items.codec import encode
from execsvc.items.spec import Spec, pack_spec
from execsvc.wire.frames import LENGTH

_STRUCT = np.dtype([("a", "<i2"), (("title", "b"), "<f4", (2,)), ("c", [("d", "S3")])], align=True)
_PIXEL = np.dtype(("<u4", [(channel, "u1") for channel in "rgba"]))
_TEXT = np.dtypes.StringDType

COLUMNS: list[Any] = [
    np.ones((2, 3), "f4"),
    np.zeros((2, 0, 3), "i8"),
    {"x": np.ones((2, 3), "f4"), "y": np.array([True, False])},
    (np.array(["a", "bc"]), [1, None], {"when": np.array([1, 2], "M8[ms]")}),
    np.zeros(2, _STRUCT),
    {"pixels": np.zeros((2, 2), _PIXEL), "names": ["a", "b"]},
    np.array([["a"], ["b"]], _TEXT()),
    (np.array(["a", None], _TEXT(na_object=None)), np.array(["", ""], _TEXT(na_object=np.nan))),
]
ITEMS: list[Any] = [
    *COLUMNS,
    [None, True, 7, 0.5, "text", b"bytes"],
    {"a": np.float16(1), "b": np.str_("hi"), "c": np.zeros(1, _STRUCT)[0], "d": ((), [], {})},
    3,
]
SPECS = [
    pack_spec(Spec("f4", (None, 3))),
    pack_spec({"x": Spec("f4", (2, 3)), "y": None}),
    pack_spec((Spec("U", None), None, {"when": Spec("M8[ms]", (2,))})),
    pack_spec(Spec(_STRUCT, (2,))),
    pack_spec([None, *(Spec(kind, ()) for kind in ("?", "i8", "f8", _TEXT(), "S"))]),
]
DTYPES = (
    *("|b1", "|u1", "<i8", ">i4", "<f2", "<f4", "<f16", "<c8", "|S0", "|S4", "<U0", "<U1", ">U2"),
    *("|V0", "|V4", "|V2147483647", "<U536870911", "|O", "<M8", "<m8[2147483647Y]", "<M8[as]"),
    *("bfloat16", "int4", "float8_e4m3fn", "float8_e9m9"),
)
ITEM_WORDS: tuple[Any, ...] = (
    *DTYPES,
    *("tuple", "list", "dict", "array", "scalar", "struct", "subarray", "string", "spec"),
    *("none", "bool", "int", "float", "str", "bytes", "any"),
    *(["string", True], ["string", False, "?"], ["subarray", "<f4", [0]], ["scalar", "<U1"]),
    ["struct", "|V0", False, []],
)


def packed_item(item: object) -> list[bytes]:
    body = encode(item)
    return [body.layout, body.tobytes()]


def frame(message: object) -> bytes:
    """Unlike `pack_frame`, it takes anything."""
    packed: bytes = msgpack.packb(message)
    return LENGTH.pack(len(packed)) + packed
