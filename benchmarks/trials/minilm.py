"""MiniLM on batches of 32 sentences of 32 tokens, one call at a time."""

from collections.abc import Callable

import huggingface_hub
import numpy as np
import onnxruntime

import execsvc
from benchmarks.trials.measuring import Effort, Figures, Missing, WrongResult, seconds_per_call
from benchmarks.trials.payloads import Array

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MODEL_FILE = "onnx/model.onnx"
OUTPUT = "last_hidden_state"
SENTENCES, TOKENS, FEATURES = 32, 32, 384
WARM_UP_CALLS = 2
# A call takes about a quarter of a second, and the goal's margin is only 5%.
TIME_MULTIPLE = 3


def through_execsvc(effort: Effort) -> Figures:
    path, batch = _download(), _batch()
    with execsvc.connect("local", model={"minilm": f"hf:{REPOSITORY}/{MODEL_FILE}"}) as svc:
        model = svc.model("minilm")
        figures, output = _time(effort, lambda: model.infer(batch)[OUTPUT])
    # Only now, so that this session's spinning threads take nothing from the daemon.
    expected = onnxruntime.InferenceSession(path).run([OUTPUT], batch)[0]
    if not np.allclose(output, expected, atol=1e-4):
        raise WrongResult(f"the output is {np.abs(output - expected).max()} from onnxruntime's")
    return figures


def in_process(effort: Effort) -> Figures:
    session, batch = onnxruntime.InferenceSession(_download()), _batch()
    figures, _ = _time(effort, lambda: session.run([OUTPUT], batch)[0])
    return figures


def _time(effort: Effort, infer: Callable[[], Array]) -> tuple[Figures, Array]:
    for _ in range(WARM_UP_CALLS):
        output = infer()
    if output.shape != (SENTENCES, TOKENS, FEATURES) or not np.isfinite(output).all():
        raise WrongResult(f"the model gave {output!r}")
    seconds = seconds_per_call(infer, TIME_MULTIPLE * effort.timed_seconds)
    return {"sentences/s": SENTENCES / seconds}, output


def _download() -> str:
    try:
        return huggingface_hub.hf_hub_download(REPOSITORY, MODEL_FILE)
    except OSError as error:
        raise Missing(f"{REPOSITORY} cannot be fetched: {error}") from error


def _batch() -> dict[str, Array]:
    # The time does not depend on the words, so any ids in the vocabulary will do.
    ids = np.random.default_rng(0).integers(1_000, 30_000, (SENTENCES, TOKENS), dtype=np.int64)
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
