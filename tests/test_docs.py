"""Runs the code in README.md and the pages under docs/.

A page's `python` blocks run from top to bottom as one script, and so do its shell blocks.
A comment on the line above a block changes its lot:

    <!-- not run -->    this Python block is only compiled
    <!-- run -->        this shell block runs too; most cannot, as they install or never end

Each script has an empty folder, with links to scripts/ and examples/, and a daemon of its own
at EXECSVC_TARGET. Without --slow, only README.md's Python runs.
"""

import ast
import os
import re
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from support.commands import ROOT, output_of

PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])
SHELLS = ("sh", "bash", "shell")
SECONDS_FOR_A_PAGE = 100
BLOCK = re.compile(
    r"(?:^ *<!-- *(?P<marker>run|not run)\b[^\n]*-->\s*\n)?"
    r"^ *(?P<fence>`{3,})(?P<language>\w*)[^\n]*\n(?P<code>.*?)^ *(?P=fence) *$",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    language: str
    runs: bool
    lines_above: int
    code: str


def blocks_in(text):
    for match in BLOCK.finditer(text):
        language = "shell" if match["language"] in SHELLS else match["language"]
        runs = match["marker"] == "run" or (language == "python" and not match["marker"])
        lines_above = text.count("\n", 0, match.start("code"))
        yield Block(language, runs, lines_above, textwrap.dedent(match["code"]))


def script_of(text, language):
    """Join the blocks that run, each at its line in the page, for the sake of tracebacks."""
    script = ""
    for block in blocks_in(text):
        if block.language == language and block.runs:
            script += "\n" * (block.lines_above - script.count("\n")) + block.code
    return script


def scripts_in(language):
    return [
        pytest.param(script, id=str(page.relative_to(ROOT)))
        for page in PAGES
        if (script := script_of(page.read_text(encoding="utf-8"), language))
    ]


@pytest.fixture
def run_script(tmp_path, socket_folder, start_daemon):
    folder = Path(socket_folder)  # A page may listen at unix:./app.sock.
    for name in ("scripts", "examples"):
        (folder / name).symlink_to(ROOT / name)
    env = {
        "EXECSVC_TARGET": start_daemon().unix,
        "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"],
        "XDG_RUNTIME_DIR": socket_folder,
    }

    def run(script, filename, *interpreter):
        (tmp_path / filename).write_text(script, encoding="utf-8")
        command = (*interpreter, tmp_path / filename)
        output_of(*command, cwd=folder, env=env, timeout=SECONDS_FOR_A_PAGE)

    return run


@pytest.mark.sampled
@pytest.mark.parametrize("script", scripts_in("python"))
def test_python_blocks_run(run_script, script):
    run_script(script, "page.py", sys.executable)


@pytest.mark.slow
@pytest.mark.parametrize("script", scripts_in("shell"))
def test_marked_shell_blocks_run(run_script, script):
    run_script(script, "page.sh", "bash", "-e", "-o", "pipefail")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_python_blocks_that_cannot_run_still_compile(page):
    for block in blocks_in(page.read_text(encoding="utf-8")):
        if block.language == "python" and not block.runs:
            source = "\n" * block.lines_above + block.code
            compile(source, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def test_the_paths_in_the_recipes_exist():
    text = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    text = text.replace("`S/", "`server/execsvc_server/").replace("`C/", "`client/execsvc_client/")
    paths = re.findall(r"`([\w.]+/[\w./]*)`", text)
    assert [path for path in paths if "NAME" not in path and not (ROOT / path).exists()] == []


def test_markers_choose_the_blocks_that_run():
    page = textwrap.dedent("""\
        ```python
        first
        ```
        <!-- not run: needs a camera -->

        ```python
        second
        ```
        ```sh
        third
        ```
        - In a list:
          <!-- run -->
          ```bash
          fourth
          ```
        """)
    assert script_of(page, "python") == "\nfirst\n"
    assert script_of(page, "shell") == "\n" * 14 + "fourth\n"
