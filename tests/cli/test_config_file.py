from pathlib import Path

import pytest

from execsvc.address import TcpAddress, UnixAddress
from execsvc.errors import InvalidArgumentError
from execsvc_server.settings import Settings, load_settings

CLEAN = """\
listen = ["unix:d.sock", 7400]
max_memory = "512MiB"
[model]
"Café" = "models/net.onnx"
"""


@pytest.fixture
def load(socket_folder):
    def load(content):
        path = Path(socket_folder, "execsvc.toml")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings({"config": str(path)}, {})

    return load


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param(CLEAN.encode("utf-8-sig"), id="bom"),
        pytest.param(CLEAN.encode("utf-16"), id="utf-16"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="crlf"),
        pytest.param(CLEAN.replace("\n", "\r"), id="cr"),
        pytest.param(CLEAN.replace("\n", " \n\n\t"), id="blank lines"),
        pytest.param(CLEAN.replace("max_memory", "max-memory"), id="hyphen"),
        pytest.param(CLEAN.replace("max_memory", "maxMemory"), id="camel case"),
        pytest.param(CLEAN.replace("[model]", "[MODEL]"), id="upper case"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(load, socket_folder, content):
    assert load(content) == Settings(
        listen=(UnixAddress(f"{socket_folder}/d.sock"), TcpAddress("127.0.0.1", 7400)),
        max_memory=2**29,
        model={"Café": f"{socket_folder}/models/net.onnx"},
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("max_memroy = 1", r"'max_memroy' in .*did you mean max_memory\?"),
        ("zzz = 1", "the settings are listen, http"),
        ("max_memory = 1\nmax-memory = 2", "set twice"),
        ("max_memory = 512MiB", "not valid TOML.*line 1"),
        ("grace =\u00a030", "line 1.*no-break space"),
        ("grace = \u201c30s\u201d", "left double quotation mark"),
        ("```toml\ngrace = 30\n```", "backticks"),
        ("grace = 30s  # or so", 'unit needs quotes: "30s"'),
        ("grace = 'soon'", "bad grace.*30s"),
        ("max_queues = 0", "bad max_queues.*above 0"),
        ("max_frame_bytes = '1KiB'", "from 64KiB to 4MiB"),
        ("tls_key = 'k.pem'", "needs tls_cert"),
        ("allow_host = 'https://a.example'", "leave out any scheme"),
        ("[modle]\nnet = 'net.onnx'", r"did you mean model\?"),
        ("[model.net]\nsorce = 'net.onnx'", r"'sorce'; did you mean source\?"),
        ("[model.net]\nsource = 'a'\nmax_dealy = 1", r"did you mean max_delay\?"),
        ("[model.net]\nsource = 'a'\ninputs.x = {dtpye = 'int8'}", r"did you mean dtype\?"),
        ("[queue.q]\ncapacty = 1", r"did you mean capacity\?"),
        ("[queue.q]\nspec.x = {dtpye = 'int8'}", r"did you mean dtype\?"),
        ("[queue.q]\nmax_age = '1 fortnight'", "max_age: .*not a time"),
        ("[pipe.p]\nthrugh = 'net'", r"did you mean through\?"),
        ("log_level = 'loud'", "bad log_level.*DEBUG"),
        ("[serve]\nlisten = 7400", r"above the line \[serve\]"),
        ("config = 'other.toml'", "cannot name another"),
        ("[model]\nnet = 'net.onnx'\nlog_level = 'debug'", r"above the line \[model\]"),
        ("[model]\nnet.v2 = 'net.onnx'", "quotes"),
        (b"\n# caf\xe9", "line 2 is not UTF-8"),
        pytest.param("listen = " + "[" * 5000, "deeply nested", id="deep"),
        pytest.param("#" * (2**20 + 1), "larger than", id="large"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(load, content, cause):
    with pytest.raises(InvalidArgumentError, match=cause) as raised:
        load(content)
    assert "execsvc.toml" in str(raised.value)


@pytest.mark.parametrize("content", ["auth = 12345", "auth = '12345", "[model]\nauth = '12345'"])
def test_a_misplaced_secret_is_not_shown(load, socket_folder, content):
    with pytest.raises(InvalidArgumentError) as raised:
        load(content)
    assert "12345" not in str(raised.value).replace(socket_folder, "")


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(InvalidArgumentError, match=r"absent\.toml: No such file"):
        load_settings({"config": str(tmp_path / "absent.toml")}, {})
