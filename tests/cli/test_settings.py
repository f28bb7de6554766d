import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.address import TcpAddress, UnixAddress
from execsvc.errors import InvalidArgumentError
from execsvc_server.settings import Settings, load_settings
from execsvc_server.settings.declarations import OPTIONS
from execsvc_server.settings.machine import usable_memory
from execsvc_server.settings.option import flag_for
from support.commands import ROOT

SECRET = "hunter2"


def test_the_defaults_follow_the_machine():
    settings = load_settings({"auth": None}, {"EXECSVC_AUTH": ""})
    assert settings == Settings()
    assert (settings.listen, settings.auth, settings.model) == ((), None, {})
    assert settings.max_memory == usable_memory() // 2
    assert settings.max_shared_memory == usable_memory() // 4


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path):
    config = tmp_path / "execsvc.toml"
    config.write_text("max_memory = 1\nmax_shared_memory = 1\nlog_level = 'debug'")
    environ = {
        "EXECSVC_CONFIG": str(config),
        "EXECSVC_MAX_MEMORY": "2",
        "EXECSVC_MAX_SHARED_MEMORY": "2",
    }
    settings = load_settings({"max_shared_memory": 0}, environ)
    assert (settings.max_shared_memory, settings.max_memory, settings.log_level) == (0, 2, "DEBUG")


@pytest.mark.parametrize(
    ("written", "size"),
    [
        (4096, 4096),
        (1e9, 10**9),
        ("4096", 4096),
        ("512MiB", 2**29),
        ("512 mib", 2**29),
        ("512M", 2**29),
        ("512MB", 512 * 10**6),
        ("1.5GiB", 3 * 2**29),
        ("2.01kB", 2010),
    ],
)
def test_sizes_take_units(written, size):
    assert load_settings({"max_memory": written}, {}).max_memory == size


@pytest.mark.parametrize(
    "written", [0, -1, True, 1.5, float("nan"), "", "1.5", "1,5GB", "9 parsecs", "99999999TiB", [1]]
)
def test_a_bad_size_names_its_key_and_source(written):
    with pytest.raises(InvalidArgumentError, match="max_memory in the arguments"):
        load_settings({"max_memory": written}, {})


@pytest.mark.parametrize(
    "written", ["7400, unix:/a.sock", [7400, "unix:/a.sock"], [":7400", "unix:/a.sock", "7400"]]
)
def test_listen_takes_lists_and_bare_ports(written):
    expected = (TcpAddress("127.0.0.1", 7400), UnixAddress("/a.sock"))
    assert load_settings({"listen": written}, {}).listen == expected


@pytest.mark.parametrize(
    "written",
    [
        {"a": "x,y.onnx", "b": "hf:org/repo/m.onnx"},
        ["a=x,y.onnx", "b=hf:org/repo/m.onnx"],
        "a=x,y.onnx, b=hf:org/repo/m.onnx",
    ],
)
def test_models_take_a_table_or_pairs(written):
    expected = {"a": os.path.abspath("x,y.onnx"), "b": "hf:org/repo/m.onnx"}
    assert load_settings({"model": written}, {}).model == expected


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("net.onnx", "NAME=PATH"),
        ("=net.onnx", "not a name"),
        ("a=", "needs a path"),
        ("a=hf:org/repo", "ORG/REPO/FILE"),
        (["a=x", "a=y"], "named twice"),
    ],
)
def test_a_bad_model_says_what_to_write(written, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        load_settings({"model": written}, {})


def test_a_misspelt_keyword_or_variable_names_the_nearest():
    with pytest.raises(InvalidArgumentError, match=r"'models' in the arguments.*mean model\?"):
        load_settings({"models": {}}, {})
    with pytest.raises(InvalidArgumentError, match=r"environment.*mean EXECSVC_MAX_MEMORY\?"):
        load_settings({}, {"EXECSVC_MAX_MEMROY": "1"})


def test_other_programs_variables_are_left_alone():
    names = ["EXECSVC_TARGET", "EXECSVC_PORT", "EXECSVC_SERVICE_HOST", "MAX_MEMORY"]
    assert load_settings({}, dict.fromkeys(names, "x")) == Settings()


def test_the_secret_is_not_in_the_repr():
    settings = load_settings({}, {"EXECSVC_AUTH": SECRET})
    assert settings.auth == SECRET
    assert SECRET not in repr(settings)


@pytest.mark.parametrize(
    "keywords", [{"auth": [SECRET]}, {"auth": SECRET + "\udc80"}, {"atuh": SECRET}, {"auth": ""}]
)
def test_a_bad_secret_is_refused_without_being_shown(keywords):
    with pytest.raises(InvalidArgumentError, match="auth") as raised:
        load_settings(keywords, {})
    assert SECRET not in str(raised.value)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda values: st.lists(values) | st.dictionaries(st.text(), values),
    max_leaves=4,
)


@given(st.sampled_from(list(OPTIONS)) | st.text(max_size=5), JSON)
def test_any_value_is_taken_or_refused_clearly(key, value):
    try:
        load_settings({key: value}, {})
    except InvalidArgumentError as error:
        assert "in the arguments" in str(error)


def test_every_setting_is_in_the_guide():
    guide = (ROOT / "docs/reference/command-line.md").read_text()
    for name in OPTIONS:
        assert f"`{flag_for(name)} " in guide


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/jobs/mine\n",
            "sys/fs/cgroup/jobs/mine/memory.max": "max\n",
            "sys/fs/cgroup/jobs/memory.max": "4096\n",
            "sys/fs/cgroup/memory.max": "8192\n",
        },
        {
            "proc/self/cgroup": "5:cpu:/other\n4:memory:/docker/abc\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "4096\n",
        },
    ],
    ids=["v2", "v1"],
)
def test_the_tightest_cgroup_limit_counts(tmp_path, files):
    assert usable_memory(str(tmp_path)) > 2**20
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert usable_memory(str(tmp_path)) == 4096
