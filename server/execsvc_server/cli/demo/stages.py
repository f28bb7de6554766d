"""The demo's three processes. Each is run as `python -m ...stages NAME TARGET FRAMES`."""

import os
import sys

import numpy as np

import execsvc
from execsvc_server.cli.demo import frames


def produce(svc: execsvc.Client, count: int) -> None:
    """Draw each frame straight into the queue's memory."""
    camera = svc.queue("camera", create=False)
    spec = {"number": execsvc.Spec("int64", ()), "image": execsvc.Spec("uint8", frames.SHAPE)}
    first = frames.first_frame()
    with camera.writer() as writer:
        for number in range(count):
            with writer.reserve(spec) as frame:
                frame["number"][...] = number
                frames.draw(first, number, out=frame["image"])
    camera.close()


def transform(svc: execsvc.Client, count: int) -> None:
    """Queue the ops for each frame. The pixels never enter this process."""
    camera = svc.queue("camera", create=False)
    results = svc.queue("results", create=False)
    with svc.stream() as s:
        for _ in range(count):
            frame = s.dequeue(camera)
            negative = 255 - frame["image"]
            light = s.run("sum", negative[:: frames.THUMBNAIL_STEP, :: frames.THUMBNAIL_STEP])
            s.enqueue(results, {"number": frame["number"], "negative": negative, "light": light})
    results.close()


def consume(svc: execsvc.Client, count: int) -> None:
    """Check the order and every byte of the results against NumPy's own."""
    first = frames.first_frame()
    expected = np.empty_like(first)
    thumbnail = expected[:: frames.THUMBNAIL_STEP, :: frames.THUMBNAIL_STEP]
    received = 0
    with svc.queue("results", create=False).reader() as reader:
        for result in reader:
            frames.draw(first, received, out=expected)
            np.subtract(255, expected, out=expected)
            if result["number"] != received:
                sys.exit(f"frame {result['number']} came in the place of frame {received}")
            if not np.array_equal(result["negative"], expected):
                sys.exit(f"frame {received} has wrong pixels")
            if result["light"] != thumbnail.sum():
                sys.exit(f"frame {received} has a wrong sum")
            received += 1
            _tick()
    if received != count:
        sys.exit(f"{received} frames came, of {count}")


STAGES = {"producer": produce, "transformer": transform, "consumer": consume}


def _tick() -> None:
    os.write(sys.stdout.fileno(), b".")


def main(name: str, target: str, count: str) -> None:
    try:
        with execsvc.connect(target) as svc:
            # All start together, so that the rate leaves Python's start-up out.
            _tick()
            sys.stdin.read()
            STAGES[name](svc, int(count))
    except execsvc.Error as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
