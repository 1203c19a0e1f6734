"""Turns MXNet's package into a wheel that has no native library, and runs on libmx."""

import ast
import base64
import csv
import hashlib
import io
import re
import zipfile
import zlib
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import cast

from .._replacing import replacing
from ..base import ArgumentError
from ._startup._mx_compat.frontend import VERSION

#: It satisfies `mxnet==1.9.1`, and installers prefer it to the plain version.
OWN_VERSION = f"{VERSION}+libmx"
#: MXNet's own, without their upper bounds.
REQUIREMENTS = ("numpy>1.16.0", "requests>=2.20.0", "graphviz>=0.8.1")

#: The contents of files, by their paths in a wheel.
Files = dict[str, bytes]

_TAG = "py3-none-any"
_INFO = f"mxnet-{OWN_VERSION}.dist-info"
_NOT_CODE = re.compile(r"\.(so(\.\d+)*|dylib|dll|pyd|pyc)$|^\.\./|^/")
_KEPT_INFO = re.compile(r"(?i)licen[cs]e|notice|copying|disclaimer|^METADATA$|^top_level\.txt$")
_FIRST_IMPORT = b"from . import _libmx  # added by 'mx frontend', to run this package on libmx\n"


def providers(place: Path | None = None) -> list[Distribution]:
    """The distributions that own a package `mxnet`: in a wheel, in a folder, or else those installed."""
    found = distributions() if place is None else distributions(path=[str(place)])
    return [each for each in found if re.search(r"(?m)^mxnet/__init__\.py,", each.read_text("RECORD") or "")]


def _hashes_in(distribution: Distribution) -> dict[str, str]:
    """Its property `files` would pass over those that are missing."""
    rows = csv.reader((distribution.read_text("RECORD") or "").splitlines())
    return {row[0]: row[1] for row in rows if len(row) == 3}


def _hash_of(content: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def _name_in_wheel(name: str) -> str | None:
    folder, _, rest = name.partition("/")
    if folder.endswith(".dist-info"):
        return f"{_INFO}/{rest}" if _KEPT_INFO.search(rest) else None
    return None if _NOT_CODE.search(name) else name


def files_of(distribution: Distribution) -> Files:
    """What the wheel takes from it. Another version, or a file that has changed, is an ArgumentError."""
    if distribution.version not in (VERSION, OWN_VERSION):
        raise ArgumentError(f"it is MXNet {distribution.version}, but libmx runs only version {VERSION}")
    files = {}
    for name, recorded in _hashes_in(distribution).items():
        if (new_name := _name_in_wheel(name)) is not None:
            try:
                files[new_name] = cast("Path | zipfile.Path", distribution.locate_file(name)).read_bytes()
            except (FileNotFoundError, KeyError) as error:
                raise ArgumentError(f"its {name} is missing") from error
            if _hash_of(files[new_name]) != recorded:
                raise ArgumentError(f"its {name} has been changed")
    return files


def read(place: Path) -> Files:
    """The files of MXNet's wheel, or of a folder that it is installed in."""
    place.stat()
    try:
        found = providers(place)
        if not found:
            raise ArgumentError(f"it is no wheel of MXNet {VERSION}, or not a whole one")
        return files_of(found[0])
    except (ArgumentError, zipfile.BadZipFile, zlib.error) as error:
        raise ArgumentError(f"cannot use {place}: {error}") from error


def _with_first_import(source: bytes) -> bytes:
    if _FIRST_IMPORT in source:
        return source
    docstring_end = ast.parse(source).body[0].end_lineno
    lines = source.splitlines(keepends=True)
    return b"".join([*lines[:docstring_end], _FIRST_IMPORT, *lines[docstring_end:]])


def _metadata(original: bytes) -> bytes:
    """It does not require libmx, since an installer would take any package of that name from its index."""
    kept = re.findall(r"(?m)^(?:Home-page|Author|License|License-File): .*", original.decode())
    lines = [
        "Metadata-Version: 2.1",
        "Name: mxnet",
        f"Version: {OWN_VERSION}",
        "Summary: Apache MXNet's Python package without its native libraries, set up to run on libmx",
        *kept,
        "Requires-Python: >=3.10",
        *(f"Requires-Dist: {requirement}" for requirement in REQUIREMENTS),
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def for_libmx(files: Files) -> Files:
    """The files as the wheel has them. They may come from such a wheel."""
    return files | {
        "mxnet/__init__.py": _with_first_import(files["mxnet/__init__.py"]),
        "mxnet/_libmx.py": Path(__file__).with_name("_hook.py").read_bytes(),
        f"{_INFO}/METADATA": _metadata(files[f"{_INFO}/METADATA"]),
    }


def _record_of(files: Files) -> bytes:
    rows = [(name, _hash_of(content), len(content)) for name, content in files.items()]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([*rows, (f"{_INFO}/RECORD", "", "")])
    return text.getvalue().encode()


def write(files: Files, folder: Path) -> Path:
    """The same files give the same bytes, so a lock file can hold the wheel's hash."""
    description = f"Wheel-Version: 1.0\nGenerator: libmx\nRoot-Is-Purelib: true\nTag: {_TAG}\n"
    files = {name: files[name] for name in sorted(files, key=lambda name: (name.startswith(_INFO), name))}
    files[f"{_INFO}/WHEEL"] = description.encode()
    files[f"{_INFO}/RECORD"] = _record_of(files)

    path = folder / f"mxnet-{OWN_VERSION}-{_TAG}.whl"
    with replacing(path) as (staged,), zipfile.ZipFile(staged, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if content.startswith(b"#!") else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path
