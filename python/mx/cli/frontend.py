"""`mx frontend`."""

import argparse
import contextlib
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from ..base import ArgumentError, MXNetError
from ..compat import _wheel
from ..compat._installer import Installer
from ..compat._startup._mx_compat.frontend import VERSION

EXAMPLES = """
mx frontend install
mx frontend install --from mxnet-1.9.1-py3-none-manylinux2014_x86_64.whl
mx frontend wheel wheels/
"""

_TRIAL = """if True:
    import sys, mxnet
    if not hasattr(mxnet, "_libmx"):
        sys.exit(f"another mxnet comes first on Python's path: {list(mxnet.__path__)[0]}")
"""


def _installed_files() -> _wheel.Files | None:
    """Those of the installed MXNet, if it has the right version and is intact."""
    for distribution in _wheel.providers():
        with contextlib.suppress(ArgumentError):
            return _wheel.files_of(distribution)
    return None


def _downloaded_files() -> _wheel.Files:
    installer = Installer()
    print(f"Fetching MXNet {VERSION} from your package index (47 MiB)", file=sys.stderr)
    failure = f"could not fetch mxnet=={VERSION}. Without a network, name its wheel with --from"
    with tempfile.TemporaryDirectory() as folder:
        installer.unpack(f"mxnet=={VERSION}", Path(folder), failure)
        return _wheel.read(Path(folder))


def _files_for_libmx(source: Path | None) -> _wheel.Files:
    return _wheel.for_libmx(_wheel.read(source) if source else _installed_files() or _downloaded_files())


def _refuse_other_builds(installer: Installer) -> None:
    """An installer replaces `mxnet`, but would mix the files of `mxnet-cu112`, say, with ours."""
    others = sorted({each.name for each in _wheel.providers()} - {"mxnet"})
    if others:
        raise MXNetError(
            f"the package mxnet belongs to {' and '.join(others)}. Use another environment, or first run: "
            f"{shlex.join(installer.command('uninstall', *others))}"
        )


def _try_import() -> None:
    trial = subprocess.run([sys.executable, "-c", _TRIAL], capture_output=True, text=True, errors="replace")
    if trial.returncode != 0:
        reason = trial.stderr.strip().rpartition("\n")[2] or f"status {trial.returncode}"
        raise MXNetError(f"the package is installed, but 'import mxnet' fails: {reason}")


def _install(options: argparse.Namespace) -> None:
    installer = Installer()
    _refuse_other_builds(installer)
    files = _files_for_libmx(options.source)
    # These come first, so that a failure leaves the MXNet that was there.
    needs = " ".join(map(shlex.quote, _wheel.REQUIREMENTS))
    installer.install(*_wheel.REQUIREMENTS, failure=f"could not install what MXNet's package needs: {needs}")

    if files == _installed_files():
        outcome = "is already installed"
    else:
        former = [each.version for each in _wheel.providers()]
        outcome = f"has replaced mxnet {former[0]}" if former else "is installed"
        with tempfile.TemporaryDirectory() as folder:
            _wheel.write(files, Path(folder))
            # Given a path instead of a name, `pip freeze` would list this temporary folder.
            where = ["--no-index", "--find-links", folder, f"mxnet=={_wheel.OWN_VERSION}"]
            installer.install("--no-deps", "--force-reinstall", *where, failure="could not install the wheel")
    _try_import()
    print(f"mxnet {_wheel.OWN_VERSION} {outcome} in {sys.prefix}, and 'import mxnet' runs on libmx")


def _write_wheel(options: argparse.Namespace) -> None:
    options.folder.mkdir(parents=True, exist_ok=True)
    print(_wheel.write(_files_for_libmx(options.source), options.folder))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    install = actions.add_parser("install", help="install it in the environment that has this libmx")
    wheel = actions.add_parser("wheel", help="write it as a wheel for any machine, and print the path")
    wheel.add_argument("folder", type=Path, metavar="DIR", help="made if it is missing")
    for action in (install, wheel):
        action.add_argument(
            "--from",
            dest="source",
            type=Path,
            metavar="WHEEL",
            help=f"a wheel of MXNet {VERSION}; default: the installed package, or else your package index",
        )


def run(options: argparse.Namespace) -> None:
    {"install": _install, "wheel": _write_wheel}[options.action](options)
