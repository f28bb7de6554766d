import re

import pytest

from execsvc_server.settings.declarations import OPTIONS
from support.certificates import Certificates
from support.commands import EXECSVC, ROOT, output_of, run_command

MODEL = "class Model:\n    pass\n"


@pytest.fixture
def check(tmp_path):
    def check(config, *flags, **variables):
        (tmp_path / "c.toml").write_text(config)
        command = (*EXECSVC, "serve", "--check", "--config", "c.toml", *flags)
        return run_command(*command, cwd=tmp_path, env=variables)

    return check


def test_it_prints_each_setting_with_its_origin_and_touches_nothing(check, tmp_path):
    (tmp_path / "m.py").write_text(MODEL + "open('ran', 'w')")
    config = """
        grace = "1m"
        data_dir = "data"
        model.m = {source = "m.py", parameters = {key = "hunter3"}}
        queue.q = {durable = true, spec = {dtype = "int8", shape = [2]}}
    """
    result = check(config, "--max-memory", "1024MiB", EXECSVC_AUTH="hunter2")
    assert (result.returncode, result.stderr) == (0, "")
    rows = {row[0]: row[1:] for row in re.findall(r"(?m)^(\w+)\S* = (.*?) +# (.*)$", result.stdout)}
    assert list(rows) == list(OPTIONS)
    assert rows["grace"] == ('"60s"', str(tmp_path / "c.toml"))
    assert rows["max_memory"] == ('"1GiB"', "--max-memory")
    assert rows["auth"] == ('"<hidden>"', "EXECSVC_AUTH")
    assert rows["max_client_memory"] == ('"768MiB"', "default")
    assert "hunter" not in result.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.toml", "m.py"]


def test_it_reports_every_mistake_in_one_run(check, tmp_path):
    (tmp_path / "broken.py").write_text("class Model(\n")
    (tmp_path / "models/net/1").mkdir(parents=True)
    (tmp_path / "models/net/1/model.py").write_text(MODEL)
    (tmp_path / "models/net/config.toml").write_text("\nmax_dealy = '2ms'")
    result = check("""
        listen = ["0.0.0.0:7400", "127.0.0.1:7401", "unix:/absent/a.sock"]
        http = 7401
        tls_cert = "absent.pem"
        model_repository = "models"
        model = {gone = "gone.py", broken = "broken.py", folder = "models"}
        queue.jobs = {durable = true}
        pipe.p = {source = "job", through = "net", sink = "jobs"}
    """)
    causes = [
        "0.0.0.0:7400: .*shared secret",
        "no folder /absent",
        "listen has this address too",
        "absent.pem",
        "no file .*gone.py",
        "broken.py is not valid Python",
        "models is a folder.*--model-repository",
        r"config.toml, line 2: .*did you mean max_delay\?",
        "needs data_dir",
        r"'job'; did you mean jobs\?",
    ]
    assert result.returncode == 1
    for cause, line in zip(causes, result.stderr.splitlines(), strict=True):
        assert re.search(cause, line)


@pytest.mark.slow
def test_it_tries_the_certificates(check, tmp_path):
    certificates = Certificates(tmp_path / "tls")
    assert check("", *certificates.daemon_flags(mutual=True)).returncode == 0
    expired = certificates.issue("localhost", expired=True)
    result = check("", *certificates.daemon_flags(mutual=True, identity=expired))
    assert result.returncode == 1 and "certificate has expired" in result.stderr
    result = check("", *certificates.daemon_flags(identity=(certificates.server.cert, expired.key)))
    assert result.returncode == 1 and "tls_key" in result.stderr


def test_the_shipped_file_has_only_valid_settings():
    config = ROOT / "deploy" / "execsvc.toml"
    flags = ("--listen", "0", "--data-dir", "data")
    assert "No mistake" in output_of(*EXECSVC, "serve", "--check", "--config", config, *flags)


def test_it_goes_on_past_settings_that_it_cannot_read(check, tmp_path):
    (tmp_path / "m.py").write_text(MODEL)
    config = """
        max_memroy = "4GiB"
        grace = "5 parsecs"
        auth_file = "absent"
        model = {m = "m.py", gone = "gone.py"}
        queue = {a = {capcity = 3}, b = {capacity = "many"}, c = {}}
        pipe.p = {source = "a", through = "m", sink = "c"}
    """
    result = check(config, "--log-level=verbose")
    causes = ["max_memroy", "parsecs", "capcity", "queue.b", "verbose", "auth_file", "gone.py"]
    assert (result.returncode, result.stdout) == (1, "")
    for cause, line in zip(causes, result.stderr.splitlines(), strict=True):
        assert cause in line


def test_it_warns_of_limits_that_cannot_be_reached(check):
    result = check('max_memory = "900TiB"\nmax_client_memory = "1000TiB"')
    share, machine = result.stderr.splitlines()
    assert result.returncode == 0
    assert "warning: max_client_memory (1000.0 TiB) is above max_memory (900.0 TiB)" in share
    assert "warning: max_memory (900.0 TiB) is above the memory of this machine" in machine
