"""Checkpoints: PREFIX-symbol.json beside PREFIX-0007.params."""

import os
from collections.abc import Mapping

from . import ndarray as nd
from . import symbol as sym
from ._abi import FilePath
from .base import ArgumentError

Params = dict[str, nd.NDArray]


def _params_path(prefix: FilePath, epoch: int) -> str:
    return f"{os.fspath(prefix)}-{epoch:04d}.params"


def save_checkpoint(
    prefix: FilePath,
    epoch: int,
    symbol: sym.Symbol | None,
    arg_params: Mapping[str, nd.NDArray],
    aux_params: Mapping[str, nd.NDArray],
    remove_amp_cast: bool = True,
) -> None:
    """Save the parameters, and the symbol unless it is None."""
    if symbol is not None:
        symbol.save(f"{os.fspath(prefix)}-symbol.json", remove_amp_cast)
    groups = {"arg": arg_params, "aux": aux_params}
    arrays = {f"{kind}:{name}": array for kind, group in groups.items() for name, array in group.items()}
    nd.save(_params_path(prefix, epoch), arrays)


def load_params(prefix: FilePath, epoch: int) -> tuple[Params, Params]:
    """The saved arguments and auxiliary states."""
    path = _params_path(prefix, epoch)
    saved = nd.load(path) or {}
    groups: dict[str, Params] = {"arg": {}, "aux": {}}
    if not isinstance(saved, dict):
        raise ArgumentError(f"{path} is not a checkpoint: its arrays have no names")
    for key, array in saved.items():
        kind, _, name = key.partition(":")
        if kind not in groups:
            raise ArgumentError(f"{path} is not a checkpoint: {key!r} lacks 'arg:' or 'aux:'; use mx.nd.load")
        groups[kind][name] = array
    return groups["arg"], groups["aux"]


def load_checkpoint(prefix: FilePath, epoch: int) -> tuple[sym.Symbol, Params, Params]:
    """The symbol, its arguments and its auxiliary states."""
    return sym.load(f"{os.fspath(prefix)}-symbol.json"), *load_params(prefix, epoch)
