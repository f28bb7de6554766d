"""Makes docs/images/status-page.png: runs a real pipeline until it sticks, and opens the page.

camera.py -> frames -> the pipe `detect` -> detections -> tracker.py -> tracks -> recorder.py
The tracker hangs with a lease in hand, and the queues before it fill. It needs Chromium on PATH.
"""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import execsvc

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.browsers import chromium, find_chromium  # noqa: E402
from support.commands import started  # noqa: E402
from support.daemons import DaemonProcess  # noqa: E402

DETECTOR = """
import time, numpy as np, execsvc
class Model:
    inputs = {"image": execsvc.Spec("uint8", (None, 360, 640, 3))}
    outputs = {"boxes": execsvc.Spec("float32", (None, 100, 4))}
    def __init__(self, config): pass
    def __call__(self, inputs):
        time.sleep(0.012)
        return {"boxes": np.zeros((len(inputs["image"]), 100, 4), "float32")}
"""
PREAMBLE = """
import random, time, numpy as np, execsvc
svc = execsvc.connect()
"""
PROGRAMS = {
    "camera.py": """
while True:
    svc.queue("frames").enqueue(np.zeros((360, 640, 3), "uint8"))
    time.sleep(random.expovariate(35))
""",
    "tracker.py": """
hang_at = time.monotonic() + 14
while True:
    with svc.queue("detections").lease(ttl=600) as lease:
        time.sleep(0.01 if time.monotonic() < hang_at else 600)
        lease.ack(forward=(svc.queue("tracks"), lease.item["boxes"]))
""",
    "recorder.py": """
with svc.stream() as s:
    while True:
        s.run("sum", s.dequeue(svc.queue("tracks"))).result()
""",
}
QUEUES = {"frames": 64, "detections": 128, "tracks": 256}
SECONDS = 34


@contextlib.contextmanager
def pipeline() -> Iterator[DaemonProcess]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "model.py").write_text(DETECTOR)
        flags = ["--http=127.0.0.1:0", f"--model=detector={folder / 'model.py'}"]
        flags += ["--max-memory=1GiB", "--max-shared-memory=512MiB"]
        daemon = stack.enter_context(DaemonProcess(*flags))
        with execsvc.connect(daemon.unix) as svc:
            frames, detections, _ = (svc.queue(name, capacity=n) for name, n in QUEUES.items())
            svc.pipe("detect", source=frames, through=svc.model("detector"), sink=detections)
        for name, text in PROGRAMS.items():
            (folder / name).write_text(PREAMBLE + text)
            env = {"EXECSVC_TARGET": daemon.unix}
            stack.enter_context(started(sys.executable, name, cwd=folder, env=env))
        yield daemon


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "docs/images/status-page.png")
    output = parser.parse_args().output
    if find_chromium() is None:
        sys.exit("there is no chromium on PATH")
    with chromium() as browser, pipeline() as daemon:
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.goto("http://" + daemon.wait_for_log(r"serving HTTP on (\S+)")[1])
        page.wait_for_timeout(SECONDS * 1000)
        last = page.locator("#models").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1200, "height": last["y"] + last["height"] + 11}
        page.screenshot(path=output, full_page=True, clip=clip)


if __name__ == "__main__":
    main()
