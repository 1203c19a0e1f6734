"""The storage types, and the library's codes for them."""

from ._choices import checked_choice

STORAGE_TYPES = ("default", "row_sparse", "csr")


def storage_code(stype: str) -> int:
    return STORAGE_TYPES.index(checked_choice("stype", stype, *STORAGE_TYPES))
