"""Python runs this as it starts, since `mx exec` has put its folder on PYTHONPATH."""

import importlib
import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


def _run_the_hidden_sitecustomize() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    spec = PathFinder.find_spec("sitecustomize", [path for path in sys.path if os.path.abspath(path) != here])
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


importlib.import_module("_mx_compat").install()
_run_the_hidden_sitecustomize()
