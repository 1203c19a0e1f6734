"""Finds the two files of a model from a prefix, from either of them, or from their folder."""

import re
from pathlib import Path
from typing import NamedTuple

from .._text import decoded, name_list
from ..base import ArgumentError

#: The first is preferred.
_ARRAY_ENDINGS = (".params", ".safetensors", ".npz")


class ModelFiles(NamedTuple):
    symbol: Path | None
    params: Path | None
    #: The one of the two that was taken only because nothing else lies in its folder.
    guessed: Path | None = None


def _files_in(folder: Path) -> list[Path]:
    """Without hidden ones, such as the ._ files in archives from macOS."""
    paths = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in paths if path.is_file() and not path.name.startswith("."))


def _ending_in(ending: str, paths: list[Path]) -> list[Path]:
    return [path for path in paths if path.suffix == ending]


def _start_of(path: Path) -> str:
    with path.open("rb") as file:
        return decoded(file.read(1 << 16), "replace")


def _is_symbol_file(path: Path) -> bool:
    if path.name.endswith("symbol.json"):
        return True
    return path.suffix == ".json" and re.search(r'"(arg_)?nodes"\s*:', _start_of(path)) is not None


def _prefix_of(symbol: Path) -> str:
    return re.sub(r"[-_.]symbol$", "", symbol.stem)


def _prefix_and_epoch(params: Path) -> tuple[str, int | None]:
    numbered = re.fullmatch(r"(.*)[-_](\d+)", params.stem, flags=re.DOTALL)
    return (numbered[1], int(numbered[2])) if numbered else (params.stem, None)


def _checkpoints(folder: Path, prefix: str) -> list[Path]:
    arrays = [path for path in _files_in(folder) if path.suffix in _ARRAY_ENDINGS]
    # resnet-50.params is not epoch 50 of "resnet" if it has a symbol of its own.
    others = {_prefix_of(path) for path in _symbols_in(folder)} - {prefix}
    return [
        path
        for path in arrays
        if prefix in (path.stem, _prefix_and_epoch(path)[0]) and path.stem not in others
    ]


def _symbols_in(folder: Path) -> list[Path]:
    return [path for path in _files_in(folder) if _is_symbol_file(path)]


def _pick_epoch(checkpoints: list[Path], epoch: int | None, model: Path) -> Path | None:
    epochs = {path: _prefix_and_epoch(path)[1] for path in checkpoints}
    wanted = [path for path in checkpoints if epoch in (None, epochs[path])]
    if epoch is not None and not wanted:
        known = sorted({number for number in epochs.values() if number is not None})
        raise ArgumentError(f"{model} has no epoch {epoch}; it has {name_list(known, 12) or 'none'}")
    return min(
        wanted, key=lambda path: (-(epochs[path] or 0), _ARRAY_ENDINGS.index(path.suffix)), default=None
    )


def _from_symbol(symbol: Path, epoch: int | None) -> ModelFiles:
    folder = symbol.parent
    if named := _checkpoints(folder, _prefix_of(symbol)):
        return ModelFiles(symbol, _pick_epoch(named, epoch, symbol))
    claimed = {path for other in _symbols_in(folder) for path in _checkpoints(folder, _prefix_of(other))}
    unclaimed = [path for path in _files_in(folder) if path not in claimed]
    loose = _ending_in(".params", unclaimed) or _ending_in(".safetensors", unclaimed)
    is_one_series = len({_prefix_and_epoch(path)[0] for path in loose}) == 1
    params = _pick_epoch(loose if is_one_series else [], epoch, symbol)
    return ModelFiles(symbol, params, guessed=params)


def _from_params(params: Path, epoch: int | None) -> ModelFiles:
    prefix, own_epoch = _prefix_and_epoch(params)
    if epoch not in (None, own_epoch):
        raise ArgumentError(f"{params} is not epoch {epoch}; give the prefix, or leave --epoch out")
    symbols = _symbols_in(params.parent)
    for name in (params.stem, prefix):
        for symbol in symbols:
            if _prefix_of(symbol) == name:
                return ModelFiles(symbol, params)
    only_symbol = symbols[0] if len(symbols) == 1 else None
    return ModelFiles(only_symbol, params, guessed=only_symbol)


def _from_folder(folder: Path, epoch: int | None) -> ModelFiles:
    symbols = _symbols_in(folder)
    if len(symbols) == 1:
        return _from_symbol(symbols[0], epoch)
    if symbols:
        names = name_list([path.name for path in symbols])
        raise ArgumentError(f"{folder} holds several models; name one of {names}")
    if len(files := _files_in(folder)) == 1:
        return _from_params(files[0], epoch)
    arrays = [path for path in files if path.suffix in _ARRAY_ENDINGS]
    if len({_prefix_and_epoch(path)[0] for path in arrays}) == 1:
        return ModelFiles(None, _pick_epoch(arrays, epoch, folder))
    entries = sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    names = name_list(entries) or "no files"
    raise ArgumentError(f"{folder} holds no symbol file; it has {names}")


def locate(model: Path, epoch: int | None) -> ModelFiles:
    """At least one of the files is found."""
    if model.is_file():
        # A safetensors file may start with "{" too, as a part of its first number.
        is_json = model.suffix == ".json" or re.match(r'\s*\{\s*"\w', _start_of(model))
        return _from_symbol(model, epoch) if is_json else _from_params(model, epoch)
    if model.exists() and not model.is_dir():
        raise ArgumentError(f"{model} is no regular file; a model is read twice, so save it to one first")
    folder, prefix = model.parent, model.name
    for symbol in _symbols_in(folder):
        if prefix in (_prefix_of(symbol), symbol.stem, f"{_prefix_of(symbol)}-"):
            if _symbols_in(model):
                raise ArgumentError(f"{model} is both a prefix and a model's folder; name a symbol file")
            return _from_symbol(symbol, epoch)
    if model.is_dir():
        return _from_folder(model, epoch)
    if params := _pick_epoch(_checkpoints(folder, prefix), epoch, model):
        return _from_params(params, None)
    nearby = name_list([folder / _prefix_of(path) for path in _symbols_in(folder)])
    hint = f"; did you mean {nearby}?" if nearby else ""
    raise ArgumentError(f"there is no file or folder {model}, and no {model}-symbol.json{hint}")
