"""Files that belong together, replaced together."""

import contextlib
from collections.abc import Iterator
from ctypes import byref, c_char_p
from pathlib import Path

from ._abi import FilePath, Owner, decode, encode_path, handles, lib


class _StagedFile(Owner):
    _free = lib.MXStagedFileFree

    def __init__(self, path: FilePath) -> None:
        staging_path = c_char_p()
        lib.MXStagedFileCreate(encode_path(path), byref(staging_path), byref(self.handle))
        self.path = Path(decode(staging_path.value or b""))


@contextlib.contextmanager
def replacing(*paths: FilePath) -> Iterator[list[Path]]:
    """Names to write to, which become `paths` only if all goes well. The last path vouches for the others."""
    files = list(map(_StagedFile, paths))
    try:
        yield [file.path for file in files]
        lib.MXStagedFilesCommit(len(files), handles(files))
    finally:
        files.clear()  # a traceback would keep them, and their room on the disk


def set_aside(path: FilePath) -> None:
    """Call the file `.NAME.old` until it is next replaced."""
    lib.MXFileSetAside(encode_path(path))
