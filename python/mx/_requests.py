"""What to do with a gradient."""

from __future__ import annotations

from enum import IntEnum

from .base import ArgumentError


class GradReq(IntEnum):
    """Leave a gradient out, overwrite its array, or add to it. "null", "write" and "add" serve too."""

    NULL = 0
    WRITE = 1
    ADD = 3

    @classmethod
    def of(cls, request: GradReqLike) -> GradReq:
        """The request for a word such as "write", or for a member."""
        for member in cls:
            if request in (member, member.word):
                return member
        raise ArgumentError(
            f"a gradient request must be 'null', 'write', 'add' or a GradReq, not {request!r}"
        )

    @property
    def word(self) -> str:
        """As MXNet spells it: "null", "write" or "add"."""
        return self.name.lower()


GradReqLike = GradReq | str
