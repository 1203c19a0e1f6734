"""`mx quantize`."""

import argparse
import statistics
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from .. import ndarray as nd
from .._model import Model
from .._text import counted, name_list, printable, rounded, shape_text, table
from ..base import ArgumentError, MXNetError
from ._inputs import InputReader, Values, add_image_arguments, check_image_options, is_image
from ._model import SavedModel, files_to_save, is_onnx, load_model
from ._options import add_json_argument, add_model_arguments, positive
from ._output import print_json, reason_of, refuse_to_overwrite
from ._samples import Runner, Sample, named_path, samples_in_folders
from ._trial import random_trial

EXAMPLES = """
mx quantize resnet-18 --data photos/ --resize 256 --crop 224 -o resnet-int8
mx quantize resnet.onnx --data examples.npy -o resnet-int8.onnx
mx quantize bert.onnx -o bert-int8.onnx
"""

_TIMED_SECONDS, _FEWEST_RUNS, _MOST_RUNS = 0.5, 3, 100

Batch = dict[str, Values]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Quantise a model to 8-bit integers, and report its size, speed and error."
    add_model_arguments(parser, has_dynamic_axes=True)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="PATH", help="a .onnx file, or a prefix")
    add(
        "--data",
        type=named_path,
        action="append",
        default=[],
        metavar="[NAME=]PATH",
        help="typical inputs: a folder of images or .npy files, a .npy file of examples, or a .npz file with "
        "such an array for each input; without any, only dense layers and embeddings are quantised",
    )
    add(
        "--samples",
        type=positive,
        default=200,
        metavar="N",
        help="the most to take of the data (default: 200)",
    )
    add("--dynamic", action="store_true", help="find the ranges of activations in each call, as without data")
    add(
        "--max-error",
        type=float,
        metavar="SHARE",
        help="keep the most harmful layers in float32 until the error is no larger (default: 0.05)",
    )
    add("--exclude", action="append", default=[], metavar="LAYER", help="keep this one in float32")
    add_json_argument(parser)
    add_image_arguments(parser)


