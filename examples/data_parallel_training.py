"""Train one network on two workers, and get the weights that one worker would have.

    pip install '.[ray]'
    python examples/data_parallel_training.py

    worker-0: half of each batch -> gradients --send--><--send-- gradients <- other half :worker-1

Each trainer is a Ray task that drives its own node's daemon. The gradients go straight from daemon
to daemon, and neither they nor the weights come back to the trainer until the end. With
RAY_ADDRESS set this runs on that cluster, and without it on two nodes of this machine.
"""

import numpy as np
import ray

import execsvc

FEATURES, HIDDEN = 8, 32
BATCH = 64
STEPS = 150
LEARNING_RATE = 0.1

Weights = dict[str, np.ndarray]
Handles = dict[str, execsvc.Handle]


def batch_of(step: int) -> tuple[np.ndarray, np.ndarray]:
    x = np.random.default_rng(step).standard_normal((BATCH, FEATURES))
    return x, np.sin(x[:, :1]) + np.abs(x[:, 1:2])


def initial_weights() -> Weights:
    random = np.random.default_rng(0)
    return {
        "w1": random.standard_normal((FEATURES, HIDDEN)) / FEATURES**0.5,
        "b1": np.zeros(HIDDEN),
        "w2": random.standard_normal((HIDDEN, 1)) / HIDDEN**0.5,
    }


def error_of(weights: Weights) -> float:
    x, y = batch_of(STEPS)  # One that training has not seen.
    guesses = np.maximum(x @ weights["w1"] + weights["b1"], 0) @ weights["w2"]
    return float(np.mean((guesses - y) ** 2))


def train(team: list[str]) -> Weights:
    """Train on this worker's share of each batch."""
    with execsvc.connect() as svc, svc.stream() as s:

        def gradients_of(w: Handles, x: execsvc.Handle, y: execsvc.Handle) -> Handles:
            with s.tape() as tape:
                tape.watch(w)
                miss = s.xp.maximum(x @ w["w1"] + w["b1"], 0) @ w["w2"] - y
                loss = s.xp.sum(miss * miss) / BATCH  # So that the shares add up to the mean.
            return dict(tape.gradient(loss, w))

        backward = svc.function(gradients_of)
        weights = {name: s.tensor(value) for name, value in initial_weights().items()}
        share = slice(team.index(svc.name), None, len(team))
        for step in range(STEPS):
            x, y = batch_of(step)
            mine = s.run(backward, weights, x[share], y[share])
            for peer in team:
                if peer != svc.name:
                    s.send(mine, key="gradients", to=peer, step=step)
            # Added in the same order everywhere, so that the workers agree to the last bit.
            parts = [
                mine
                if peer == svc.name
                else s.recv("gradients", source=peer, step=step, timeout=60)
                for peer in team
            ]
            for name in weights:
                weights[name] = weights[name] - LEARNING_RATE * sum(part[name] for part in parts)
        return {name: np.array(handle) for name, handle in weights.items()}


def train_on(team: list[str]) -> list[Weights]:
    task = ray.remote(train)
    return ray.get([task.options(scheduling_strategy=execsvc.beside(w)).remote(team) for w in team])


def main() -> None:
    with execsvc.cluster_on_ray(workers=2, timeout=300) as svc:
        together = train_on(svc.workers())
        (alone,) = train_on([svc.name])
    gap = max(np.abs(each[name] - alone[name]).max() for each in together for name in alone)
    print(f"error before training: {error_of(initial_weights()):.4f}")
    print(f"error with one worker: {error_of(alone):.4f}")
    print(f"error with two workers: {error_of(together[0]):.4f}")
    print(f"largest difference in a weight: {gap:.1e}")


if __name__ == "__main__":
    main()
