"""Plugins: operators in a shared library, which `mx build-op` compiles."""

from ._abi import FilePath, encode_path, lib


def load(path: FilePath, verbose: bool = True) -> None:
    """Add the operators of a plugin to `mx.nd` and `mx.sym`: all of them, or on an error none.

    This runs the file's code. `verbose` lists the operators on stderr.
    """
    lib.MXLoadLib(encode_path(path), bool(verbose))
