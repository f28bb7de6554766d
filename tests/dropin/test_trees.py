"""The daemon behind ProcessQueues: whom it serves, how long it lives, and its memory limit."""

import contextlib
import glob
import inspect
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import execsvc
from support.waiting import PATIENCE, eventually

IMPORTS = "import glob, multiprocessing, os, signal\nimport numpy as np\nimport execsvc\n"


def tree():
    (path,) = glob.glob(os.environ["TMPDIR"] + "/execsvc-trees-*/*.sock")
    return execsvc.connect("unix:" + path)


def daemon_pid():
    with tree() as svc:
        return svc.pid


class Program:
    """A script whose first function is its main one. Spawned children need a file to import."""

    def __init__(self, folder, functions, arguments, env):
        self.folder = Path(folder)
        sources = [textwrap.dedent(inspect.getsource(f)) for f in (*functions, tree, daemon_pid)]
        call = f"if __name__ == '__main__':\n    {functions[0].__name__}(*{arguments!r})\n"
        script = self.folder / f"{functions[0].__name__}.py"
        script.write_text("\n".join([IMPORTS, *sources, call]))
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-W", "error::ResourceWarning", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            env={**os.environ, "TMPDIR": folder, "OPENBLAS_NUM_THREADS": "1", **env},
            start_new_session=True,
        )

    def line(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "the program is silent"
        return self.process.stdout.readline().decode().rstrip()

    def finish(self):
        """Close its input, and return the rest of what it and its children print."""
        return self.process.communicate(timeout=PATIENCE)[0].decode().splitlines()

    def connect(self):
        (path,) = self.folder.glob("execsvc-trees-*/*.sock")
        return execsvc.connect(f"unix:{path}")

    def leftovers(self):
        return list(self.folder.glob("execsvc*"))


@pytest.fixture
def launch(socket_folder):
    programs = []

    def launch(*functions, arguments=(), **env):
        programs.append(Program(socket_folder, functions, arguments, env))
        return programs[-1]

    yield launch
    for program in programs:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(program.process.pid, signal.SIGKILL)
        program.process.wait(PATIENCE)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.sampled
def test_a_queue_and_its_daemon_outlive_the_parent_and_end_with_the_child(launch, method):
    def parent(method):
        q = execsvc.ProcessQueue()
        q.put({"array": np.ones(100_000)})
        pipe = multiprocessing.Pipe(duplex=False)
        context = multiprocessing.get_context(method)
        context.Process(target=child, args=(q, *pipe)).start()
        print(daemon_pid())
        os._exit(0)

    def child(q, parent_lives, our_copy):
        our_copy.close()
        parent_lives.poll(None)
        q.put("own")
        print(q.get()["array"].sum(), q.get())

    program = launch(parent, child, arguments=(method,))
    pid, *lines = program.finish()
    assert lines == ["100000.0 own"]
    eventually(lambda: not is_running(pid))
    assert program.leftovers() == []


@pytest.mark.slow
def test_siblings_that_make_the_first_queues_share_one_daemon(launch, method):
    def parent(method):
        context = multiprocessing.get_context(method)
        barrier = context.Barrier(2)
        children = [context.Process(target=sibling, args=(barrier,)) for _ in range(2)]
        for child in children:
            child.start()
        for child in children:
            child.join()

    def sibling(barrier):
        barrier.wait()
        q = execsvc.ProcessQueue()
        barrier.wait()
        os.write(1, b"%d queues\n" % sum("." not in name for name in tree().queues()))
        barrier.wait()
        q.close()

    assert launch(parent, sibling, arguments=(method,)).finish() == ["2 queues"] * 2


@pytest.mark.slow
def test_a_queue_goes_when_the_last_process_lets_go_of_it(launch):
    def main():
        closed, dropped = execsvc.ProcessQueue(), execsvc.ProcessQueue()
        for q in (closed, dropped):
            q.put(np.ones(100_000))
            q.put(0)
            q.get()
        if not (child := os.fork()):
            signal.pause()
        closed.close()
        del q, dropped
        print(child)
        input()

    program = launch(main)
    child = int(program.line())
    with program.connect() as svc:
        assert sum("." not in name for name in svc.queues()) == 2
        os.kill(child, signal.SIGKILL)
        eventually(lambda: not svc.queues())


@pytest.mark.slow
def test_the_daemon_is_private_unobtrusive_and_ends_with_a_killed_tree(launch):
    def main():
        execsvc.ProcessQueue().close()
        first = daemon_pid()
        q = execsvc.ProcessQueue()
        q.put(np.ones(100_000))
        try:
            os.wait()
        except ChildProcessError:
            print(first, daemon_pid())
        input()

    program = launch(main, EXECSVC_AUTH="meant for another daemon", EXECSVC_MODEL="and=so.onnx")
    first, pid = program.line().split()
    assert first == pid
    (folder,) = program.leftovers()
    assert folder.stat().st_mode & 0o777 == 0o700
    held = [os.readlink(f"/proc/{pid}/{name}") for name in ("fd/1", "fd/2", "cwd")]
    assert held == [os.devnull, os.devnull, "/"]
    program.process.kill()
    eventually(lambda: not is_running(pid))
    assert program.leftovers() == []


def test_a_folder_that_others_can_enter_is_refused(launch, socket_folder):
    def main():
        execsvc.ProcessQueue()

    folder = Path(socket_folder, f"execsvc-trees-{os.geteuid()}")
    folder.mkdir()
    folder.chmod(0o777)
    assert f"PermissionDeniedError: ProcessQueue needs {folder}" in launch(main).finish()[-1]


@pytest.mark.slow
def test_a_dead_daemon_fails_its_queues_and_is_replaced_for_new_ones(launch):
    def main():
        from concurrent.futures import ThreadPoolExecutor

        empty, full = execsvc.ProcessQueue(), execsvc.ProcessQueue(1)
        full.put(0)
        pool = ThreadPoolExecutor(2)
        calls = [pool.submit(empty.get), pool.submit(full.put, 1)]
        os.kill(daemon_pid(), signal.SIGKILL)
        print(*(type(call.exception()).__name__ for call in calls))
        fresh = execsvc.ProcessQueue()
        fresh.put("fresh")
        print(fresh.get())
        print(pool.submit(empty.put, np.ones(100_000)).exception())

    errors, fresh, advice = launch(main).finish()
    assert (errors, fresh) == ("UnavailableError UnavailableError", "fresh")
    assert "a new ProcessQueue starts another" in advice


@pytest.mark.slow
def test_past_the_memory_limit_put_raises_and_nothing_is_lost(launch):
    def main():
        q = execsvc.ProcessQueue()
        for nbytes in (1000, 300_000):
            counts = multiprocessing.RawArray("q", 2)
            producers = [
                multiprocessing.get_context("fork").Process(
                    target=overfill, args=(q, nbytes, counts, index)
                )
                for index in range(2)
            ]
            for producer in producers:
                producer.start()
            for producer in producers:
                producer.join()
            items = [q.get_nowait()[:2] for _ in range(q.qsize())]
            expected = [(index, n) for index in range(2) for n in range(counts[index])]
            print(sorted(items) == expected, len(items) * nbytes > 2**21, q.empty())

    def overfill(q, nbytes, counts, index):
        try:
            while True:
                q.put((index, counts[index], bytes(nbytes)))
                counts[index] += 1
        except execsvc.ResourceExhaustedError as error:
            assert "max_memory" in str(error)

    program = launch(main, overfill, EXECSVC_MAX_MEMORY="4MiB", EXECSVC_MAX_SHARED_MEMORY="2MiB")
    assert program.finish() == ["True True True"] * 2


@pytest.mark.slow
def test_a_put_that_finds_no_memory_is_refused_at_once(launch):
    def main():
        q = execsvc.ProcessQueue()
        q.put(bytes(200_000))
        hog = tree().queue("hog", capacity=10**6)
        try:
            while True:
                hog.enqueue(bytes(2**16))
        except execsvc.ResourceExhaustedError:
            pass
        for nbytes in (200_000, 2**24):
            try:
                q.put(bytes(nbytes))
            except execsvc.ResourceExhaustedError as error:
                print(error)
        hog.delete()
        q.put(bytes(300_000))
        print(len(q.get()), len(q.get()), q.empty())

    program = launch(main, EXECSVC_MAX_MEMORY="8MiB", EXECSVC_MAX_SHARED_MEMORY="0")
    for_now, for_good, rest = program.finish()
    assert "EXECSVC_MAX_MEMORY" in for_now
    assert "can never fit" in for_good
    assert rest == "200000 300000 True"


@pytest.mark.slow
def test_what_a_killed_put_left_in_the_daemon_makes_way_for_the_next(launch):
    def main():
        import sys

        def die_once_the_daemon_has_it(frame, event, _):
            if event == "return" and frame.f_code.co_name == "deposit":
                os._exit(0)

        q = execsvc.ProcessQueue()
        if not os.fork():
            sys.setprofile(die_once_the_daemon_has_it)
            q.put(bytes(6 * 2**20))
        os.wait()
        print(q.qsize(), tree().stats()["memory"]["used"] > 6 * 2**20)
        q.put(bytes(5 * 2**20))
        print(len(q.get()) // 2**20, q.qsize())

    program = launch(main, EXECSVC_MAX_MEMORY="8MiB", EXECSVC_MAX_SHARED_MEMORY="0")
    assert program.finish() == ["0 True", "5 0"]


@pytest.mark.slow
def test_order_does_not_depend_on_the_daemon_keeping_up(launch):
    def main():
        q, pid = execsvc.ProcessQueue(), daemon_pid()
        q.put(bytes(200_000))
        os.kill(pid, signal.SIGSTOP)
        try:
            if not os.fork():
                for number in range(400):
                    q.put(number)
                os._exit(0)
            os.wait()
            q.put(None)
        finally:
            os.kill(pid, signal.SIGCONT)
        print(list(iter(q.get, None)) == [bytes(200_000), *range(400)])

    assert launch(main).finish() == ["True"]
