"""Ranges of shared memory never overlap, stay within the limit, and all come back."""

import contextlib
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.wire.limits import PAGE_BYTES, slot_size
from execsvc_server.memory.arena import Arena
from execsvc_server.memory.extents import FreeExtents

LIMIT = 16 * PAGE_BYTES

steps = st.lists(st.tuples(st.booleans(), st.integers(1, 9)), max_size=40)


@contextlib.contextmanager
def open_arena():
    arena = Arena(LIMIT)
    try:
        yield arena
    finally:
        os.close(arena.descriptor)


@pytest.fixture
def arena():
    with open_arena() as arena:
        yield arena


@given(steps)
def test_extents_are_the_first_gap_that_fits(steps):
    extents, cells, taken = FreeExtents(24), bytearray(24), []
    for take, number in steps:
        if take:
            start = cells.find(bytes(number))
            assert extents.take(number) == (None if start < 0 else start)
            if start >= 0:
                cells[start : start + number] = b"x" * number
                taken.append((start, number))
        elif taken:
            start, size = taken.pop(number % len(taken))
            extents.give(start, size)
            cells[start : start + size] = bytes(size)
    for extent in taken:
        extents.give(*extent)
    assert extents.take(24) == 0


@given(st.integers(0, 2**40))
def test_slot_is_whole_pages_and_wastes_at_most_a_quarter(nbytes):
    size = slot_size(nbytes)
    assert size % PAGE_BYTES == 0 and slot_size(size) == size
    assert nbytes <= size <= nbytes + max(PAGE_BYTES, nbytes // 4)


@given(steps)
def test_live_slots_keep_their_bytes_and_stay_within_the_limit(steps):
    with open_arena() as arena:
        live = {}
        for mark, (allocate, number) in enumerate(steps, 1):
            if allocate:
                if slot := arena.allocate(number * PAGE_BYTES):
                    arena.view[slot.offset : slot.offset + slot.size] = bytes([mark]) * slot.size
                    live[mark] = slot
                del slot
            elif live:
                del live[list(live)[number % len(live)]]
            stats = arena.stats()
            assert stats["used"] == sum(slot.size for slot in live.values())
            assert stats["used"] <= stats["resident"] <= LIMIT
            assert all(
                set(arena.view[slot.offset : slot.offset + slot.size : 4096]) == {mark}
                for mark, slot in live.items()
            )


def test_slot_released_last_is_reused_first(arena):
    first, second = arena.allocate(1), arena.allocate(1)
    offset = second.offset
    assert second.cold
    del first, second
    again = arena.allocate(PAGE_BYTES)
    assert (again.offset, again.cold) == (offset, False)


def test_full_arena_refuses_until_slots_of_any_size_come_back(arena):
    slots = [arena.allocate(PAGE_BYTES) for _ in range(16)]
    assert all(slots) and arena.allocate(1) is None
    slots.clear()
    assert arena.allocate(LIMIT).size == LIMIT


def test_idle_slots_give_their_pages_back(arena):
    kept, dropped = arena.allocate(1), arena.allocate(1)
    arena.view[: 2 * PAGE_BYTES] = b"x" * (2 * PAGE_BYTES)
    del dropped
    assert arena.take_idle(3600) == []
    arena.drop_pages(idle := arena.take_idle(0))
    arena.recycle(idle)
    assert arena.stats()["resident"] == kept.size and not arena.has_warm_slots


@pytest.mark.parametrize("size", [0, 4 * LIMIT])
def test_nobody_can_resize_the_arena(arena, size):
    with pytest.raises(PermissionError):
        os.ftruncate(arena.descriptor, size)