def _spread(count: int, most: int) -> list[int]:
    """Evenly, since data often come sorted by class."""
    return [index * count // min(count, most) for index in range(min(count, most))]


def _read_folders(saved: SavedModel, given: Sample, options: argparse.Namespace) -> list[Batch]:
    runner = Runner(saved, given, options, "--data")
    samples = list(samples_in_folders(given).values()) or [given]
    chosen = [samples[index] for index in _spread(len(samples), options.samples)]
    check_image_options(options, [path for sample in chosen for path in sample.values()])
    batches = []
    for sample in tqdm(chosen, desc="Reading", disable=None, leave=False):
        try:
            batch = runner.first_fit(sample)
            if not all(np.isfinite(values).all() for values in batch.values()):
                raise ArgumentError("it holds a value that is not finite")
        except MXNetError as error:
            reason, first = reason_of(error), str(next(iter(sample.values())))
            raise ArgumentError(reason if first in reason else f"{first}: {reason}") from error
        batches.append(batch)
    return batches


def _read_data(saved: SavedModel, options: argparse.Namespace) -> list[Batch] | None:
    paths = [path for _, path in options.data]
    if any(path.is_dir() or is_image(path) for path in paths):
        return _read_folders(saved, saved.by_input(options.data, "--data"), options)
    check_image_options(options, paths)
    named: list[tuple[str | None, Values]] = []
    for name, path in options.data:
        arrays = None if path.suffix.lower() == ".npy" else nd.load(path)
        if isinstance(arrays, dict) and len(arrays) > 1 and name is None:
            named += [(key, array._readable()) for key, array in arrays.items()]
        else:
            named.append((name, InputReader(options).readings(path, None)[0]))
    examples = saved.by_input(named, "--data")
    if len({values.shape[:1] for values in examples.values()}) == 1:
        examples = {name: values[_spread(len(values), options.samples)] for name, values in examples.items()}
    return [examples] if examples else None


def _first_call(saved: SavedModel, batches: list[Batch]) -> Batch:
    """The inputs of one call, as small as the model allows."""
    if len(batches) > 1:
        return batches[0]
    sizes = {node["name"]: (node["shape"] or [1])[0] for node in saved.summarize({}).variables("input")}
    return {name: values[: sizes.get(name) or 1] for name, values in batches[0].items()}


def _milliseconds(models: list[Model], inputs: Batch) -> list[float]:
    """In turns, so that all meet the same noise. The first turn compiles."""
    times: list[list[float]] = [[] for _ in models]
    for turn in range(_MOST_RUNS):
        if turn > _FEWEST_RUNS and sum(times[0][1:]) > _TIMED_SECONDS:
            break
        for model, own in zip(models, times, strict=True):
            began = time.perf_counter()
            model(**inputs)
            own.append(time.perf_counter() - began)
    return [1000 * statistics.median(own[1:]) for own in times]


def _try_on_random_input(
    saved: SavedModel, model: Model, small: Model
) -> tuple[Batch | None, dict[str, float]]:
    """Without shapes that fit, there is nothing to report."""
    try:
        inputs, expected = random_trial(model, saved.summarize(saved.shapes).variables("input"))
    except MXNetError:
        return None, {}
    norm = np.linalg.norm
    return inputs, {
        name: float(norm(got - right) / (norm(right) or 1))
        for name, right, got in zip(model.outputs, expected, small(**inputs), strict=True)
        if right.dtype.kind == "f" and right.shape == got.shape
    }


def _save(saved: SavedModel, small: Model, target: Path, example: Batch | None) -> None:
    if not is_onnx(target):
        return small.save(target)
    if saved.is_onnx or saved.shapes or example is None:
        return small.save(target, saved.shapes)
    try:
        small.save(target, {name: (None, *values.shape[1:]) for name, values in example.items()})
    except MXNetError:  # the model fixes its batch size
        small.save(target, {name: values.shape for name, values in example.items()})


def _print(result: Mapping[str, Any]) -> None:
    kind = "dynamic ranges" if result["dynamic"] else "calibrated"
    total = len(result["int8_layers"]) + len(result["float32_layers"])
    rows = [
        ("Layers", f"{len(result['int8_layers'])} of {total} in int8, {kind}"),
        ("Weights", f"{rounded(result['bytes_before'], 'B')} -> {rounded(result['bytes_after'], 'B')}"),
    ]
    if result["inputs"] is None:
        rows.append(("Speed and error", "not measured; give --data or --shape"))
    else:
        before, after = result["ms_before"], result["ms_after"]
        shapes = ", ".join(map(shape_text, result["inputs"].values()))
        rows.append(("Time", f"{before:.3g} ms -> {after:.3g} ms for {shapes}"))
    tested = result["test_batches"]
    source = f"{counted(tested, 'sample')} not used for calibration" if tested else "a random input"
    rows += [("Error", f"{share:.2%} in {name}, on {source}") for name, share in result["errors"].items()]
    by_reason: dict[str, list[str]] = {}
    for name, reason in result["float32_layers"].items():
        by_reason.setdefault(reason, []).append(name)
    rows += [("In float32", f"{name_list(names)}: {reason}") for reason, names in by_reason.items()]
    print(f"Saved {printable(result['saved'])}")
    print(table(rows))


def run(options: argparse.Namespace) -> None:
    saved, target = load_model(options), options.output
    saved.check_loaded(saved.summarize(saved.shapes))
    read = [saved.symbol_path, saved.params_path, *(path for _, path in options.data)]
    refuse_to_overwrite(files_to_save(target), read)
    model, batches = saved.runnable([], {}), _read_data(saved, options)
    small = model.quantize(
        batches, dynamic=options.dynamic, max_error=options.max_error, exclude=options.exclude
    )
    result = {"saved": str(target), **(small.quantization or {})}
    if batches:
        example: Batch | None = _first_call(saved, batches)
    else:
        example, result["errors"] = _try_on_random_input(saved, model, small)
    result["inputs"] = example and {name: values.shape for name, values in example.items()}
    if example:
        result["ms_before"], result["ms_after"] = _milliseconds([model, small], example)
    _save(saved, small, target, example)
    print_json(result) if options.json else _print(result)
