"""Settings that are one of a few words."""

from .base import ArgumentError


def checked_choice(setting: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ArgumentError(f"{setting} must be one of {', '.join(choices)}, not {value!r}")
    return value
