"""A model's files as the commands describe them."""

import argparse
from collections.abc import Collection, Iterable, Mapping
from ctypes import byref, c_char_p
from pathlib import Path
from typing import NamedTuple, TypeVar

from .. import library
from .. import ndarray as nd
from .._abi import decode, encode_path, lib
from .._model import Model, file_arguments, read_onnx, read_params
from .._summary import INPUT_ROLES, WEIGHT_ROLES, Shapes, Summary
from .._text import name_list, read_text
from ..base import ArgumentError, MXNetError
from ..symbol import load_json

T = TypeVar("T")


class ModelFiles(NamedTuple):
    symbol: Path | None
    params: Path | None
    #: The one of the two that was taken only because nothing else lies in its folder.
    guessed: Path | None


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def find_files(options: argparse.Namespace) -> ModelFiles:
    found = [c_char_p() for _ in ModelFiles._fields]
    lib.MXModelLocate(*file_arguments(options.model, options.epoch, options.params), *map(byref, found))
    return ModelFiles(*(Path(decode(path.value)) if path.value else None for path in found))


def files_to_save(target: Path) -> list[Path]:
    found = c_char_p(), c_char_p()
    lib.MXModelLocateForSaving(encode_path(target), *map(byref, found))
    return [Path(decode(path.value)) for path in found if path.value]


def _is_plain_list(path: Path) -> bool:
    try:
        return not isinstance(nd.load(path), dict)
    except MXNetError:
        return False


class SavedModel:
    """Unlike a Model, it may lack parameters and operators."""

    def __init__(self, files: ModelFiles, options: argparse.Namespace) -> None:
        if files.symbol is None:
            raise ArgumentError(
                f"found no symbol for {files.params}, and parameters alone do not say how to compute; "
                "name the symbol file, and give these with --params"
            )
        for plugin in options.plugin:
            library.load(plugin.resolve(), verbose=False)
        self.symbol_path, self.params_path = files.symbol, files.params
        self.is_onnx = is_onnx(files.symbol)
        self.graph, self.saved = (
            read_onnx(files.symbol) if self.is_onnx else (read_text(files.symbol, "surrogateescape"), {})
        )
        try:
            # A NUL would end the text early, and is no more valid than this.
            bare = Summary(self.graph.replace("\0", "\1"))
        except MXNetError as error:
            raise ArgumentError(f"{files.symbol}: {error}") from error
        #: Why the parameters could not be read.
        self.params_error: MXNetError | None = None
        try:
            for group in read_params(files.params) if files.params else ():
                self.saved |= group
        except MXNetError as error:
            # A file that merely lies beside the symbol may well be a list of other arrays.
            if not (files.guessed and files.params and _is_plain_list(files.params)):
                self.params_error = error
        self.variable_names = [node["name"] for node in bare.variables(*INPUT_ROLES, *WEIGHT_ROLES)]
        if files.guessed and self.params_error is None and self.saved.keys().isdisjoint(self.variable_names):
            self.params_path, self.saved = None, {}
        self._inputs = [node["name"] for node in self.summarize({}).variables("input")]
        self.shapes = self.by_input(options.shape, "--shape")

    def by_input(self, values: Iterable[tuple[str | None, T]], option: str) -> dict[str, T]:
        """A value without a name is for the only input."""
        named: dict[str, T] = {}
        for given, value in values:
            inputs = name_list(self._inputs) or "none"
            if given is None and len(self._inputs) != 1:
                raise ArgumentError(f"{option} needs NAME= before its value: the inputs are {inputs}")
            name = self._inputs[0] if given is None else given
            if name not in self.variable_names:
                raise ArgumentError(f"the model has no input {name!r}; its inputs are {inputs}")
            if name in named:
                hint = "; for many files, name their folder" * (option != "--shape")
                raise ArgumentError(f"{option} is given twice for {name}{hint}")
            named[name] = value
        return named

    def weights_path(self) -> str | None:
        """The file that holds the parameters."""
        path = self.params_path or (self.symbol_path if self.is_onnx else None)
        return None if path is None else str(path)

    def summarize(self, shapes: Shapes) -> Summary:
        return Summary(self.graph, shapes, self.saved)

    def unsaved(self, summary: Summary) -> list[str]:
        return [node["name"] for node in summary.variables(*WEIGHT_ROLES) if node["name"] not in self.saved]

    def check_loaded(self, summary: Summary) -> None:
        """Fails if something keeps it from running, whatever the inputs."""
        if missing := summary.missing_operators:
            names = name_list(dict.fromkeys(entry["operator"] for entry in missing))
            raise ArgumentError(
                f"{self.symbol_path} cannot run because of {names}; 'mx info' gives the reasons"
            )
        if self.params_error is not None:
            raise self.params_error

    def runnable(self, inputs: Collection[str], more_params: Mapping[str, nd.NDArray]) -> Model:
        return Model.from_symbol(load_json(self.graph), self.saved, more_params, inputs=list(inputs))


def load_model(options: argparse.Namespace) -> SavedModel:
    """Fails if the parameters that the user has named would go unused."""
    files = find_files(options)
    model = SavedModel(files, options)
    if files.guessed == files.symbol and model.params_path is None:
        raise ArgumentError(
            f"found no symbol for {files.params}: {files.symbol} has none of its arrays' names"
        )
    if options.params and model.params_error is not None:
        raise model.params_error
    return model
