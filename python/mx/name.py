"""Names for the layers that were given none."""

from collections import Counter

from ._scope import Scoped


class NameManager(Scoped):
    """Numbers layers by operator: convolution0, convolution1, ... A `with` block starts from zero."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def get(self, name: str | None, hint: str) -> str:
        """`name` if there is one, or else `hint` with the next free number."""
        if name:
            return name
        self._counts[hint] += 1
        return f"{hint}{self._counts[hint] - 1}"


class Prefix(NameManager):
    """Puts `prefix` before the name of every layer made in its `with` block."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        """The usual name, after the prefix."""
        return self._prefix + super().get(name, hint)


_default = NameManager()


def current() -> NameManager:
    """The manager of the innermost `with` block, or the default one."""
    entered: list[NameManager] = NameManager._stack.entries
    return entered[-1] if entered else _default
