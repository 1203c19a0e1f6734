"""`mx convert`."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from .._model import Model
from .._summary import INPUT_ROLES, Node
from .._text import printable, shape_text, table
from ..base import ArgumentError, MXNetError
from ._inputs import Values
from ._model import is_onnx, load_model
from ._options import add_json_argument, add_model_arguments
from ._output import print_json, refuse_to_overwrite
from ._trial import random_trial

EXAMPLES = """
mx convert resnet-18 -o resnet.onnx --shape data=None,3,224,224
mx convert model.onnx -o checkpoint
"""

_ROUNDING = 1e-3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Convert a model to or from ONNX, run both on a random input, and report the difference."
    )
    add_model_arguments(parser, has_dynamic_axes=True)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="PATH", help="a .onnx file, or a prefix"
    )
    add_json_argument(parser)


def _difference(old: Values, new: Values) -> float:
    """As a share of the largest finite value. Equal infinities and NaNs count as the same."""
    if old.shape != new.shape:
        return np.inf
    differs = (old != new) & ~(np.isnan(old) & np.isnan(new))
    largest = np.abs(old[np.isfinite(old)], dtype=np.float64).max(initial=0)
    return float(np.abs(old[differs].astype(np.float64) - new[differs]).max(initial=0) / (largest or 1))


def _compare(old: Model, new: Model, inputs: list[Node], target: Path) -> dict[str, Any]:
    try:
        values, expected = random_trial(old, inputs)
    except MXNetError as error:
        raise ArgumentError(f"saved {target}, but could not compare it; give --shape: {error}") from error
    differences = map(_difference, expected, new(**values))
    return {
        "inputs": {name: array.shape for name, array in values.items()},
        "differences": dict(zip(new.outputs, differences, strict=True)),
    }


def run(options: argparse.Namespace) -> None:
    saved, target = load_model(options), options.output
    if not (saved.is_onnx or is_onnx(target)):
        raise ArgumentError(f"{target} must end in .onnx, since {saved.symbol_path} is a checkpoint already")
    refuse_to_overwrite([target], [saved.symbol_path, saved.params_path])
    summary = saved.summarize(saved.shapes)
    saved.check_loaded(summary)
    inputs = [
        node
        for node in summary.variables(*INPUT_ROLES)
        if node["role"] == "input" or node["name"] in saved.shapes
    ]
    if unknown := [node["name"] for node in inputs if node["shape"] is None and is_onnx(target)]:
        raise ArgumentError(
            f"give --shape {unknown[0]}=SIZES, such as None,3,224,224, where None is a dynamic axis"
        )
    model = saved.runnable([], {})
    model.save(target, saved.shapes if is_onnx(target) else None)
    converted = Model(target)
    result = _compare(model, converted, [node for node in inputs if node["name"] in converted.inputs], target)
    if options.json:
        print_json({"saved": str(target)} | result)
        return
    print(f"Saved {printable(target)}")
    rows = [("Random input", f"{name}  {shape_text(shape)}") for name, shape in result["inputs"].items()]
    rows += [
        ("Difference", f"{name}  {share:.1e} of its largest value")
        for name, share in result["differences"].items()
    ]
    print(table(rows))
    if not max(result["differences"].values()) <= _ROUNDING:
        print("That is more than rounding. The model may draw random numbers, or sort nearly equal scores.")
