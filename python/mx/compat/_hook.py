"""Makes this package run on libmx. `mx frontend` copies this into MXNet's package, as its first import.

It only finds libmx, which can thus be upgraded or moved. It does not import `mx`, which would take time, and
would change how Ctrl-C is handled.
"""

import os
import sys
from importlib.util import find_spec, module_from_spec, spec_from_file_location

_NAME = "_mx_compat"


def _find_adjustments() -> str:
    spec = find_spec("mx")
    packages = list(spec.submodule_search_locations or ()) if spec else []
    packages += [os.path.join(folder, "mx") for folder in sys.path]  # a program's own mx.py may come first
    for package in packages:
        path = os.path.join(package, "compat", "_startup", _NAME, "__init__.py")
        if os.path.isfile(path):
            return os.path.abspath(path)
    raise ImportError(
        f"this mxnet runs on libmx, which {sys.executable} lacks, or has in too old a version. Install "
        "libmx, or go back to MXNet's own library with: pip install --force-reinstall mxnet==1.9.1"
    )


def _start() -> None:
    if _NAME not in sys.modules:
        spec = spec_from_file_location(_NAME, _find_adjustments())
        assert spec is not None
        assert spec.loader is not None
        sys.modules[_NAME] = module = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[_NAME]
            raise
    sys.modules[_NAME].install()


_start()
