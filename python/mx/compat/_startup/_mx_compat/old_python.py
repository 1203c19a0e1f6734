"""Gives back what the standard library has removed since MXNet was written."""

import collections.abc
import re
import sys
import time
from importlib.util import find_spec
from types import ModuleType

from .names import add_missing


class _Version:
    """Compares by the numbers in its text, which is all that the users of distutils.version here need."""

    def __init__(self, text: object) -> None:
        self.vstring = str(text)
        self.version = [int(number) for number in re.findall(r"\d+", self.vstring)]

    def __str__(self) -> str:
        return self.vstring

    def __eq__(self, other: object) -> bool:
        return self.version == _Version(other).version

    def __lt__(self, other: object) -> bool:
        return self.version < _Version(other).version

    def __le__(self, other: object) -> bool:
        return self.version <= _Version(other).version

    def __gt__(self, other: object) -> bool:
        return not self <= other

    def __ge__(self, other: object) -> bool:
        return not self < other


def _read_truth(word: str) -> int:
    for value, words in enumerate(("n no f false off 0", "y yes t true on 1")):
        if word.lower() in words.split():
            return value
    raise ValueError(f"{word!r} is neither true nor false")


def _restore_distutils() -> None:
    if "distutils" in sys.modules or find_spec("distutils") is not None:
        return
    package, version, util = (ModuleType(f"distutils{part}") for part in ("", ".version", ".util"))
    add_missing(version, {"LooseVersion": _Version, "StrictVersion": _Version})
    add_missing(util, {"strtobool": _read_truth})
    add_missing(package, {"version": version, "util": util, "__path__": []})
    sys.modules.update({module.__name__: module for module in (package, version, util)})


def restore() -> None:
    kinds = ("Callable", "Hashable", "Iterable", "Iterator", "Mapping", "MutableMapping", "Sequence", "Sized")
    add_missing(collections, {name: getattr(collections.abc, name) for name in kinds})
    add_missing(time, {"clock": time.perf_counter})
    _restore_distutils()
