"""The examples in the docs run, and their links lead somewhere. docs/contributing.md has the conventions."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mx

ROOT = Path(__file__).parents[3]
README = ROOT / "README.md"
CHAPTERS = sorted(page for page in (ROOT / "docs").glob("*.md") if page.name != "index.md")
PAGES = [README, *CHAPTERS]


def blocks_of(page: Path) -> list[tuple[str, str]]:
    """The language and the text of each."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def run_in_shell(commands: str) -> None:
    """With this test's Python and package, whatever is on the PATH."""
    if "mx plot" in commands and not shutil.which("dot"):
        pytest.skip("drawing needs Graphviz's dot")
    python = shlex.quote(sys.executable)
    functions = f'python() {{ {python} "$@"; }}\nmx() {{ python -m mx "$@"; }}\n'
    environment = os.environ | {"PYTHONPATH": str(Path(mx.__file__).parents[1])}
    subprocess.run(["bash", "-euo", "pipefail", "-c", functions + commands], env=environment, check=True)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"python", "bash"} & dict(blocks_of(page)).keys()],
    ids=lambda page: page.name,
)
def test_examples_run(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for language, text in blocks_of(page):
        if language == "python":
            exec(text, scope)
            assert capsys.readouterr().out
        elif language == "bash":
            run_in_shell(text)
        elif file := re.match(r"// (\w+\.cc?)\n", text):
            Path(file[1]).write_text(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_exist(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"[^\[]\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    _, table = README.read_text().split("\n## Docs\n")
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", table, flags=re.MULTILINE)
    assert sorted(listed) == [page.name for page in CHAPTERS]
