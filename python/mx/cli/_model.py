"""A model from files, and its executors."""

import argparse
from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from .. import library
from .. import ndarray as nd
from .._summary import INPUT_ROLES, WEIGHT_ROLES, Shapes, Summary, is_known
from .._text import name_list, read_text, shape_text
from ..base import ArgumentError, MXNetError
from ..executor import Executor, bind
from ..module._states import refitted
from ..symbol import load_json
from ._locate import ModelFiles, locate

T = TypeVar("T")


def find_files(options: argparse.Namespace) -> ModelFiles:
    if options.params is None:
        return locate(options.model, options.epoch)
    if options.epoch is not None:
        raise ArgumentError("give either --params or --epoch")
    return ModelFiles(locate(options.model, None).symbol, options.params)


class Model:
    """It may lack parameters and operators until it is bound."""

    def __init__(self, files: ModelFiles, options: argparse.Namespace) -> None:
        if files.symbol is None:
            raise ArgumentError(
                f"found no symbol for {files.params}, and parameters alone do not say how to compute; "
                "name the symbol file, and give these with --params"
            )
        for plugin in options.plugin:
            library.load(plugin.resolve(), verbose=False)
        self.symbol_path, self.params_path = files.symbol, files.params
        self.graph = read_text(files.symbol, "surrogateescape")
        try:
            # A NUL would end the text early, and is no more valid than this.
            bare = Summary(self.graph.replace("\0", "\1"))
        except MXNetError as error:
            raise ArgumentError(f"{files.symbol}: {error}") from error
        self.saved: dict[str, nd.NDArray] = {}
        #: Why the parameters could not be read.
        self.params_error: MXNetError | None = None
        try:
            self._load_params(must_have_names=files.guessed is None)
        except MXNetError as error:
            self.params_error = error
        self.variable_names = [node["name"] for node in bare.variables(*INPUT_ROLES, *WEIGHT_ROLES)]
        if files.guessed and self.params_error is None and self.saved.keys().isdisjoint(self.variable_names):
            self.params_path, self.saved = None, {}
        self._inputs = [node["name"] for node in self.summarize({}).variables("input")]
        self.shapes = self.by_input(options.shape, "--shape")

    def _load_params(self, must_have_names: bool) -> None:
        if self.params_path is None:
            return
        arrays = nd.load(self.params_path) or {}
        if not isinstance(arrays, dict):
            if must_have_names:
                raise ArgumentError(f"{self.params_path} holds no parameters: its arrays have no names")
            return
        for key, array in arrays.items():
            if array is not None:
                self.saved[key[4:] if key.startswith(("arg:", "aux:")) else key] = array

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
                hint = "; for many files, name their folder" * (option == "--input")
                raise ArgumentError(f"{option} is given twice for {name}{hint}")
            named[name] = value
        return named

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

    def bind(
        self, summary: Summary, dtypes: Mapping[str, str] | None = None, given: Collection[str] = ()
    ) -> Executor:
        """With the saved weights and states, and zeros for all else, which includes `given`."""
        if summary.problem is not None:
            raise ArgumentError(summary.problem)
        variables = summary.variables(*INPUT_ROLES, *WEIGHT_ROLES)
        unknown = summary.open_inputs() or [node["name"] for node in variables if not is_known(node["shape"])]
        if unknown:
            raise ArgumentError(
                f"the shape of {name_list(unknown)} is not known; give --shape {unknown[0]}=SIZES"
            )
        arrays = {}
        for node in variables:
            name, shape = node["name"], tuple(node["shape"])
            dtype, saved = (dtypes or {}).get(name, node["dtype"]), self.saved.get(name)
            if saved is not None and node["role"] in WEIGHT_ROLES:
                fitted = saved if saved.shape == shape else saved.reshape(shape)
                arrays[name] = fitted.astype(dtype, copy=False)
            elif saved is not None and node["role"] == "state" and name not in given:
                arrays[name] = self._state_for(name, shape).astype(dtype)
            else:
                arrays[name] = nd.zeros(shape, dtype=dtype)
        return bind(load_json(self.graph), args=arrays, aux_states=arrays)

    def _state_for(self, name: str, shape: tuple[int, ...]) -> nd.NDArray:
        saved = self.saved[name]
        state = saved if saved.shape == shape else refitted(saved, shape)
        if state is None:
            raise ArgumentError(
                f"the state {name} was saved with shape {shape_text(saved.shape)} and differs between "
                f"examples, but these inputs need {shape_text(shape)}; give it with --input {name}=FILE"
            )
        return state


def load_model(options: argparse.Namespace) -> Model:
    """Fails if the parameters that the user has named would go unused."""
    files = find_files(options)
    model = Model(files, options)
    if files.guessed == files.symbol and model.params_path is None:
        raise ArgumentError(
            f"found no symbol for {files.params}: {files.symbol} has none of its arrays' names"
        )
    if options.params and model.params_error is not None:
        raise model.params_error
    return model
