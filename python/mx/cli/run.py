"""`mx run`."""

import argparse
import itertools
import os
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from .. import ndarray as nd
from .._replacing import replacing
from .._summary import INPUT_ROLES, Summary, is_known
from .._text import counted, name_list, printable, shape_text
from ..base import ArgumentError, MXNetError
from ._inputs import InputReader, Values, add_image_arguments, check_image_options, files_under, is_image
from ._model import SavedModel, load_model
from ._options import add_json_argument, add_model_arguments, whole_number
from ._output import print_json, reason_of, refuse_to_overwrite, report
from ._scores import class_count, describe_output, may_be_scores, print_output, read_labels

EXAMPLES = """
mx run resnet-18 --input cat.jpg --resize 256 --crop 224 --labels synset.txt
mx run resnet-18 --input photos/ --resize 224x224 --scale 1/255 --mean 0.485,0.456,0.406 --std 0.225
mx run bert --input data0=tokens.npy --input data1=types.npy -o outputs.npz
"""

_OUTPUT_ENDINGS = (".npy", ".npz", ".params", ".safetensors")

#: A file for each input, by name.
Sample = dict[str, Path]


def _named_path(text: str) -> tuple[str | None, Path]:
    name, has_name, path = text.partition("=")
    if not text or (has_name and not path):
        raise argparse.ArgumentTypeError(f"expected a file or a folder, not {text!r}")
    return (
        (name, Path(os.path.expanduser(path))) if has_name and not Path(text).exists() else (None, Path(text))
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add(
        "-i",
        "--input",
        type=_named_path,
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="a .npy file, a JPEG or PNG image, or a folder of them; labels and states are zeros if left out",
    )
    add("--labels", type=Path, metavar="FILE", help="the names of the classes, one to a line")
    add("--top", type=whole_number, metavar="N", help="best classes to show (default: 5, or 0 with --output)")
    add("--softmax", action="store_true", help="show scores as probabilities, for a model that gives logits")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="PATH",
        help="a .npy, .npz, .params or .safetensors file for the outputs; for a folder of inputs, a folder",
    )
    add_json_argument(parser)
    add_image_arguments(parser)


class _Runner:
    """Reads each sample in the way that fits the model."""

    def __init__(self, model: SavedModel, given: Sample, options: argparse.Namespace) -> None:
        self._model, self._reader = model, InputReader(options)
        summary = model.summarize(model.shapes)
        model.check_loaded(summary)
        if missing := [name for name in model.unsaved(summary) if name not in given]:
            if model.params_path is None:
                raise ArgumentError(f"found no parameters for {model.symbol_path}; name them with --params")
            raise ArgumentError(f"{model.params_path} lacks {name_list(missing)}")
        inputs = [node["name"] for node in summary.variables("input")]
        if missing := [name for name in inputs if name not in given and name not in model.shapes]:
            raise ArgumentError(f"nothing is given for {name_list(missing)}; add --input {missing[0]}=FILE")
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
        self._shaped_zeros = {
            name: np.zeros(shape, np.float32) for name, shape in model.shapes.items() if name in self.zeros
        }
        self._runnable = model.runnable([*given, *self._shaped_zeros], {})

    def _first_fit(self, sample: Sample) -> dict[str, Values]:
        readings = [self._reader.readings(path, self._wanted.get(name)) for name, path in sample.items()]
        complaints = []
        for choice in itertools.product(*readings):
            inputs = dict(zip(sample, choice, strict=True))
            shapes = {name: values.shape for name, values in inputs.items()}
            summary = self._model.summarize(shapes | self._model.shapes)
            is_as_told = all(self._model.shapes.get(name, shape) == shape for name, shape in shapes.items())
            if is_as_told and summary.problem is None:
                return inputs
            tried = ", ".join(f"{name} of shape {shape_text(shape)}" for name, shape in shapes.items())
            reason = summary.problem or "--shape says otherwise"
            complaints.append((_place_of_problem(summary), f"{tried} does not fit: {reason}"))
        has_image = any(map(is_image, sample.values()))
        _, nearest = max(complaints, key=lambda complaint: complaint[0])
        raise ArgumentError(nearest + "; see --resize, --crop and --grey" * has_image)

    def outputs_for(self, sample: Sample) -> dict[str, Values]:
        outputs = self._runnable(**self._first_fit(sample), **self._shaped_zeros)
        names = self._runnable.outputs
        repeats = Counter(names)
        unique = [name if repeats[name] == 1 else f"{name}_{number}" for number, name in enumerate(names)]
        return dict(zip(unique, outputs, strict=True))


