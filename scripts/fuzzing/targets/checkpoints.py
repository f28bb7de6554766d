"""Checkpoint files: headers that are changed as trees, as text and as bytes."""

import io
import json
import zipfile
from random import Random
from typing import Any

from execsvc.errors import DataLossError
from execsvc.items.dtypes import describe_dtype
from execsvc_server.checkpoints.formats import format_of
from execsvc_server.checkpoints.reading import Damaged, Source
from execsvc_server.memory.budget import Budget
from scripts.fuzzing.mutation import mutate_bytes, mutate_text, mutate_tree, pick
from scripts.fuzzing.target import Target, require

_DATA = bytes(range(24))
_TENSORS = {
    "__metadata__": {"step": "7"},
    "a": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]},
    "b": {"dtype": "BF16", "shape": [4], "data_offsets": [16, 24]},
    "c": {"dtype": "BOOL", "shape": [0, 3], "data_offsets": [24, 24]},
}
_ARRAYS = (
    {"descr": "<f4", "fortran_order": False, "shape": (2, 3)},
    {"descr": ">M8[s]", "fortran_order": True, "shape": (3, 1)},
    {
        "descr": [("a", "<i2", (2,)), ("", "|V4"), ("b", "<U1")],
        "fortran_order": False,
        "shape": (2,),
    },
)
_WORDS = ("F4", "F6_E2M3", "U8", "__metadata__", "null", "|O", "T", "|V0", "<U0", "i4,O", "(2,)u1")


def _garbled(random: Random, tree: Any, spell: Any) -> bytes:
    if (luck := random.random()) < 0.5:
        text = spell(mutate_tree(random, tree, _WORDS))
    else:
        text = spell(tree) if luck < 0.7 else mutate_text(random, spell(tree), _WORDS)
    return bytes(text.encode(errors="surrogatepass"))


def _as_json(tree: Any) -> str:
    try:
        return json.dumps(tree, default=repr)
    except TypeError:
        return repr(tree)


def _safetensors(random: Random) -> bytes:
    header = _garbled(random, _TENSORS, _as_json)
    return len(header).to_bytes(8, "little") + header + _DATA


def _npy(random: Random) -> bytes:
    header = _garbled(random, pick(random, _ARRAYS), repr)
    return b"\x93NUMPY\3\0" + len(header).to_bytes(4, "little") + header + _DATA


def _npz(random: Random) -> bytes:
    file, method = io.BytesIO(), pick(random, (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED))
    with zipfile.ZipFile(file, "w") as archive:
        for name in "ab"[: random.randint(1, 2)]:
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), _npy(random), method)
    return file.getvalue()


class Checkpoints(Target):
    def generate(self, random: Random) -> tuple[str, bytes]:
        suffix, make = pick(
            random, ((".safetensors", _safetensors), (".npy", _npy), (".npz", _npz))
        )
        data = make(random)
        return suffix, mutate_bytes(random, data) if random.random() < 0.4 else data

    def run(self, case: tuple[str, bytes]) -> None:
        suffix, data = case

        def read_at(offset: int, view: memoryview) -> int:
            return io.BytesIO(data[offset:]).readinto(view)

        try:
            contents = format_of(suffix).open(Source(len(data), read_at, Budget(2**26)))
            arrays = contents.read(list(contents.entries))
        except Damaged as fault:
            raise DataLossError(str(fault)) from None
        for name, array in arrays.items():
            require((array.dtype, array.shape) == contents.entries[name].type, "it is as listed")
            require(not array.size or array.ctypes.data % 64 == 0, "it is aligned")
            require(not array.dtype.hasobject and describe_dtype(array.dtype), "it can be sent")
