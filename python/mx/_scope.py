"""Settings that a `with` block changes for the current thread."""

from __future__ import annotations

import threading
from typing import Any, ClassVar, TypeVar

S = TypeVar("S", bound="Scoped")


class _Stack(threading.local):
    def __init__(self) -> None:
        self.entries: list[Any] = []


class Scoped:
    """Each direct subclass has a stack for every thread, whose top is its current instance."""

    _stack: ClassVar[_Stack]

    def __init_subclass__(cls) -> None:
        if Scoped in cls.__bases__:
            cls._stack = _Stack()

    def __enter__(self: S) -> S:
        self._stack.entries.append(self)
        return self

    def __exit__(self, *_exception: object) -> None:
        self._stack.entries.pop()
