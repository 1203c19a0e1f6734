"""Runs MXNet's own Python package on libmx, on a current Python and NumPy too."""

import os
import shlex
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from .._abi import LIBRARY_PATH
from ._startup import _mx_compat

__all__ = ["enable"]

_STARTUP_FOLDER = str(Path(__file__).resolve().parent / "_startup")


def _require_frontend() -> None:
    pip = f"{shlex.quote(sys.executable)} -m pip install"
    # The wheel asks for a NumPy older than 2, which it does not need here.
    commands = {"mxnet": f"{pip} --no-deps mxnet==1.9.1", "requests": f"{pip} requests"}
    missing = [command for name, command in commands.items() if find_spec(name) is None]
    if missing:
        raise ModuleNotFoundError(
            f"MXNet's Python package is not installed, or not all that it needs. Run: {' && '.join(missing)}"
        )


def _set_environment() -> None:
    """Through these, the Python processes that the program starts run on libmx too."""
    os.environ["MXNET_LIBRARY_PATH"] = str(LIBRARY_PATH)
    os.environ["MXNET_ENABLE_CYTHON"] = "0"  # compiled modules would be linked to MXNet's library
    folders = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    if _STARTUP_FOLDER not in folders:
        os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP_FOLDER, *folders])


def enable() -> None:
    """Make `import mxnet` use libmx, in this process and in those that it starts.

    It also gives back the names that NumPy and Python have removed since MXNet was written. Raises
    ImportError if the package is missing, or has already been imported with MXNet's own library.
    """
    _require_frontend()
    _mx_compat.install()
    _set_environment()


def _execute(arguments: Sequence[str]) -> NoReturn:
    """Replace this process with Python, given `arguments`."""
    _require_frontend()
    _set_environment()
    os.execv(sys.executable, [sys.executable, *arguments])
