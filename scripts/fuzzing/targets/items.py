"""Layouts, bodies, batches and specs. What the daemon's check accepts, a client can decode."""

from collections.abc import Callable
from random import Random
from typing import Any

import msgpack

from execsvc.errors import Error
from execsvc.items.batches import encode_batch, row_spans, stack_items
from execsvc.items.codec import decode, decode_read_only, encode
from execsvc.items.layout import parse_layout
from execsvc.items.spec import check_spec, pack_spec, unpack_spec
from scripts.fuzzing.mutation import change_one, mutate_bytes, mutate_packed, pick
from scripts.fuzzing.samples import COLUMNS, DTYPES, ITEM_WORDS, ITEMS, SPECS, packed_item
from scripts.fuzzing.target import Broken, Target

_ITEMS = [packed_item(item) for item in ITEMS]
_BATCHES = [(each.layout, each.tobytes(), each.count) for each in map(encode_batch, COLUMNS)]
_PADS = (None, None, 0, -1, 0.5, "", b"x", True)
_SIZES = (0, 0, 1, 1, 2, 3, 2**40)
_MOST_FITTED_BYTES = 4096


def _item(layout: bytes, body: bytes) -> None:
    parse_layout(layout).check(body)
    try:
        encode(decode(layout, body)).tobytes()
        decode_read_only(layout, body)
    except Error as error:
        raise Broken("an item passed its check, but cannot be decoded and sent on") from error


def _batch(layout: bytes, body: bytes, count: int) -> None:
    spans = row_spans(parse_layout(layout), body, count)
    for start, nbytes in spans[:2]:
        _item(layout, body[start : start + nbytes])


def _stack(items: list[tuple[bytes, bytes]], pad: object) -> None:
    stack_items(items, pad)


def _spec(spec: bytes, layout: bytes) -> None:
    pack_spec(unpack_spec(spec))
    check_spec(spec, layout)


_RUNS: dict[str, Callable[..., None]] = {
    "item": _item,
    "batch": _batch,
    "stack": _stack,
    "spec": _spec,
}


class Items(Target):
    def generate(self, random: Random) -> tuple[Any, ...]:
        layout, body = pick(random, _ITEMS)
        match random.randrange(12):
            case 0:
                return "spec", mutate_packed(random, pick(random, SPECS), ITEM_WORDS), layout
            case 1:
                changed = _changed(random, layout, body)
                other = pick(random, ((layout, body), changed, _changed(random, layout, body)))
                return "stack", [other, changed], pick(random, _PADS)
            case 2:
                rows = [_array(random, dtype) for dtype in [pick(random, DTYPES)] * 2]
                return "stack", rows, pick(random, _PADS)
            case 3:
                return "item", *_array(random, pick(random, DTYPES))
            case 4:
                return "batch", *_changed_batch(random, *pick(random, _BATCHES))
        return "item", *_changed(random, layout, body)

    def run(self, case: tuple[Any, ...]) -> None:
        _RUNS[case[0]](*case[1:])


def _changed_batch(random: Random, layout: bytes, body: bytes, count: int) -> tuple[Any, ...]:
    match random.randrange(3):
        case 0:
            return mutate_packed(random, layout, ITEM_WORDS), body, count
        case 1:
            return layout, mutate_bytes(random, body), count
    return layout, body, change_one(random, count, ITEM_WORDS)


def _array(random: Random, dtype: str) -> tuple[bytes, bytes]:
    """Shapes with a zero in them can be vast and yet take no bytes."""
    layout = msgpack.packb(["array", dtype, [pick(random, _SIZES), pick(random, _SIZES)]])
    return layout, _fitted(random, layout, b"")


def _changed(random: Random, layout: bytes, body: bytes) -> tuple[bytes, bytes]:
    start = parse_layout(layout).array_bytes
    arrays, values = body[:start], body[start:]
    if random.random() < 0.3:
        if values and random.random() < 0.7:
            return layout, arrays + mutate_packed(random, values, ITEM_WORDS)
        return layout, mutate_bytes(random, body)
    layout = mutate_packed(random, layout, ITEM_WORDS)
    return layout, _fitted(random, layout, arrays) + values


def _fitted(random: Random, layout: bytes, arrays: bytes) -> bytes:
    """Give the body the length that its new layout needs, or few would get past that check."""
    try:
        needed = parse_layout(layout).array_bytes
    except Exception:  # The run meets it again, and judges it.
        return arrays
    if needed > _MOST_FITTED_BYTES:
        return arrays
    return arrays[:needed] + random.randbytes(max(0, needed - len(arrays)))
