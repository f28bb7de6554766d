import sys

import huggingface_hub
import numpy as np
import onnxruntime
import pytest
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from tokenizers import Tokenizer

from support.commands import ROOT, output_of, run_command

EXAMPLE = (sys.executable, ROOT / "examples" / "embed_text.py")
SAMPLE = ROOT / "examples" / "sample.txt"
REPOSITORY = "Xenova/all-MiniLM-L6-v2"

# The first run downloads the model.
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def model_files():
    try:
        return [
            huggingface_hub.hf_hub_download(REPOSITORY, filename)
            for filename in ("onnx/model.onnx", "tokenizer.json")
        ]
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"cannot fetch {REPOSITORY}: {error}")


def embed_directly(model_files, lines):
    """One line at a time, so that neither padding nor a mask plays any part."""
    model_path, tokenizer_path = model_files
    session = onnxruntime.InferenceSession(model_path)
    settings = Tokenizer.from_file(tokenizer_path)
    settings.padding = None
    rows = []
    for encoding in settings.compile().encode_batch(lines):
        ids = np.array([encoding.ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(["last_hidden_state"], inputs)[0][0].mean(axis=0)
        rows.append(mean / np.linalg.norm(mean))
    return np.stack(rows)


@pytest.mark.slow
def test_embeddings_match_onnxruntime_called_directly(model_files, tmp_path):
    sample = [line for line in SAMPLE.read_text(encoding="utf-8").splitlines() if line]
    # Several batches and a short last one, with a line past the tokenizer's limit.
    lines = [f"{number}: {line}" for number in range(6) for line in sample] + [" ".join(sample) * 2]
    source = tmp_path / "saved on Windows.txt"
    source.write_bytes("\r\n \r\n".join(lines).encode("utf-8-sig"))

    output_of(*EXAMPLE, source, "--output", tmp_path / "out.npy", timeout=120)

    embeddings = np.load(tmp_path / "out.npy")
    assert embeddings.dtype == np.float32
    np.testing.assert_allclose(embeddings, embed_directly(model_files, lines), atol=1e-5)


@pytest.mark.slow
def test_a_file_of_blank_lines_gives_no_rows(model_files, tmp_path):
    (tmp_path / "blank.txt").write_text("\n \n")
    output_of(*EXAMPLE, "blank.txt", cwd=tmp_path)
    assert np.load(tmp_path / "embeddings.npy").shape == (0, 384)


@pytest.mark.slow
def test_a_stage_that_fails_stops_the_rest_and_writes_nothing(model_files, tmp_path):
    (tmp_path / "latin.txt").write_bytes("café".encode("latin-1"))
    result = run_command(*EXAMPLE, "latin.txt", cwd=tmp_path)
    assert result.returncode == 1
    assert "not UTF-8" in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "embeddings.npy").exists()


def test_a_missing_file_is_reported_before_any_download(tmp_path):
    result = run_command(*EXAMPLE, "absent.txt", cwd=tmp_path, env={"HF_HUB_OFFLINE": "1"})
    assert (result.returncode, result.stderr) == (1, "embed_text: absent.txt is not a file\n")
