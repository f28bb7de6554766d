"""Damaged files and wrong arguments."""

import io
import json
import struct
import warnings
import zipfile

import ml_dtypes
import numpy as np
import pytest
from numpy.lib import format as npy_format

import execsvc
from execsvc import DataLossError, InvalidArgumentError, NotFoundError, PermissionDeniedError

ONE = np.ones(1)


def entry(begin, end, shape=None, dtype="U8"):
    return {"dtype": dtype, "shape": shape or [end - begin], "data_offsets": [begin, end]}


def tensors(header, nbytes=0):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(nbytes)


def npy(shape, nbytes, descr="|u1"):
    file = io.BytesIO()
    npy_format.write_array_header_1_0(
        file, {"descr": descr, "fortran_order": False, "shape": shape}
    )
    return file.getvalue() + bytes(nbytes)


def npz(*members, method=zipfile.ZIP_STORED, **claims):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive, warnings.catch_warnings(action="ignore"):
        for name, data in members:
            archive.writestr(name, data)
        for field, value in claims.items():
            setattr(archive.filelist[-1], field, value)
    return file.getvalue()


TWICE = b'{"a":%s,"\\u0061":%s}' % ((json.dumps(entry(0, 0)).encode(),) * 2)
SMALL = ("a.npy", npy((4,), 4))
LIES = [
    ("safetensors", "has 0 bytes", b""),
    ("safetensors", "header claims", struct.pack("<Q", 2**60) + b"{}"),
    ("safetensors", "Git LFS pointer", b"version https://git-lfs.github.com/spec/v1\nsize 3\n"),
    ("safetensors", "the most is", tensors(b"{}" + b" " * 2**24)),
    ("safetensors", "truncated", tensors({"a": entry(0, 2**40)}, 8)),
    ("safetensors", "to spare", tensors({"a": entry(0, 4)}, 8)),
    ("safetensors", "overlaps", tensors({"a": entry(0, 4), "b": entry(2, 6)}, 6)),
    ("safetensors", "hole", tensors({"a": entry(0, 4), "b": entry(6, 8)}, 8)),
    ("safetensors", "does not fill", tensors({"a": entry(0, 4, [2**30])}, 4)),
    ("safetensors", "too large", tensors({"a": entry(0, 0, [0, 2**62, 4])})),
    ("safetensors", "not a shape", tensors({"a": entry(0, 4, [-2, -2])}, 4)),
    ("safetensors", "in order", tensors({"a": entry(4, 0, [4])}, 4)),
    ("safetensors", "no dtype", tensors({"a": entry(0, 8, [1], "O")}, 8)),
    ("safetensors", "twice", tensors(TWICE)),
    ("safetensors", "at most 4096", tensors(b'{"a":' + b"[" * 10**6)),
    ("safetensors", "a string", tensors({"__metadata__": {"a": 1}})),
    ("safetensors", "valid string", tensors({"\ud800": entry(0, 0)})),
    ("safetensors", "65536 keys", tensors({"__metadata__": dict.fromkeys(range(2**16 + 1), "")})),
    ("npy", "does not begin", b"\x80\x04 a pickle"),
    ("npy", "truncated", npy((2**40,), 8)),
    ("npy", "never loaded", npy((1,), 8, "|O")),
    ("npy", "never loaded", npy((1,), 8, [("a", "|O")])),
    ("npy", "header claims", b"\x93NUMPY\2\0\xff\xff\xff\xff"),
    ("npz", "zip directory", npz(SMALL)[:-9]),
    ("npz", "two arrays", npz(SMALL, SMALL)),
    ("npz", "overlaps", npz(SMALL, ("b.npy", SMALL[1]), header_offset=0)),
    ("npz", "truncated", npz(("a.npy", npy((2**40,), 8)))),
    ("npz", "cannot hold", npz(SMALL, method=zipfile.ZIP_DEFLATED, file_size=2**40)),
    ("npz", "nor deflated", npz(SMALL, method=zipfile.ZIP_BZIP2)),
    ("npz", "never loaded", npz(("a.npy", npy((1,), 8, "|O")))),
    ("npz", "CRC", npz(("a.npy", npy((9999,), 9999)), CRC=1)),
]


