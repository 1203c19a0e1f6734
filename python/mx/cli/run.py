"""`mx run`."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from .. import ndarray as nd
from .._replacing import replacing
from .._text import counted, name_list, printable, shape_text
from ..base import ArgumentError, MXNetError
from ._inputs import Values, add_image_arguments, check_image_options
from ._model import load_model
from ._options import add_json_argument, add_model_arguments, whole_number
from ._output import print_json, reason_of, refuse_to_overwrite, report
from ._samples import Runner, Sample, named_path, samples_in_folders
from ._scores import class_count, describe_output, may_be_scores, print_output, read_labels

EXAMPLES = """
mx run resnet-18 --input cat.jpg --resize 256 --crop 224 --labels synset.txt
mx run resnet-18 --input photos/ --resize 224x224 --scale 1/255 --mean 0.485,0.456,0.406 --std 0.225
mx run bert --input data0=tokens.npy --input data1=types.npy -o outputs.npz
"""

_OUTPUT_ENDINGS = (".npy", ".npz", ".params", ".safetensors")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add(
        "-i",
        "--input",
        type=named_path,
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


def _samples(given: Sample, output: Path | None) -> list[tuple[Sample, Path | None]]:
    """Each with the file for its outputs."""
    if not any(path.is_dir() for path in given.values()):
        if output is not None and output.suffix not in _OUTPUT_ENDINGS:
            raise ArgumentError(f"{output} must end in one of {', '.join(_OUTPUT_ENDINGS)}")
        return [(given, output)]
    if output is not None and (output.suffix in _OUTPUT_ENDINGS or output.is_file()):
        raise ArgumentError(f"for a folder of inputs, --output must be a folder, not {output}")
    if output is not None and output.suffix in (".json", ".csv", ".txt") and not output.is_dir():
        raise ArgumentError(f"--output saves arrays in a folder; for text, use --json > {output}")
    return [(sample, output and output / f"{file}.npz") for file, sample in samples_in_folders(given).items()]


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
    runner = Runner(model, given, options, "--input")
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
