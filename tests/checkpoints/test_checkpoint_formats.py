"""What is saved is what safetensors and NumPy read, and the other way round."""

import json
import struct

import ml_dtypes
import numpy as np
import pytest

import execsvc
from support.waiting import eventually

safetensors = pytest.importorskip("safetensors", "0.8")  # Older ones lack some dtypes.
safetensors_numpy = pytest.importorskip("safetensors.numpy")

PLAIN = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8"]
NARROW = {
    "bfloat16": "BF16",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2": "F8_E5M2",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
}
ARRAYS = {
    **{dtype: np.arange(6).reshape(2, 3).astype(dtype) for dtype in PLAIN},
    "scalar": np.array(2.5, np.float32),
    "empty": np.zeros((3, 0), np.int16),
    'layer/é "quoted"': np.ones(3),
}
NUMPY_ONLY = {
    "big": np.arange(4, dtype=">f8"),
    "fortran": np.asfortranarray(np.arange(12).reshape(3, 4)),
    "text": np.array(["a", "bcd"]),
    "dates": np.array(["2020-01-01"], "M8[D]"),
    "struct": np.array([(1, 2.0)], np.dtype([("名", "u1"), ("b", "f8")])),
    "wide": np.array([1j]),
}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


def test_the_library_reads_what_is_saved(s, folder):
    s.save(folder("a.SafeTensors"), ARRAYS, metadata={"step": "7"}).result()
    assert_same(safetensors_numpy.load_file(folder / "a.SafeTensors"), ARRAYS)
    with safetensors.safe_open(folder / "a.SafeTensors", "np") as file:
        assert file.metadata() == {"step": "7"}
    assert list(s.load(folder("a.SafeTensors")).result()) == list(ARRAYS)


def test_what_the_library_saved_is_loaded(s, folder):
    safetensors_numpy.save_file(ARRAYS, folder / "a.safetensors", {"step": "7"})
    loaded = s.load(folder("a.safetensors"))
    assert_same(loaded.result(), ARRAYS)
    assert (loaded["f4"] + 1).result().sum() == 21
    some = s.load(folder("a.safetensors"), names=["scalar"], metadata=True).result()
    assert some == {"scalar": 2.5, "__metadata__": {"step": "7"}}


def test_narrow_floats_keep_their_bits(s, folder):
    arrays = {name: np.array([0.5, 1, 2]).astype(getattr(ml_dtypes, name)) for name in NARROW}
    s.save(folder("a.safetensors"), arrays).result()
    for name, read in safetensors.deserialize((folder / "a.safetensors").read_bytes()):
        assert (read["dtype"], read["data"]) == (NARROW[name], arrays[name].tobytes())
    assert_same(s.load(folder("a.safetensors")).result(), arrays)


@pytest.mark.slow
def test_narrow_floats_mean_what_they_do_in_torch(s, folder):
    torch, library = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    values, names = [0.5, 1, 2], list(NARROW)[:-1]
    tensors = {name: torch.tensor(values).to(getattr(torch, name)) for name in names}
    library.save_file(tensors, folder / "a.safetensors")
    loaded = s.load(folder("a.safetensors"))
    assert all(each.astype("f4").tolist() == values for each in loaded.result().values())
    s.save(folder("b.safetensors"), loaded).result()
    for name, tensor in library.load_file(folder / "b.safetensors").items():
        assert (tensor.dtype, tensor.float().tolist()) == (tensors[name].dtype, values)


