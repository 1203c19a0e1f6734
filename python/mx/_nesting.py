"""Arrays or symbols in nested lists, as the control-flow functions take and return them."""

from collections.abc import Iterable, Iterator
from typing import Any

from .base import ArgumentError


def flatten(nested: Any) -> list[Any]:
    if isinstance(nested, (list, tuple)):
        return [leaf for item in nested for leaf in flatten(item)]
    return [] if nested is None else [nested]


def regroup(leaves: Iterable[Any], like: Any) -> Any:
    """`leaves` in the nesting of `like`."""

    def take(pattern: Any, remaining: Iterator[Any]) -> Any:
        if isinstance(pattern, (list, tuple)):
            return [take(item, remaining) for item in pattern]
        return [] if pattern is None else next(remaining)

    return take(like, iter(leaves))


def check_same_count(given: Any, returned: Any, what: str) -> None:
    if len(flatten(given)) != len(flatten(returned)):
        raise ArgumentError(f"expected {len(flatten(given))} {what}, but got {len(flatten(returned))}")
