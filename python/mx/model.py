"""Checkpoints: PREFIX-symbol.json beside PREFIX-0007.params."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from . import ndarray as nd
from . import symbol as sym
from ._abi import FilePath
from ._model import read_params
from ._replacing import replacing
from .base import ArgumentError

Params = dict[str, nd.NDArray]


class BatchEndParam(NamedTuple):
    """What a module tells its callbacks after a batch."""

    epoch: int
    nbatch: int
    eval_metric: Any
    locals: dict[str, Any] | None


def _states_path(prefix: FilePath, epoch: int) -> str:
    return f"{os.fspath(prefix)}-{epoch:04d}.states"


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
    """Save the parameters, and the symbol unless it is None. A failure leaves both old files whole."""
    _write_checkpoint(prefix, epoch, symbol, arg_params, aux_params, remove_amp_cast)


def _write_checkpoint(
    prefix: FilePath,
    epoch: int,
    symbol: sym.Symbol | None,
    arg_params: Mapping[str, nd.NDArray],
    aux_params: Mapping[str, nd.NDArray],
    remove_amp_cast: bool,
    write_states: Callable[[FilePath], None] | None = None,
) -> None:
    """The parameters come last, so that a checkpoint that has them is complete."""
    writers: dict[str, Callable[[FilePath], None]] = {}
    if write_states is not None:
        writers[_states_path(prefix, epoch)] = write_states
    if symbol is not None:
        writers[f"{os.fspath(prefix)}-symbol.json"] = lambda path: symbol.save(path, remove_amp_cast)
    writers[_params_path(prefix, epoch)] = lambda path: _write_params(path, arg_params, aux_params)
    with replacing(*writers) as paths:
        for write, path in zip(writers.values(), paths, strict=True):
            write(path)


def _write_params(
    path: FilePath, arg_params: Mapping[str, nd.NDArray], aux_params: Mapping[str, nd.NDArray]
) -> None:
    groups = {"arg": arg_params, "aux": aux_params}
    arrays = {f"{kind}:{name}": array for kind, group in groups.items() for name, array in group.items()}
    nd.save(path, arrays)


def load_params(prefix: FilePath, epoch: int) -> tuple[Params, Params]:
    """The saved arguments and auxiliary states."""
    unmarked, arguments, states = read_params(path := _params_path(prefix, epoch))
    if unmarked:
        raise ArgumentError(
            f"{path} is not a checkpoint: {min(unmarked)!r} lacks 'arg:' or 'aux:'; use mx.nd.load"
        )
    return arguments, states


def load_checkpoint(prefix: FilePath, epoch: int) -> tuple[sym.Symbol, Params, Params]:
    """The symbol, its arguments and its auxiliary states."""
    return sym.load(f"{os.fspath(prefix)}-symbol.json"), *load_params(prefix, epoch)
