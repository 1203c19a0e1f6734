"""Runs MXNet's own Python package on libmx, on a current Python and NumPy too."""

import os
from importlib.util import find_spec
from pathlib import Path

from .._abi import LIBRARY_PATH
from ._startup import _mx_compat

__all__ = ["enable"]

_STARTUP_FOLDER = str(Path(__file__).resolve().parent / "_startup")


def _require_frontend() -> None:
    # A folder that an uninstalled package has left counts as a package, without an origin.
    if any(getattr(find_spec(name), "origin", None) is None for name in ("mxnet", "requests")):
        raise ModuleNotFoundError(
            "MXNet's Python package is not installed, or not all that it needs. Run: mx frontend install"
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

    This is for MXNet's own wheel; the package from `mx frontend install` needs no call. It also gives back
    the names that NumPy and Python have removed since MXNet was written. Raises ImportError if the package
    is missing, or has already been imported with MXNet's own library.
    """
    _require_frontend()
    _mx_compat.install()
    _set_environment()
