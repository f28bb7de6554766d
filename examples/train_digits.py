"""Train a classifier of handwritten digits inside the daemon.

    pip install scikit-learn
    python examples/train_digits.py

    loader thread -> queue "batches" -> traced training step -> variables

A batch goes from the queue to the step, and the weights from one step to the next, without coming
back to this process. The forward pass, the backward pass and the update are one message.
"""

import threading

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import execsvc

PIXELS, HIDDEN, CLASSES = 64, 64, 10
BATCH = 64
EPOCHS = 15
LEARNING_RATE = 0.1
MOMENTUM = 0.9


def load(batches: execsvc.Queue, images: np.ndarray, labels: np.ndarray) -> None:
    random = np.random.default_rng(0)
    with batches.writer() as writer:
        for _ in range(EPOCHS):
            order = random.permutation(len(images))
            for start in range(0, len(order) - BATCH + 1, BATCH):
                rows = order[start : start + BATCH]
                writer.put({"images": images[rows], "labels": labels[rows]})


def initial_weights() -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    return {
        "w1": random.standard_normal((PIXELS, HIDDEN), "float32") * (2 / PIXELS) ** 0.5,
        "b1": np.zeros(HIDDEN, "float32"),
        "w2": random.standard_normal((HIDDEN, CLASSES), "float32") / HIDDEN**0.5,
        "b2": np.zeros(CLASSES, "float32"),
    }


class Classifier:
    def __init__(self, svc: execsvc.Client, stream: execsvc.Stream) -> None:
        initial = initial_weights()
        self.s = stream
        self.weights = {name: svc.variable(name, value) for name, value in initial.items()}
        self.velocities = {
            name: svc.variable(f"{name}.velocity", np.zeros_like(value))
            for name, value in initial.items()
        }

    def scores(self, images: execsvc.Handle) -> execsvc.Handle:
        w = {name: self.s.read(variable) for name, variable in self.weights.items()}
        hidden: execsvc.Handle = self.s.xp.maximum(images @ w["w1"] + w["b1"], 0)
        scores: execsvc.Handle = hidden @ w["w2"] + w["b2"]
        return scores

    def step(self, batch: dict[str, execsvc.Handle]) -> execsvc.Handle:
        s, xp = self.s, self.s.xp
        with s.tape() as tape:  # It watches the variables that are read.
            log_chances = xp.log_softmax(self.scores(batch["images"]), axis=1)
            picked = xp.take_along_axis(log_chances, batch["labels"][:, None], axis=1)
            loss: execsvc.Handle = -xp.mean(picked)
        for name, gradient in tape.gradient(loss, self.weights).items():
            velocity = MOMENTUM * s.read(self.velocities[name]) - LEARNING_RATE * gradient
            s.assign(self.velocities[name], velocity)
            s.assign_add(self.weights[name], velocity)
        return loss


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    train_images, test_images, train_labels, test_labels = train_test_split(
        (images / 16).astype("float32"), labels, test_size=0.25, random_state=0
    )
    spec = {
        "images": execsvc.Spec("float32", (BATCH, PIXELS)),
        "labels": execsvc.Spec(labels.dtype, (BATCH,)),
    }
    with execsvc.connect("local") as svc, svc.stream() as s:
        # With a spec, a batch's shape is known before it arrives. If the loader fails, so do we.
        batches = svc.queue("batches", capacity=16, spec=spec, writers=1)
        loader = threading.Thread(
            target=load, args=(batches, train_images, train_labels), daemon=True
        )
        loader.start()
        model = Classifier(svc, s)
        step = svc.function(model.step)
        for epoch in range(1, EPOCHS + 1):
            for _ in range(len(train_images) // BATCH):
                loss = s.run(step, s.dequeue(batches))
            if epoch % 5 == 0:
                print(f"epoch {epoch}: loss {float(loss):.3f}")
        loader.join()
        guesses = s.xp.argmax(model.scores(s.tensor(test_images)), axis=1).result()
    print(f"test accuracy: {np.mean(guesses == test_labels):.1%} of {len(test_labels)} images")


if __name__ == "__main__":
    main()
