"""What commands print and write."""

import json
import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._text import printable
from ..base import ArgumentError


def reason_of(error: object) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return str(error) or ("out of memory" if isinstance(error, MemoryError) else type(error).__name__)


def report(error: object) -> None:
    """One line on stderr."""
    print(f"mx: {printable(reason_of(error))}", file=sys.stderr)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(value: object) -> None:
    """JSON has no NaN or infinity, so they become null."""
    print(json.dumps(_finite(value), indent=2))


def refuse_to_overwrite(targets: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Fails if a target is one of the inputs, under whatever name."""

    def identity(path: Path) -> tuple[int, int]:
        return path.stat().st_dev, path.stat().st_ino

    taken = {identity(path) for path in inputs if path is not None and path.exists()}
    for target in targets:
        if target.exists() and identity(target) in taken:
            raise ArgumentError(f"{target} is one of the inputs, so it is not overwritten")
