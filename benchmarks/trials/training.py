"""A step of gradient descent on a two-layer MLP: traced in the daemon, and in torch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.trials.measuring import Effort, Figures, WrongResult, seconds_per_call

BATCH, RATE, CLASSES = 64, 0.05, 10
WARM_UP_STEPS = 50


class Problem:
    def __init__(self, features: int, hidden: int) -> None:
        random = np.random.default_rng(0)
        self.x = random.standard_normal((BATCH, features), np.float32)
        self.labels = random.integers(CLASSES, size=BATCH)
        self.targets = np.eye(CLASSES, dtype=np.float32)[self.labels]
        shapes = [(features, hidden), (hidden,), (hidden, CLASSES), (CLASSES,)]
        self.weights = [0.05 * random.standard_normal(shape, np.float32) for shape in shapes]

    def losses(self, count: int) -> list[float]:
        """The first steps, with derivatives worked out by hand, to check both sides against."""
        (w1, b1, w2, b2), losses = self.weights, []
        for _ in range(count):
            hidden = np.maximum(self.x @ w1 + b1, 0)
            odds = np.exp(hidden @ w2 + b2)
            chances = odds / odds.sum(axis=1, keepdims=True)
            losses.append(-np.log(chances[np.arange(BATCH), self.labels]).mean())
            outer = RATE * (chances - self.targets) / BATCH
            inner = (outer @ w2.T) * (hidden > 0)
            w1, b1 = w1 - self.x.T @ inner, b1 - inner.sum(axis=0)
            w2, b2 = w2 - hidden.T @ outer, b2 - outer.sum(axis=0)
        return losses

    def time(self, step: Callable[[], float], effort: Effort) -> Figures:
        losses = [step() for _ in range(WARM_UP_STEPS)]
        if not np.allclose(losses[:3], self.losses(3), rtol=1e-3):
            raise WrongResult(f"the losses were {losses[:3]}, and not {self.losses(3)}")
        return {"steps/s": 1 / seconds_per_call(step, effort.timed_seconds)}


def traced(effort: Effort, features: int, hidden: int, jit: bool) -> Figures:
    import execsvc

    problem = Problem(features, hidden)
    with execsvc.connect("local") as svc, svc.stream() as stream:
        xp = stream.xp
        variables = [svc.variable(f"w{n}", each) for n, each in enumerate(problem.weights)]

        def step(x: Any, targets: Any) -> Any:
            with stream.tape() as tape:
                w1, b1, w2, b2 = weights = [stream.read(each) for each in variables]
                for each in weights:
                    tape.watch(each)
                logits = xp.relu(x @ w1 + b1) @ w2 + b2
                loss = xp.sum(xp.log_softmax(logits) * targets) / -BATCH
            gradients = tape.gradient(loss, weights)
            for variable, weight, gradient in zip(variables, weights, gradients, strict=True):
                stream.assign(variable, weight - RATE * gradient)
            return loss

        function = svc.function(step, jit=jit)
        batch = stream.tensor(problem.x), stream.tensor(problem.targets)
        return problem.time(lambda: float(stream.run(function, *batch).result()), effort)


def torch_eager(effort: Effort, features: int, hidden: int, one_thread: bool) -> Figures:
    import torch

    if one_thread:
        torch.set_num_threads(1)
    problem = Problem(features, hidden)
    w1, b1, w2, b2 = weights = [torch.tensor(each, requires_grad=True) for each in problem.weights]
    x, labels = torch.tensor(problem.x), torch.tensor(problem.labels)

    def step() -> float:
        logits = torch.addmm(b2, torch.relu(torch.addmm(b1, x, w1)), w2)
        loss = torch.nn.functional.cross_entropy(logits, labels)
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.sub_(gradient, alpha=RATE)
        return loss.item()

    return problem.time(step, effort)
