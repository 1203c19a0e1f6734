"""Packages that only some features need."""

import importlib
from typing import Any


def plotting_module(name: str) -> Any:
    """A module of the extra [plot], or an ImportError that says how to get it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        package = name.partition(".")[0]
        raise ImportError(
            f"drawing needs the package {package}, of libmx's extra [plot]: pip install {package}"
        ) from error
