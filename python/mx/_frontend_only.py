"""Points to MXNet's own Python package for the modules that only it has."""

import sys
from typing import Any

NAMES = ("contrib", "gluon", "mon", "monitor", "np", "npx", "numpy", "numpy_extension", "onnx", "rnn")


def advice(name: str) -> str:
    return (
        f"mx has no {name}, but MXNet's own Python package has, and runs on libmx. "
        "Run 'mx frontend install', and write 'import mxnet as mx'"
    )


class _Finder:
    """`from mx import gluon` would drop the text of an AttributeError, and then try this."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        package, _, module = name.partition(".")
        if package == __package__ and module in NAMES:
            raise ImportError(advice(module), name=name)


def install() -> None:
    sys.meta_path.append(_Finder)  # last, so only an import that fails comes to it
