"""Runs this environment's pip or uv, which know the user's index, proxy and credentials."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from ..base import MXNetError


def _was_made_by_uv() -> bool:
    settings = Path(sys.prefix, "pyvenv.cfg")
    return settings.is_file() and re.search(rb"(?m)^uv *=", settings.read_bytes()) is not None


class Installer:
    def __init__(self) -> None:
        uv = shutil.which(os.environ.get("UV") or "uv")  # `uv run` sets the variable
        has_pip = find_spec("pip") is not None
        if uv and (_was_made_by_uv() or not has_pip):
            self._program, self._options = [uv, "pip"], ["--python", sys.executable]
            self._quietly = ["--quiet"]
            self._elsewhere = ["--python-platform", "x86_64-manylinux2014"]
        elif has_pip:
            self._program, self._options = [sys.executable, "-m", "pip"], []
            self._quietly = ["--quiet", "--no-warn-conflicts"]  # with the MXNet that is about to go
            self._elsewhere = ["--platform", "manylinux2014_x86_64", "--no-compile", "--no-user"]
        else:
            raise MXNetError(
                f"{sys.executable} has no pip, and uv is not on the PATH. To get pip, run: "
                f"{shlex.quote(sys.executable)} -m ensurepip"
            )

    def command(self, action: str, *arguments: str | Path) -> list[str]:
        return [*self._program, action, *self._options, *map(str, arguments)]

    def install(self, *arguments: str | Path, failure: str) -> None:
        """The installer prints its own reason before `failure` is raised."""
        if subprocess.call(self.command("install", *self._quietly, *arguments), stdout=sys.__stderr__) != 0:
            raise MXNetError(failure)

    def unpack(self, requirement: str, folder: Path, failure: str) -> None:
        """Takes the wheel for Linux on x86_64, whatever this machine is."""
        options = ["--no-deps", "--only-binary", ":all:", *self._elsewhere, "--target"]
        self.install(*options, folder, requirement, failure=failure)
