import sys
import zipfile

import pytest

from support.commands import ROOT, output_of


@pytest.mark.slow
def test_the_wheel_has_every_file_of_the_status_page(tmp_path):
    output_of(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    [wheel] = tmp_path.glob("*.whl")
    folder = "execsvc_server/status_page/assets"
    files = {f"{folder}/{file.name}" for file in (ROOT / "server" / folder).iterdir()}
    with zipfile.ZipFile(wheel) as archive:
        assert f"{folder}/index.html" in files <= set(archive.namelist())
