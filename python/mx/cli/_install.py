"""What `mx info` says of the install."""

import importlib.metadata
import os
import platform
import re
import shutil
from ctypes import c_char_p, c_int
from pathlib import Path
from typing import Any

from .. import __version__, runtime
from .._abi import LIBRARY_PATH, lib, result_of
from .._registry import operator_names
from .._text import table

_PACKAGES = ("numpy", "mxnet", "mpich", "matplotlib", "graphviz")
_VECTOR_FEATURES = r"sse[24].*|avx.*|fma|f16c|amx.*|asimd.*|sve.*|bf16|i8mm"


def _cpu_field(*keys: str) -> str:
    source = Path("/proc/cpuinfo")
    found = source.exists() and re.search(
        rf"^(?:{'|'.join(keys)})\s*: *(.*)", source.read_text(), re.MULTILINE
    )
    return found[1] if found else ""


def _version_of(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def describe_install() -> dict[str, Any]:
    flags = _cpu_field("flags", "Features").split()
    return {
        "kind": "install",
        "version": __version__,
        "mxnet_abi": result_of(c_int, lib.MXGetVersion),
        "library": str(LIBRARY_PATH),
        "python": platform.python_version(),
        "cpu": _cpu_field("model name") or platform.machine(),
        "cpu_features": [flag for flag in flags if re.fullmatch(_VECTOR_FEATURES, flag)],
        "instruction_set": result_of(c_char_p, lib.MXGetInstructionSet).decode(),
        "threads": result_of(c_int, lib.MXGetNumThreads),
        "operator_names": len(operator_names()),
        "features": [feature.name for feature in runtime.feature_list() if feature.enabled],
        "bundled_libraries": sorted(
            path.name for path in LIBRARY_PATH.parent.glob("*.so*") if path.stem not in ("libmx", "libmxnet")
        ),
        "packages": {name: _version_of(name) for name in _PACKAGES},
        "dot": shutil.which("dot"),
        "environment": {
            name: value
            for name, value in sorted(os.environ.items())
            if name.startswith(("MX_", "MXNET_")) or name == "OMP_NUM_THREADS"
        },
    }


def print_install(install: dict[str, Any]) -> None:
    packages = (f"{name} {version or '(not installed)'}" for name, version in install["packages"].items())
    rows = [
        ("libmx", f"{install['version']}, with MXNet's ABI {install['mxnet_abi']}"),
        ("Library", install["library"]),
        ("Python", install["python"]),
        ("CPU", install["cpu"]),
        ("CPU features", " ".join(install["cpu_features"])),
        ("Instruction set", install["instruction_set"]),
        ("Threads", install["threads"]),
        ("Operator names", install["operator_names"]),
        ("Build features", " ".join(install["features"])),
        ("Bundled libraries", " ".join(install["bundled_libraries"]) or "none"),
        ("Packages", ", ".join(packages)),
        ("Graphviz's dot", install["dot"] or "not installed"),
        *(("Environment", f"{name}={value}") for name, value in install["environment"].items()),
    ]
    print(table(rows))