def test_elements_that_share_bytes_load_as_those_bytes(s, folder):
    header = json.dumps({"w": {"dtype": "F4", "shape": [2, 2], "data_offsets": [0, 2]}}).encode()
    (folder / "a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + b"\x12\x34")
    assert s.load(folder("a.safetensors"))["w"].result().tolist() == [0x12, 0x34]


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_npz_agrees_with_numpy(s, folder, compress):
    arrays = ARRAYS | NUMPY_ONLY
    s.save(folder("ours.NPZ"), arrays, compress=compress).result()
    with np.load(folder / "ours.NPZ") as read:
        assert_same(dict(read), arrays)
    (np.savez_compressed if compress else np.savez)(folder / "theirs.npz", **arrays)
    assert_same(s.load(folder("theirs.npz")).result(), arrays)
    assert_same(s.load(folder("ours.NPZ"), names=["big"]).result(), {"big": arrays["big"]})


@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_npy_agrees_with_numpy(s, folder):
    for array in (ARRAYS | NUMPY_ONLY).values():
        s.save(folder("ours.npy"), s.tensor(array)).result()
        np.testing.assert_array_equal(np.load(folder / "ours.npy"), array, strict=True)
        np.save(folder / "theirs.npy", array)
        np.testing.assert_array_equal(s.load(folder("theirs.npy")).result(), array, strict=True)


@pytest.mark.parametrize("name", ["a.safetensors", "a.npz"])
def test_large_arrays_of_any_layout_are_saved_by_value(s, folder, name):
    array = np.arange(2 * 1500 * 1500, dtype=np.float32).reshape(2, 1500, 1500)
    x = s.tensor(array)
    s.save(folder(name), {"T": x.T, "back": x[:, ::-2], "big": array.astype(">f4")})
    loaded = s.load(folder(name)).result()
    assert np.array_equal(loaded["T"], array.T)
    assert np.array_equal(loaded["back"], array[:, ::-2])
    assert np.array_equal(loaded["big"], array)


def test_a_loaded_checkpoint_is_saved_again_with_its_metadata(s, folder):
    s.save(folder("a.safetensors"), {"n": 3}, metadata={"by": "me"})
    s.save(folder("b.safetensors"), s.load(folder("a.safetensors"), metadata=True))
    loaded = s.load(folder("b.safetensors"), metadata=True).result()
    assert loaded == {"n": 3, "__metadata__": {"by": "me"}}


@pytest.mark.parametrize("name", ["a.safetensors", "a.npz"])
def test_a_checkpoint_may_be_empty(s, folder, name):
    s.save(folder(name), {})
    assert s.load(folder(name)).result() == {}


def test_loaded_arrays_outlive_their_file_and_are_freed_one_by_one(svc, s, folder):
    def used():
        return svc.stats()["memory"]["used"]

    arrays = {"kept": np.ones(2**23, "u1"), "dropped": np.ones(2**26, "u1")}
    safetensors_numpy.save_file(arrays, folder / "a.safetensors")
    loaded = s.load(folder("a.safetensors"))
    kept = loaded["kept"]
    s.sync()
    assert used() > 2**26
    (folder / "a.safetensors").write_bytes(b"")
    del loaded
    eventually(lambda: 2**23 < used() < 2**26, describe=used)
    assert kept.result().all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "device",
    ["cpu:1", *(pytest.param(f"{n}:cpu:0", marks=pytest.mark.slow) for n in ("torch", "jax"))],
)
def test_a_stream_with_a_device_loads_there_and_saves_from_there(folder, device):
    if device != "cpu:1":
        pytest.importorskip(device.partition(":")[0])
    with execsvc.connect("local", root={"data": str(folder.top)}, cpu_devices=2) as svc:
        s = svc.stream(device=device, placement="explicit")
        s.save(folder("a.safetensors"), {"w": s.tensor(np.ones((2, 3), "f4")).T * 2})
        loaded = s.load(folder("a.safetensors"))
        w = loaded["w"]
        assert w.device == device
        s.save(folder("b.npz"), loaded)
        s.save(folder("w.npy"), w + w)
        assert s.load(folder("w.npy")).result().tolist() == [[4, 4]] * 3
        assert s.load(folder("b.npz"))["w"].result().tolist() == [[2, 2]] * 3


async def test_the_async_face_saves_loads_and_restores(rooted, folder, name):
    async with execsvc.aconnect(rooted.tcp) as svc:
        s, v = svc.stream(), await svc.variable(name, np.zeros(2))
        s.save(folder("a.npz"), {name: np.ones(2)})
        s.restore(folder("a.npz"), [v])
        assert (await s.load(folder("a.npz"))[name].result()).tolist() == [1, 1]
        assert (await s.read(v).result()).tolist() == [1, 1]


@pytest.mark.slow
def test_a_public_checkpoint_survives_the_round_trip(s, folder):
    from support.hub import fetch_or_skip

    (path,) = fetch_or_skip("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    with open(path, "rb") as file:
        (folder / "a.safetensors").write_bytes(file.read())
    expected, loaded = safetensors_numpy.load_file(path), s.load(folder("a.safetensors"))
    assert_same(loaded.result(), expected)
    s.save(folder("b.safetensors"), loaded).result()
    assert_same(safetensors_numpy.load_file(folder / "b.safetensors"), expected)


@pytest.mark.slow
def test_a_bucket_holds_checkpoints_too(start_daemon):
    pytest.importorskip("moto")
    from support.s3 import S3Server

    arrays = ARRAYS | {"long": np.arange(2**21)}
    with S3Server() as s3:
        bucket = s3.new_bucket()
        daemon = start_daemon("--root", f"d=s3://{bucket}/p", env=s3.env)
        with execsvc.connect(daemon.unix) as svc, svc.stream() as s:
            for path in ("d/a.npz", "d/a.safetensors"):
                s.save(path, {"old": np.ones(1)})
                assert list(s.load(path).result()) == ["old"]
                s.save(path, arrays)
                assert_same(s.load(path).result(), arrays)
        assert_same(safetensors_numpy.load(s3.get(bucket, "p/a.safetensors")), arrays)
