"""Embed each line of a text file with all-MiniLM-L6-v2.

    pip install ".[examples]"
    python examples/embed_text.py examples/sample.txt --output embeddings.npy

    tokenising process -> queue -> model and pooling, in the daemon -> queue -> writing process

The result has one unit-length row of 384 floats for each line that is not blank. The
tokenizer reads the first 128 tokens of a line. The first run downloads 90 MB.
"""

import argparse
import itertools
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np

import execsvc

try:
    from huggingface_hub import hf_hub_download
    from tokenizers import Padding, Tokenizer
except ImportError as missing:
    sys.exit(f"embed_text: {missing}; run `pip install '.[examples]'` in a checkout of execsvc")

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
INPUTS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
DIMENSIONS = 384
BATCH_SIZE = 32


def read_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig") as file:
        try:
            yield from filter(None, map(str.strip, file))
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def tokenise(tokens: execsvc.Queue, path: Path) -> None:
    settings = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    settings.padding = Padding()  # To the batch's longest line; the file says always to 128.
    tokenizer = settings.compile()
    lines = read_lines(path)
    with tokens.writer() as writer:
        while batch := list(itertools.islice(lines, BATCH_SIZE)):
            rows = tokenizer.encode_batch(batch)
            writer.put(
                {
                    name: np.array([getattr(row, field) for row in rows], np.int64)
                    for name, field in INPUTS.items()
                }
            )
    tokens.close()


def embed(s: execsvc.Stream, model: execsvc.Model, batch: execsvc.Handle) -> execsvc.Handle:
    """Queue the work for one batch. Each call returns at once, and the data stays in the daemon."""
    hidden = s.infer(model, {name: batch[name] for name in INPUTS})["last_hidden_state"]
    mask = s.run("expand_dims", s.run("astype", batch["attention_mask"], dtype="float32"), axis=-1)
    mean = s.run("sum", hidden * mask, axis=1) / s.run("sum", mask, axis=1)
    length = s.run("sqrt", s.run("sum", mean * mean, axis=1, keepdims=True))
    unit: execsvc.Handle = mean / length
    return unit


def write(embeddings: execsvc.Queue, path: Path) -> None:
    rows = np.concatenate([np.empty((0, DIMENSIONS), np.float32), *embeddings])
    with path.open("wb") as file:  # Given a name, NumPy would add ".npy" to it.
        np.save(file, rows)
    print(f"wrote {len(rows)} embeddings of {DIMENSIONS} floats to {path}")


def run_stage(stage: Callable[[execsvc.Queue, Path], None], q: execsvc.Queue, path: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and ends us.
    try:
        stage(q, path)
    except (execsvc.Error, OSError, ValueError) as error:
        sys.exit(f"embed_text: {error}")


def call_on_failure(processes: list[BaseProcess], callback: Callable[[], object]) -> None:
    """Wait for the processes, and call back as soon as one ends badly."""
    running = {process.sentinel: process for process in processes}
    while running:
        for sentinel in multiprocessing.connection.wait(list(running)):
            assert isinstance(sentinel, int)
            process = running.pop(sentinel)
            process.join()
            if process.exitcode != 0:
                callback()
                return


def embed_file(svc: execsvc.Client, source: Path, output: Path) -> bool:
    """Run the pipeline, and return whether every stage ended well."""
    model = svc.model("minilm")
    tokens = svc.queue("tokens", capacity=8)
    embeddings = svc.queue("embeddings", capacity=8)
    spawn = multiprocessing.get_context("spawn")
    stages: list[BaseProcess] = [
        spawn.Process(target=run_stage, args=(tokenise, tokens, source)),
        spawn.Process(target=run_stage, args=(write, embeddings, output)),
    ]
    for stage in stages:
        stage.start()

    # Without this, the stream would wait for ever on a stage that has died.
    failure = svc.cancel_token()
    watcher = threading.Thread(target=call_on_failure, args=(stages, failure.cancel))
    watcher.start()
    try:
        s = svc.stream(cancel=failure)
        while True:
            s.enqueue(embeddings, embed(s, model, s.dequeue(tokens)))
            s.sync()
    except execsvc.QueueClosedError:  # The tokens have run out.
        embeddings.close()
        watcher.join()
    except execsvc.CancelledError:  # The stage has said why.
        pass
    finally:
        for stage in stages:
            stage.kill()
        watcher.join()
    return all(stage.exitcode == 0 for stage in stages)


def main() -> None:
    parser = argparse.ArgumentParser(description="Embed each line of a text file.")
    parser.add_argument("file", type=Path, help="UTF-8 text; blank lines are left out")
    parser.add_argument("--output", type=Path, default="embeddings.npy", help="an .npy file")
    arguments = parser.parse_args()
    source, output = arguments.file, arguments.output
    if not source.is_file():
        sys.exit(f"embed_text: {source} is not a file")
    if output.is_dir() or not os.access(output.parent, os.W_OK):
        sys.exit(f"embed_text: cannot write {output}")
    if output.exists() and output.samefile(source):
        sys.exit(f"embed_text: the output would overwrite {source}")

    try:
        models = {"minilm": f"hf:{REPOSITORY}/onnx/model.onnx"}
        with execsvc.connect("local", model=models) as svc:
            if not embed_file(svc, source, output):
                sys.exit("embed_text: stopped, because one of its processes failed")
    except execsvc.Error as error:
        sys.exit(f"embed_text: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