def _place_of_problem(summary: Summary) -> int:
    """How far into the graph a reading gets. The library's message starts with the name of a node."""
    names = [node["name"] for node in summary.nodes]
    return next(
        (place for place, name in enumerate(names) if (summary.problem or "").startswith(f"{name} ")), -1
    )


def _samples(given: Sample, output: Path | None) -> list[tuple[Sample, Path | None]]:
    """Each with the file for its outputs. Several folders are paired by the names of their files."""
    folders = {name: path for name, path in given.items() if path.is_dir()}
    if not folders:
        if output is not None and output.suffix not in _OUTPUT_ENDINGS:
            raise ArgumentError(f"{output} must end in one of {', '.join(_OUTPUT_ENDINGS)}")
        return [(given, output)]
    if output is not None and (output.suffix in _OUTPUT_ENDINGS or output.is_file()):
        raise ArgumentError(f"for a folder of inputs, --output must be a folder, not {output}")
    if output is not None and output.suffix in (".json", ".csv", ".txt") and not output.is_dir():
        raise ArgumentError(f"--output saves arrays in a folder; for text, use --json > {output}")
    files = sorted({file for folder in folders.values() for file in files_under(folder)})
    return [
        (
            {name: path / file if name in folders else path for name, path in given.items()},
            output and output / f"{file}.npz",
        )
        for file in files
    ]


def _save(target: Path, outputs: dict[str, Values]) -> None:
    if target.suffix == ".npy" and len(outputs) != 1:
        raise ArgumentError(
            f"{target} can hold one array, but the model has {len(outputs)} outputs; use .npz"
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.suffix == ".npy":
        with replacing(target) as (staged,), staged.open("wb") as file:
            np.save(file, next(iter(outputs.values())))
    else:
        nd.save(target, {name: nd.array(values, dtype=values.dtype) for name, values in outputs.items()})


def _describe(outputs: dict[str, Values], labels: list[str] | None, options: argparse.Namespace) -> list[Any]:
    if labels and len(labels) not in map(class_count, outputs.values()):
        shapes = name_list([shape_text(values.shape) for values in outputs.values()])
        raise ArgumentError(
            f"{options.labels} has {counted(len(labels), 'label')}, but the outputs are {shapes}"
        )
    return [
        describe_output(name, values, _top_of(values, options), labels, options.softmax)
        for name, values in outputs.items()
    ]


def _top_of(values: Values, options: argparse.Namespace) -> int:
    if options.top is not None:
        return int(options.top)
    is_ranked = options.labels or (not options.output and (options.softmax or may_be_scores(values)))
    return 5 if is_ranked else 0


def _print(result: dict[str, Any]) -> None:
    print(printable(", ".join(result["inputs"].values())))
    for output in result["outputs"]:
        print_output(output)
    if result["saved"]:
        print(f"  Saved {printable(result['saved'])}")


def run(options: argparse.Namespace) -> int:
    model = load_model(options)
    given = model.by_input(options.input, "--input")
    runner = _Runner(model, given, options)
    labels = options.labels and read_labels(options.labels)
    samples = _samples(given, options.output)
    paths = [path for sample, _ in samples for path in sample.values()]
    check_image_options(options, paths)
    read = [model.symbol_path, model.params_path, options.labels, *paths]
    read += [options.mean] if isinstance(options.mean, Path) else []
    refuse_to_overwrite([target for _, target in samples if target], read)

    if model.params_path not in (None, options.model, options.params) and not options.json:
        print(printable(f"Parameters: {model.params_path}"))
    if runner.zeros and not options.json:
        print(printable(f"Not given, so zeros: {name_list(runner.zeros)}"))
    results = []
    for sample, target in samples:
        result: dict[str, Any] = {"inputs": {name: str(path) for name, path in sample.items()}}
        try:
            outputs = runner.outputs_for(sample)
            described = _describe(outputs, labels, options)
            if target is not None:
                _save(target, outputs)
        except (MXNetError, OSError, MemoryError) as error:
            reason, first = reason_of(error), next(iter(result["inputs"].values()), "")
            report(reason if first in reason else f"{first}: {reason}")
            result["error"] = reason
        else:
            result |= {"outputs": described, "saved": target and str(target)}
            if not options.json:
                _print(result)
        results.append(result)
    if options.json:
        files = {"symbol": str(model.symbol_path), "params": model.weights_path()}
        print_json(files | {"zero_inputs": runner.zeros, "results": results})
    return int(any("error" in result for result in results))
