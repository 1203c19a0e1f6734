"""`mx frontend` makes and installs a wheel. A miniature of MXNet's wheel stands in for the real one."""

import base64
import csv
import hashlib
import io
import os
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from mx._abi import LIBRARY_PATH, PREFIX
from mx.cli import main

WHEEL = "mxnet-1.9.1+libmx-py3-none-any.whl"
INFO = "mxnet-1.9.1+libmx.dist-info"


def record_row(name, content):
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return [name, f"sha256={digest}", str(len(content))]


def miniature(folder, name="mxnet", version="1.9.1"):
    info, tag = f"{name}-{version}.dist-info", "py3-none-manylinux2014_x86_64"
    files = {
        "mxnet/__init__.py": '# A licence\n"""The docstring."""\nfrom . import base\n',
        "mxnet/libinfo.py": f"__version__ = '{version}'\ndef find_lib_path(prefix='libmxnet'): ...\n",
        "mxnet/base.py": "import ctypes\nfrom .libinfo import *\n_LIB = ctypes.CDLL(*find_lib_path())\n",
        "mxnet/libmxnet.so": "native",
        "mxnet/libopenblas.so.0": "native",
        f"{info}/LICENSE": "The licence",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nLicense: Apache 2.0\n"
        "Requires-Dist: numpy (<2.0.0,>1.16.0)\nRequires-Dist: graphviz (<0.9.0,>=0.8.1)\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    rows = [",".join(record_row(name, text.encode())) for name, text in files.items()]
    files[f"{info}/RECORD"] = "\n".join([*rows, f"{info}/RECORD,,"])
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-{tag}.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return Path(wheel.filename)


def unpacked(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def run(*command, **settings):
    """pip gets no index and none of this machine's settings."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("PIP_", "PYTHON"))}
    environment |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PYTHONPATH": PREFIX.parent}
    return subprocess.run(command, capture_output=True, text=True, env=environment | settings)


def convert(source, folder):
    assert main(["frontend", "wheel", str(folder), "--from", str(source)]) == 0
    return folder / WHEEL


@pytest.fixture
def environment(tmp_path):
    """A new environment's Python and packages. It borrows pip and the rest from this one."""
    venv.create(tmp_path / "environment", symlinks=True)
    (packages,) = tmp_path.glob("environment/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    return tmp_path / "environment" / "bin" / "python", packages


def test_the_wheel_has_a_true_record_the_licence_and_no_native_code_or_pins(tmp_path, capsys):
    path = convert(miniature(tmp_path), tmp_path / "new" / "folder")
    assert capsys.readouterr().out == f"{path}\n"
    with zipfile.ZipFile(path) as wheel:
        files = {name: wheel.read(name) for name in wheel.namelist()}
    record = list(csv.reader(io.StringIO(files.pop(f"{INFO}/RECORD").decode())))
    assert record == [*(record_row(*file) for file in files.items()), [f"{INFO}/RECORD", "", ""]]
    assert not [name for name in files if ".so" in name]
    assert files[f"{INFO}/LICENSE"] == b"The licence"
    assert b"Tag: py3-none-any\n" in files[f"{INFO}/WHEEL"]
    assert b"License: Apache 2.0\n" in files[f"{INFO}/METADATA"]
    assert b"<" not in files[f"{INFO}/METADATA"]
    assert convert(path, tmp_path / "again").read_bytes() == path.read_bytes()


def test_what_is_not_mxnets_wheel_is_refused(tmp_path, capsys):
    whole = miniature(tmp_path).read_bytes()
    (tmp_path / "short.whl").write_bytes(whole[:-100])
    (tmp_path / "damaged.whl").write_bytes(whole.replace(b"docstring", b"docstrong"))
    (unpacked(miniature(tmp_path), tmp_path / "edited") / "mxnet" / "base.py").write_text("")
    (unpacked(miniature(tmp_path), tmp_path / "partial") / "mxnet" / "base.py").unlink()
    for source, reason in {
        miniature(tmp_path, version="1.8.0"): "it is MXNet 1.8.0, but libmx runs only version 1.9.1",
        "missing.whl": "No such file",
        "short.whl": "no wheel of MXNet 1.9.1",
        "damaged.whl": "Bad CRC",
        "edited": "mxnet/base.py has been changed",
        "partial": "mxnet/base.py is missing",
    }.items():
        assert main(["frontend", "wheel", str(tmp_path / "out"), "--from", str(tmp_path / source)]) == 1
        assert reason in capsys.readouterr().err
    assert not list(tmp_path.glob("out/*"))


def test_install_replaces_an_old_mxnet_once_and_uninstall_leaves_nothing(environment, tmp_path):
    python, packages = environment
    unpacked(miniature(tmp_path, version="1.0.0"), packages)
    refused = run(python, "-m", "mx", "exec", "-c", "import mxnet").stderr
    assert "is MXNet 1.0.0, but libmx runs only version 1.9.1" in refused

    install = (python, "-m", "mx", "frontend", "install")
    done = run(*install, PIP_FIND_LINKS=miniature(tmp_path / "index").parent)
    assert "has replaced mxnet 1.0.0" in done.stdout, done.stderr
    assert not list(packages.rglob("*.so*"))
    assert "is already installed" in run(*install).stdout
    printed = run(python, "-c", "import mxnet; print(mxnet.__doc__, mxnet.base._LIB._name)").stdout
    assert printed == f"The docstring. {LIBRARY_PATH}\n"

    assert run(python, "-m", "pip", "install", "mxnet==1.9.1").returncode == 0  # with its requirements
    assert run(python, "-m", "pip", "uninstall", "--yes", "mxnet").returncode == 0
    assert [path.name for path in packages.iterdir()] == ["borrowed.pth"]


def test_install_leaves_another_build_of_mxnet_alone(environment, tmp_path):
    python, packages = environment
    unpacked(miniature(tmp_path, name="mxnet_cu112"), packages)
    assert "-m pip uninstall mxnet_cu112" in run(python, "-m", "mx", "frontend", "install").stderr
    assert not (packages / "mxnet" / "_libmx.py").exists()


def test_the_package_says_when_libmx_is_missing_or_passed_over(tmp_path):
    folder = unpacked(convert(miniature(tmp_path), tmp_path), tmp_path / "packages")
    alone = run(sys.executable, "-S", "-c", "import mxnet", PYTHONPATH=folder)
    assert "ImportError: this mxnet runs on libmx, which" in alone.stderr

    path = f"{folder}{os.pathsep}{PREFIX.parent}"
    other = Path(sys.modules["numpy._core._multiarray_umath"].__file__)
    for library, reason in {other: "which is not libmx", "gone.so": "MXNET_LIBRARY_PATH is gone.so"}.items():
        failed = run(sys.executable, "-c", "import mxnet", PYTHONPATH=path, MXNET_LIBRARY_PATH=library)
        assert reason in failed.stderr
