"""In CI, no way to skip a test goes unnoticed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from allowed_skips import NO_MODELS

CONFIGURATION = Path(__file__).parents[3] / "pyproject.toml"

WITH_A_REASON = {
    "call": "def test(): pytest.skip(REASON)",
    "mark": "@pytest.mark.skipif(True, reason=REASON)\ndef test(): pass",
    "fixture": "@pytest.fixture\ndef missing(): pytest.skip(REASON)\ndef test(missing): pass",
    "module": "pytest.skip(REASON, allow_module_level=True)",
}
NEVER_ALLOWED = {
    "import": "def test(): pytest.importorskip('not_installed')",
    "import_of_module": "pytest.importorskip('not_installed')",
    "no_parameters": "@pytest.mark.parametrize('x', [])\ndef test(x): pass",
    "xfail": "@pytest.mark.xfail(reason=REASON)\ndef test(): assert False",
}
EVERY_WAY = WITH_A_REASON | NEVER_ALLOWED


def run_pytest(folder, sources, reason, ci):
    """The exit status and the last line, with the project's configuration."""
    for name, source in sources.items():
        (folder / f"test_{name}.py").write_text(f"import pytest\nREASON = {reason!r}\n{source}\n")
    options = ["-q", "-c", CONFIGURATION, "--rootdir", folder, "--continue-on-collection-errors"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, folder],
        env=os.environ | {"CI": ci, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout.splitlines()[-1].split(" in ")[0]


@pytest.mark.parametrize(
    ("sources", "reason", "ci", "expected"),
    [
        pytest.param(EVERY_WAY, "not listed", "", (0, "7 skipped, 1 xfailed"), id="outside CI"),
        pytest.param(EVERY_WAY, "not listed", "true", (1, "3 failed, 5 errors"), id="not listed"),
        pytest.param(WITH_A_REASON, NO_MODELS, "true", (0, "4 skipped"), id="listed"),
        pytest.param({"xfail": EVERY_WAY["xfail"]}, NO_MODELS, "true", (1, "1 failed"), id="xfail alone"),
    ],
)
def test_only_listed_skips_pass_in_ci(tmp_path, sources, reason, ci, expected):
    assert run_pytest(tmp_path, sources, reason, ci) == expected
