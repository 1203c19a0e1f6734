"""The storage types, and the library's codes for them."""

from .base import ArgumentError

STORAGE_TYPES = ("default", "row_sparse", "csr")


def storage_code(stype: str) -> int:
    if stype not in STORAGE_TYPES:
        raise ArgumentError(f"stype must be 'default', 'row_sparse' or 'csr', not {stype!r}")
    return STORAGE_TYPES.index(stype)
