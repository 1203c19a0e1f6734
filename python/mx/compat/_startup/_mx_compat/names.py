"""Adds names to a module, and leaves those that it has alone."""

from typing import Any


def add_missing(target: Any, names: dict[str, object]) -> None:
    for name, value in names.items():
        if name not in vars(target):  # hasattr would make NumPy warn
            setattr(target, name, value)
