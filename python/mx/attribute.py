"""Attributes for all the symbols made in a block."""

from collections.abc import Mapping

from ._scope import Scoped
from .base import ArgumentError


class AttrScope(Scoped):
    """In `with AttrScope(lr_mult="0.1"):`, every new symbol gets that attribute. Blocks nest."""

    def __init__(self, **attributes: str) -> None:
        self._attributes = checked_attributes(attributes)


def checked_attributes(attributes: Mapping[str, str]) -> Mapping[str, str]:
    for key, value in attributes.items():
        if not isinstance(value, str):
            raise ArgumentError(f"attribute {key} must be a string, not {type(value).__name__}")
    return attributes


def with_scope_attributes(own: Mapping[str, str] | None) -> dict[str, str]:
    """The attributes of the enclosing scopes, overridden by `own`."""
    merged: dict[str, str] = {}
    for scope in AttrScope._stack.entries:
        merged.update(scope._attributes)
    return {**merged, **checked_attributes(own or {})}
