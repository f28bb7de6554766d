"""Cameras on one node, and a model on another.

    pip install '.[ray]'
    python examples/two_node_pipeline.py

    worker-0: camera tasks -> "frames" --pipe--> "inbox" -> model -> "detections" :worker-1

The cameras and the model each have shared memory with their own node's daemon, and the daemons move
the frames between the nodes. A slow model fills the queues, and so holds the cameras back. With
RAY_ADDRESS set this runs on that cluster, and without it on two nodes of this machine.
"""

from collections import Counter

import numpy as np
import ray

import execsvc

CAMERAS = 2
FRAMES = 40
HEIGHT, WIDTH = 360, 640


def line_in(camera: int, number: int) -> int:
    return (100 * camera + 7 * number) % WIDTH


def film(camera: int, frames: execsvc.Queue) -> None:
    """Film a bright line that moves to the right."""
    image = execsvc.Spec("uint8", (HEIGHT, WIDTH))
    with frames.writer() as writer:
        for number in range(FRAMES):
            facts = {"camera": camera, "number": number}
            with writer.reserve({"image": image}, extra=facts) as frame:
                frame["image"][:] = 0
                frame["image"][:, line_in(camera, number)] = 255


class Detector:
    inputs = {"image": execsvc.Spec("uint8", (None, HEIGHT, WIDTH))}  # noqa: RUF012

    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {"line": inputs["image"].max(axis=1).argmax(axis=1)}


def host(done: execsvc.Token) -> None:
    """Offer the model to this node's daemon."""
    with execsvc.connect() as svc:
        try:
            svc.serve("detector", Detector(), {"max_batch_size": 8}, cancel=done)
        except execsvc.CancelledError:
            return


def main() -> None:
    with execsvc.cluster_on_ray(workers=2) as svc:
        far = svc.worker("worker-1")
        done = far.cancel_token()
        hosting = (
            ray.remote(host).options(scheduling_strategy=execsvc.beside(far.name)).remote(done)
        )

        # When the last camera has finished, the end passes down the line, from queue to queue.
        frames = svc.queue("frames", capacity=8, writers=CAMERAS)
        inbox, detections = far.queue("inbox", capacity=8), far.queue("detections", capacity=8)
        svc.pipe("forward", source=frames, sink=inbox)
        detector = far.model("detector", timeout=120)
        far.pipe(
            "detect", source=inbox, through=detector, sink=detections, keep=("camera", "number")
        )

        camera = ray.remote(film).options(scheduling_strategy=execsvc.beside(svc.name))
        filming = [camera.remote(number, frames) for number in range(CAMERAS)]
        found = Counter(
            item["camera"]
            for item in detections
            if item["line"] == line_in(item["camera"], item["number"])
        )

        done.cancel()
        ray.get([*filming, hosting])
    for number in range(CAMERAS):
        print(f"camera {number}: found the line in {found[number]} of {FRAMES} frames")


if __name__ == "__main__":
    main()
