"""Classes that can be asked for by name."""

import json
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from .base import ArgumentError

T = TypeVar("T")
C = TypeVar("C", bound=type[Any])


class Catalog(Generic[T]):
    def __init__(self, kind: str) -> None:
        self._kind = kind
        self.classes: dict[str, type[T]] = {}

    def register(self, klass: C, name: str | None = None) -> C:
        """Make a class known by `name`, or else by its own, in any case. Use it as a decorator."""
        self.classes[(name or klass.__name__).lower()] = klass
        return klass

    def alias(self, *aliases: str) -> Callable[[C], C]:
        """A decorator that gives a class more names."""

        def add(klass: C) -> C:
            for name in aliases:
                self.register(klass, name)
            return klass

        return add

    def create(self, name: str, /, *args: Any, **kwargs: Any) -> T:
        """An instance from a name and arguments, or from JSON text such as `["name", {"setting": 1}]`."""
        if not isinstance(name, str):
            raise TypeError(f"expected the name of an {self._kind}, not {type(name).__name__}")
        if name.startswith("["):
            try:
                given, settings = json.loads(name)
                name, kwargs = str(given), {**settings, **kwargs}
            except (TypeError, ValueError) as error:
                raise ArgumentError(f"{name[:80]!r} does not describe an {self._kind}: {error}") from error
        if name.lower() not in self.classes:
            raise ArgumentError(
                f"there is no {self._kind} {name!r}; there are {', '.join(sorted(self.classes))}"
            )
        return self.classes[name.lower()](*args, **kwargs)
