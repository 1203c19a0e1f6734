"""Adjusts NumPy, the standard library and MXNet's package as each is imported.

`import mxnet` loads this, and so does any Python under `mx exec`. So it imports nothing from `mx`, and little
else. Wheels that users have installed rely on the place of this file, and on `install`.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import Any

from . import frontend, numpy_interface, old_numpy, old_python

_AFTER_IMPORT = {"numpy": old_numpy.restore, **frontend.AFTER_IMPORT, **numpy_interface.AFTER_IMPORT}


class _AdjustingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _AFTER_IMPORT[module.__name__](module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name not in _AFTER_IMPORT:
            return None
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = spec.loader and _AdjustingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


def install() -> None:
    # This package may be loaded twice, under two names.
    if any(type(finder).__module__.endswith("_mx_compat") for finder in sys.meta_path):
        return
    for name, adjust in _AFTER_IMPORT.items():
        if name in sys.modules:
            adjust(import_module(name))  # which waits if another thread is importing it
    old_python.restore()
    sys.meta_path.insert(0, _Finder())
