"""The cache alone, where a test can hold a fetch back and move the clock."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.errors import UnavailableError
from execsvc_server.files.remote.block_cache import BlockCache, Version
from support.waiting import eventually

BLOCK = 4096
DATA = bytes(at % 251 for at in range(10 * BLOCK + 7))
VERSION = Version("s3:/bucket/a", "root", "tag", len(DATA))


class Server:
    def __init__(self, limit=2**20):
        self.now, self.requests, self.failure, self.may_answer = 0, [], None, Event()
        self.may_answer.set()
        self.cache = BlockCache(limit, 5, BLOCK, lambda: self.now)

    def fetch(self, start, end):
        self.requests.append((start // BLOCK, -(-end // BLOCK)))
        assert self.may_answer.wait(20)
        if self.failure:
            raise self.failure
        return DATA[start:end]

    def read(self, offset, size=1):
        buffer = bytearray(size)
        return buffer[: self.cache.read_into(VERSION, offset, memoryview(buffer), self.fetch)]


@given(
    st.integers(0, 12 * BLOCK),
    st.lists(st.tuples(st.integers(0, 11 * BLOCK), st.integers(0, 11 * BLOCK)), max_size=8),
)
def test_any_reads_give_the_file_s_bytes_within_the_limit(limit, reads):
    server = Server(limit)
    for offset, size in reads:
        assert server.read(offset, size) == DATA[offset : offset + size]
        assert server.cache.stats()["bytes"] <= limit


def test_each_run_of_missing_blocks_is_one_request():
    server = Server()
    server.read(3 * BLOCK)
    server.read(0, 8 * BLOCK)
    assert server.requests == [(3, 4), (0, 3), (4, 8)]


def test_the_least_recently_used_block_goes_first():
    server = Server(limit=int(2.5 * BLOCK))
    for block in (0, 1, 0, 2, 0, 1):
        server.read(block * BLOCK)
    assert [first for first, _ in server.requests] == [0, 1, 2, 1]


def test_a_stale_block_is_fetched_again():
    server = Server()
    for server.now, requests in ((0, 1), (4.9, 1), (5, 2)):
        server.read(0)
        assert len(server.requests) == requests


@pytest.mark.parametrize("failure", [None, UnavailableError("down")])
def test_concurrent_readers_share_one_fetch_and_its_outcome(failure):
    server = Server()
    server.failure = failure
    server.may_answer.clear()
    with ThreadPoolExecutor(8) as pool:
        reads = [pool.submit(server.read, 5) for _ in range(8)]
        eventually(lambda: server.cache.stats()["hits"] == 7)
        server.may_answer.set()
    assert len(server.requests) == 1
    assert {type(read.exception()) for read in reads} == {type(failure)}
    server.failure = None
    assert server.read(5) == DATA[5:6]


def test_a_fetch_that_a_write_overtakes_is_not_kept():
    server = Server()
    server.may_answer.clear()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(server.read, 0)
        eventually(lambda: server.requests)
        server.cache.forget(VERSION.url)
        server.may_answer.set()
    assert server.cache.stats()["bytes"] == 0
