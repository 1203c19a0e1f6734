"""`mx exec`."""

import argparse
import os
import shutil
import signal
import sys
import sysconfig
from pathlib import Path

from .. import compat
from ..base import ArgumentError

EXAMPLES = """
mx exec train.py --epochs 3
mx exec pytest tests/
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "mx exec (SCRIPT | COMMAND | -m MODULE | -c CODE) [ARGUMENT ...]"
    parser.description = (
        "Run Python with these arguments, or an installed command, in such a way that `import mxnet` uses "
        "libmx. After `mx frontend install`, most programs do not need this."
    )


def _is_other_program(path: Path) -> bool:
    """Whether it is a binary, or the script of another interpreter."""
    if not path.is_file() or not os.access(path, os.X_OK):
        return False
    with path.open("rb") as file:
        line = file.readline(256)
    return line.startswith(b"\x7fELF") or (line.startswith(b"#!") and b"python" not in line)


def _program_named(word: str) -> str | None:
    """None if the word is for Python. A file wins over a command, and this environment over the PATH."""
    path = Path(word)
    if word.startswith("-") or path.suffix == ".py" or (path / "__main__.py").exists():
        return None
    if path.exists() and not path.is_dir():
        return os.path.abspath(word) if _is_other_program(path) else None
    program = shutil.which(word, path=sysconfig.get_path("scripts")) or shutil.which(word)
    if program is None:
        raise ArgumentError(f"there is no script or command {word}")
    return program


def run(options: argparse.Namespace) -> None:
    compat._require_frontend()
    program = _program_named(options.foreign[0])
    command = [program, *options.foreign[1:]] if program else [sys.executable, *options.foreign]
    compat._set_environment()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that
    os.execv(command[0], command)
