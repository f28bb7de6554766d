import pytest

from execsvc.errors import InvalidArgumentError
from execsvc.items.grammar import MAX_DEPTH
from execsvc.serving.config import ModelConfig
from execsvc_server.settings import load_settings


@pytest.mark.parametrize(
    ("written", "seconds"),
    [(30, 30), (0.5, 0.5), (1e-05, 1e-05), ("30", 30), ("2ms", 0.002), ("250us", 0.00025),
     (" 1.5 Min ", 90), ("1h30m", 5400), ("1d", 86400), ("0s", 0)],
)  # fmt: skip
def test_a_time_takes_units(written, seconds):
    assert load_settings({"grace": written}, {}).grace == seconds


@pytest.mark.parametrize("written", [-1, "-1s", "s", "1,5s", "5 MiB", "1m30", True, "nan", [1]])
def test_what_is_no_time_is_refused(written):
    with pytest.raises(InvalidArgumentError, match=r"bad grace.*not a time"):
        load_settings({"grace": written}, {})


def test_tables_take_units_and_any_spelling_of_their_keys():
    settings = load_settings(
        {
            "queue": "q={max-bytes='1MiB', MaxAge='2m'}",
            "model": {"m": {"source": "m.onnx", "max-delay": "2ms", "run_timeout": "1m"}},
        },
        {},
    )
    assert settings.queue == {"q": {"max_bytes": 2**20, "max_age": 120}}
    config = ModelConfig.checked(settings.model["m"].config)
    assert (config.max_delay, config.run_timeout) == (0.002, 60)


def test_limits_follow_from_memory_unless_given():
    large = load_settings({"max_memory": "1GiB", "max_queues": 8, "max_client_tokens": "5"}, {})
    assert (large.max_streams, large.max_client_streams) == (16384, 12288)
    assert (large.max_client_queues, large.max_client_tokens) == (6, 5)
    assert large.max_client_memory == 768 * 2**20
    small = load_settings({"max_memory": "1MiB", "max_queues": 1}, {})
    assert (small.max_streams, small.max_client_queues) == (1024, 1)
    assert small.max_nesting == MAX_DEPTH