@pytest.mark.parametrize(
    ("suffix", "why", "data"), LIES, ids=[f"{suffix}-{why}" for suffix, why, _ in LIES]
)
def test_a_file_that_lies_is_refused(s, folder, suffix, why, data):
    (folder / f"a.{suffix}").write_bytes(data)
    with pytest.raises(DataLossError, match=why) as raised:
        s.load(folder(f"a.{suffix}")).result()
    assert folder(f"a.{suffix}") in str(raised.value)
    with pytest.raises(DataLossError):
        s.sync()


@pytest.mark.slow
def test_a_checkpoint_over_max_memory_is_refused_though_a_part_of_it_loads(folder):
    member = ("a.npy", npy((2**25,), 2**25))
    (folder / "a.npz").write_bytes(npz(member, ("b.npy", SMALL[1]), method=zipfile.ZIP_DEFLATED))
    with execsvc.connect("local", root={"data": str(folder.top)}, max_memory="16MiB") as svc:
        s = svc.stream()
        assert s.load(folder("a.npz"), names=["b"])["b"].result().shape == (4,)
        s.load(folder("a.npz"))
        with pytest.raises(
            execsvc.ResourceExhaustedError, match=r"loading the checkpoint needs .* max_memory"
        ):
            s.sync()


MISTAKES = [
    (InvalidArgumentError, "pickle", lambda s, at: s.load(at("a.pt"))),
    (NotFoundError, "no such file", lambda s, at: s.load(at("absent.npy"))),
    (NotFoundError, "makedirs", lambda s, at: s.save(at("absent/a.npy"), ONE)),
    (NotFoundError, "named 'x'; it has 'w'", lambda s, at: s.load(at("a.npz"), names=["x"])),
    (InvalidArgumentError, "list of str", lambda s, at: s.load(at("a.npz"), names="w")),
    (InvalidArgumentError, "names=", lambda s, at: s.load(at("a.npy"), names=["w"])),
    (InvalidArgumentError, "must be a str", lambda s, at: s.load(3)),
    (PermissionDeniedError, "refused", lambda s, at: s.load(at("../a.npy"))),
    (PermissionDeniedError, "read_root", lambda s, at: s.save("fixed/a.npy", ONE)),
    (InvalidArgumentError, "one array", lambda s, at: s.save(at("a.npy"), {"w": ONE})),
    (InvalidArgumentError, "holds one", lambda s, at: s.save(at("a.npy"), {})),
    (InvalidArgumentError, "pass a dict", lambda s, at: s.save(at("a.npz"), ONE)),
    (InvalidArgumentError, "flat dict", lambda s, at: s.save(at("a.npz"), {"a": {"b": ONE}})),
    (InvalidArgumentError, "only arrays", lambda s, at: s.save(at("a.npz"), {"a": s.tensor({})})),
    (InvalidArgumentError, "relative", lambda s, at: s.save(at("a.npz"), {"../w": ONE})),
    (InvalidArgumentError, "metadata=", lambda s, at: s.save(at("a.npz"), {}, metadata={})),
    (InvalidArgumentError, "str to str", lambda s, at: s.save(at("a.npz"), {}, metadata={"a": 1})),
    (InvalidArgumentError, "no dtype", lambda s, at: s.save(at("a.safetensors"), {"w": ["a"]})),
    (
        InvalidArgumentError,
        "no name for the dtype bfloat16",
        lambda s, at: s.save(at("a.npz"), {"w": ONE.astype(ml_dtypes.bfloat16)}),
    ),
]


@pytest.mark.parametrize(("error", "why", "call"), MISTAKES, ids=[why for _, why, _ in MISTAKES])
def test_a_mistake_is_named_and_changes_nothing(s, folder, error, why, call):
    def attempt():
        call(s, folder)
        s.sync()

    np.savez(folder / "a.npz", w=ONE)
    before = (folder / "a.npz").read_bytes()
    with pytest.raises(error, match=why):
        attempt()
    assert [each.read_bytes() for each in folder.path.iterdir()] == [before]
    assert not folder.staged()
