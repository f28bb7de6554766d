"""The async face, under Trio and asyncio."""

import pytest

import execsvc
from support.event_loops import Asyncio, Trio

pytestmark = pytest.mark.parametrize("loop", [Trio(), Asyncio()], ids=["trio", "asyncio"])


@pytest.fixture
def run(loop, daemon):
    def run(test):
        async def connected():
            async with execsvc.aconnect(daemon.unix) as svc:
                await test(svc.files)

        loop.run(connected)

    return run


async def write(files, path):
    async with files.open(path, "wb") as file:
        await file.write(b"new")


def test_bytes_and_names(run, folder):
    data, inner = bytes(range(256)) * 20_000, f"{folder.name}/d"

    @run
    async def _(files):
        await files.makedirs(inner)
        async with files.open(f"{inner}/a", "w+b") as file:
            await file.write(data)
            await file.sync()
            assert await file.seek(-3, 2) == file.tell() == len(data) - 3
            assert await file.read() == data[-3:]
        await files.rename(f"{inner}/a", f"{inner}/b")
        assert await files.list(inner) == ["b"]
        assert (await files.stat(f"{inner}/b")).size == len(data)
        file = await files.open(*await files.glob(f"{inner}/*"))
        assert await file.read() == data
        await file.close()
        assert await files.delete_recursively(inner) == (0, 0)
        assert not await files.exists(inner)


@pytest.mark.sampled
@pytest.mark.parametrize("newline", [None, "", "\r\n"])
def test_text_is_read_as_a_builtin_file_reads_it(run, folder, newline):
    options = {"encoding": "utf-16", "newline": newline}

    @run
    async def _(files):
        for mode in "wa":
            async with files.open(f"{folder.name}/a", mode, **options) as file:
                await file.write("één\ntwee\r\n" * 2000 + "drie\r")
        async with files.open(f"{folder.name}/a", "r", **options) as file:
            found = [await file.read(2)] + [line async for line in file]
        with open(folder.real / "a", **options) as builtin:
            assert found == [builtin.read(2), *builtin]


def test_a_transaction_takes_in_its_child_tasks_and_no_other(run, loop, folder):
    staged = []

    @run
    async def _(files):
        async def fail():
            with pytest.raises(KeyError):
                async with files.transaction():
                    await loop.together(write(files, f"{folder.name}/child"))
                    staged.append(True)
                    await loop.eventually((folder.real / "neighbour").exists)
                    raise KeyError

        async def neighbour():
            await loop.eventually(lambda: staged)
            await write(files, f"{folder.name}/neighbour")

        await loop.together(fail(), neighbour())
        async with files.transaction():
            await write(files, f"{folder.name}/committed")
        assert await files.list(folder.name) == ["committed", "neighbour"]


def test_a_cancelled_task_commits_nothing(run, loop, folder):
    @run
    async def _(files):
        async def linger():
            async with files.transaction(), files.open(f"{folder.name}/a", "wb") as file:
                await file.write(b"new")
                await loop.sleep(60)

        await loop.within(0.2, linger())
        await write(files, f"{folder.name}/after")
        assert await files.list(folder.name) == ["after"]


def test_text_reads_take_a_size(run, folder):
    (folder.real / "a").write_text("one\ntwo\nthree")

    @run
    async def _(files):
        async with files.open(f"{folder.name}/a", "r") as file:
            found = [await file.readline(2), await file.readline(9), await file.read(None)]
        assert found == ["on", "e\n", "two\nthree"]


def test_closing_the_client_loses_no_write(run, folder):
    @run
    async def _(files):
        await (await files.open(f"{folder.name}/a", "wb")).write(b"new")

    assert (folder.real / "a").read_bytes() == b"new"
