"""Files as the inputs of one call of a model."""

import argparse
import itertools
import os
from collections import Counter
from pathlib import Path

import numpy as np

from .._summary import INPUT_ROLES, Summary, is_known
from .._text import name_list, shape_text
from ..base import ArgumentError
from ._inputs import InputReader, Values, files_under, is_image
from ._model import SavedModel

#: A file for each input, by name.
Sample = dict[str, Path]


def named_path(text: str) -> tuple[str | None, Path]:
    name, has_name, path = text.partition("=")
    if not text or (has_name and not path):
        raise argparse.ArgumentTypeError(f"expected a file or a folder, not {text!r}")
    return (
        (name, Path(os.path.expanduser(path))) if has_name and not Path(text).exists() else (None, Path(text))
    )


def samples_in_folders(given: Sample) -> dict[Path, Sample]:
    """By their paths in the folders, which are paired by those. Empty if no input is a folder."""
    folders = {name: path for name, path in given.items() if path.is_dir()}
    files = sorted({file for folder in folders.values() for file in files_under(folder)})
    return {
        file: {name: path / file if name in folders else path for name, path in given.items()}
        for file in files
    }


class Runner:
    """Reads each sample in the way that fits the model."""

    def __init__(self, model: SavedModel, given: Sample, options: argparse.Namespace, flag: str) -> None:
        self._model, self._reader = model, InputReader(options)
        summary = model.summarize(model.shapes)
        model.check_loaded(summary)
        if missing := [name for name in model.unsaved(summary) if name not in given]:
            if model.params_path is None:
                raise ArgumentError(f"found no parameters for {model.symbol_path}; name them with --params")
            raise ArgumentError(f"{model.params_path} lacks {name_list(missing)}")
        inputs = [node["name"] for node in summary.variables("input")]
        if missing := [name for name in inputs if name not in given and name not in model.shapes]:
            raise ArgumentError(f"nothing is given for {name_list(missing)}; add {flag} {missing[0]}=FILE")
        variables = summary.variables(*INPUT_ROLES)
        # A sample is a batch of one.
        shapes = {
            node["name"]: [node["shape"][0] or 1, *node["shape"][1:]] for node in variables if node["shape"]
        }
        self._wanted = {name: shape for name, shape in shapes.items() if is_known(shape)}
        #: Roles are partly guessed, so the user is told of these.
        self.zeros = [
            node["name"]
            for node in variables
            if node["name"] not in given and not (node["role"] == "state" and node["name"] in model.saved)
        ]
        self.shaped_zeros = {
            name: np.zeros(shape, np.float32) for name, shape in model.shapes.items() if name in self.zeros
        }
        self.runnable = model.runnable([*given, *self.shaped_zeros], {})

    def first_fit(self, sample: Sample) -> dict[str, Values]:
        readings = [self._reader.readings(path, self._wanted.get(name)) for name, path in sample.items()]
        complaints = []
        told = {name: shape for name, shape in self._model.shapes.items() if -1 not in shape}
        for choice in itertools.product(*readings):
            inputs = dict(zip(sample, choice, strict=True))
            shapes = {name: values.shape for name, values in inputs.items()}
            summary = self._model.summarize(shapes | told)
            is_as_told = all(told.get(name, shape) == shape for name, shape in shapes.items())
            if is_as_told and summary.problem is None:
                return inputs
            tried = ", ".join(f"{name} of shape {shape_text(shape)}" for name, shape in shapes.items())
            reason = summary.problem or "--shape says otherwise"
            complaints.append((_place_of_problem(summary), f"{tried} does not fit: {reason}"))
        has_image = any(map(is_image, sample.values()))
        _, nearest = max(complaints, key=lambda complaint: complaint[0])
        raise ArgumentError(nearest + "; see --resize, --crop and --grey" * has_image)

    def outputs_for(self, sample: Sample) -> dict[str, Values]:
        outputs = self.runnable(**self.first_fit(sample), **self.shaped_zeros)
        names = self.runnable.outputs
        repeats = Counter(names)
        unique = [name if repeats[name] == 1 else f"{name}_{number}" for number, name in enumerate(names)]
        return dict(zip(unique, outputs, strict=True))


def _place_of_problem(summary: Summary) -> int:
    """How far into the graph a reading gets. The library's message starts with the name of a node."""
    names = [node["name"] for node in summary.nodes]
    return next(
        (place for place, name in enumerate(names) if (summary.problem or "").startswith(f"{name} ")), -1
    )
