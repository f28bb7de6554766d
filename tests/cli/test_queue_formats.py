"""Items on their way through files: `get`, then `put`."""

import io
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings

from execsvc.items.codec import encode
from support.item_strategies import assert_same, items

ARRAY = np.arange(6, dtype=">i2").reshape(2, 3)
PLAIN = {"a": [1, 2.0, None, True], "t": ("é\0", b"\xff"), "x": -np.inf, "tag": {"$tuple": [1]}}


def npy(*arrays, **options):
    file = io.BytesIO()
    for array in arrays:
        np.save(file, array, **options)
    return file.getvalue()


def npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def through_a_file(cli, queue, item, path):
    queue.enqueue(item)
    sent = queue.peek()[0].item
    assert cli("get", queue.name, path, "--force").text == f"wrote {path}\n"
    assert queue.size() == 0
    assert "accepted 1 item" in cli("put", queue.name, path).text
    received = queue.dequeue(timeout=0)
    assert encode(received).layout == encode(sent).layout
    assert_same(received, sent)


@pytest.mark.slow
@settings(max_examples=30)
@given(item=items)
def test_any_item_comes_back_from_an_npz_file(cli, client, name, item):
    through_a_file(cli, client.queue(name), item, "item.npz")


@pytest.mark.parametrize(
    ("path", "item"),
    [
        ("a.npy", ARRAY),
        ("A.NPY", np.zeros((0, 2), [("名", "f4"), ("when", "M8[s]")])),
        ("a.json", PLAIN),
        ("a.Json", float("nan")),
        ("A.NPZ", PLAIN),
        ("a.npz", {"a/b": ARRAY, "a": {"b": ARRAY + 1}, "__item__": ARRAY + 2, "": ARRAY + 3}),
        ("a.npz", {"x": ARRAY, "x.npy": ARRAY + 1}),
        ("a.npz", {"$array": ARRAY}),
        ("a.npz", [np.ones(2, ml_dtypes.bfloat16), ml_dtypes.float8_e5m2(2), np.float64(1)]),
        ("a.npz", np.array([["a\0", None]], np.dtypes.StringDType(na_object=None))),
        ("a.npz", np.ones((), np.dtype("u1, i8", align=True))),
        ("a.npz", {}),
    ],
)
def test_awkward_items_come_back(cli, client, name, path, item):
    through_a_file(cli, client.queue(name), item, path)


def test_numpy_reads_what_get_writes(cli, client, name):
    queue = client.queue(name)
    for item in (ARRAY, {"x": ARRAY, "layer/0": ARRAY}, {"in": {"x": ARRAY}, "camera": 3}):
        queue.enqueue(item)
    assert cli("get", name, "a.npy").text and cli("get", name, "{n}.npz", "-n", 2).text

    np.testing.assert_array_equal(np.load("a.npy"), ARRAY, strict=True)
    with np.load("000000.npz") as flat, np.load("000001.npz") as nested:
        assert flat.files == ["x", "layer/0"]
        np.testing.assert_array_equal(nested["in/x"], ARRAY, strict=True)
        assert nested["__item__"].item() == b'{"in": {"x": {"$array": "in/x"}}, "camera": 3}'


def test_keys_do_not_become_paths_outside_the_archive(cli, client, name):
    through_a_file(cli, client.queue(name), {"../up": ARRAY, "/root": ARRAY}, "a.npz")
    with zipfile.ZipFile("a.npz") as archive:
        assert archive.namelist() == ["__/up.npy", "root.npy", "__item__.npy"]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (npy(np.asfortranarray(ARRAY), ARRAY[0]), [ARRAY, ARRAY[0]]),
        (npz(np.savez_compressed, x=ARRAY), [{"x": ARRAY}]),
        (b'{\n "a": 1\n}\n\n[NaN]\n"b"', [{"a": 1}, [np.nan], "b"]),
        ('"é"\r\n2\r\n'.encode("utf-8-sig"), ["é", 2]),
        ('"é"\r\n2\r\n'.encode("utf-16"), ["é", 2]),
        (b"", []),
    ],
    ids=["two arrays", "compressed", "JSON values", "BOM", "UTF-16", "nothing"],
)
def test_standard_input_is_told_by_its_content(cli, client, name, data, expected):
    queue = client.queue(name)
    assert cli("put", name, "-", "--json", stdin=data).json["accepted"] == len(expected)
    queue.close()
    assert repr(list(queue)) == repr(expected)


BAD_FILES = {
    "objects.npy": (npy(np.array([{}]), allow_pickle=True), "pickled"),
    "objects.npz": (npz(x=np.array([{}])), "pickled"),
    "short.npy": (npy(ARRAY)[:-1], "as npy"),
    "long.npy": (npy(ARRAY) + b"trailing bytes", "as npy"),
    "short.npz": (npz(x=ARRAY)[:-30], "as npz"),
    "flipped.npz": (npz(x=np.frombuffer(b"abcd", "u1")).replace(b"abcd", b"abce"), "CRC"),
    "lacking.npz": (npz(__item__=np.array(b'{"$array": "x"}')), "lacks"),
    "extra.npz": (npz(__item__=np.array(b"1"), x=ARRAY), "no place"),
    "text.npy": (b"1\n", "despite its name"),
    "empty.npy": (b"", "empty"),
    "table.csv": (b"1\n2\n", "not a .npy"),
    "broken.jsonl": (b"1\n{oops}\n", "line 2"),
    "date.json": (b"2024-01-02", "one value on a line"),
    "twice.json": (b'{"a": 1, "a": 2}', "'a' twice"),
    "latin.json": ('"é"'.encode("latin-1"), "UTF-8"),
    "tag.json": (b'{"$tuple": 3}', "not a valid $tuple"),
    "huge.json": (b"1" * 30, "did not go in"),
    "deep.json": (b"[" * 100_000, "as json"),
}


@pytest.mark.parametrize("path", BAD_FILES)
def test_a_bad_file_is_named_and_puts_nothing(cli, client, name, path):
    data, reason = BAD_FILES[path]
    Path(path).write_bytes(data)
    queue = client.queue(name)
    error = cli("put", name, path).error
    assert path in error and reason in error
    assert queue.size() == 0
