"""`mx info`."""

import argparse
import shlex
from typing import Any

from .._summary import INPUT_ROLES, Summary, output_shapes, shapes_text
from .._text import count_text, counted, name_list, printable, rounded, shape_text, table
from ..base import ArgumentError
from . import _data_files, _install
from ._model import SavedModel, find_files
from ._options import add_json_argument, add_model_arguments
from ._output import print_json

EXAMPLES = """
mx info resnet-18 --shape data=1,3,224,224
mx info resnet-18-0000.params
mx info model.onnx
mx info train.rec
mx info --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, is_optional=True)
    add_json_argument(parser)


def _version_text(version: int | None) -> str | None:
    return None if version is None else f"{version // 10000}.{version // 100 % 100}.{version % 100}"


def _picked(entries: list[dict[str, Any]], *keys: str) -> list[dict[str, Any]]:
    return [{key: entry[key] for key in keys} for entry in entries]


def _whole(count: float | None) -> int | None:
    return None if count is None else round(count)


def _describe_model(model: SavedModel, summary: Summary) -> dict[str, Any]:
    multiply_adds, uncounted = summary.multiply_adds()
    layers = [
        {
            "name": layer["name"],
            "operator": layer["operator"],
            "inputs": summary.sources_of(layer),
            "shapes": output_shapes(layer),
            "parameters": _whole(layer["parameters"]),
            "multiply_adds": _whole(layer["multiply_adds"]),
        }
        for layer in summary.layers
    ]
    return {
        "kind": "model",
        "symbol": str(model.symbol_path),
        "params": model.weights_path(),
        "format": "onnx" if model.is_onnx else "mxnet",
        "mxnet_version": None if model.is_onnx else _version_text(summary.mxnet_version),
        "inputs": _picked(summary.variables(*INPUT_ROLES), "name", "role", "shape", "dtype"),
        "outputs": _picked(summary.outputs, "name", "shape", "dtype"),
        "layers": layers,
        "parameters": summary.element_count("parameter"),
        "auxiliary_values": summary.element_count("auxiliary"),
        "multiply_adds": multiply_adds if multiply_adds or not uncounted else None,
        "uncounted_layers": uncounted,
        "needs_shapes": summary.open_inputs(),
        "missing_operators": summary.missing_operators,
        "missing_parameters": model.unsaved(summary) if model.saved else [],
        "unused_parameters": sorted(model.saved.keys() - set(model.variable_names)),
    }


def _total(count: int | None) -> str:
    return count_text(count) + (f" ({rounded(count)})" if count and count >= 10_000 else "")


def _notes(model: dict[str, Any]) -> list[str]:
    notes = []
    if names := model["missing_parameters"]:
        notes.append(f"The parameter file lacks {name_list(names)}.")
    if names := model["unused_parameters"]:
        notes.append(f"The graph does not use {name_list(names)} of the parameter file.")
    if names := model["needs_shapes"]:
        options = " ".join(f"--shape {shlex.quote(name)}=SIZES" for name in names[:6])
        notes.append(f"For what is marked '?', add {options}, with sizes such as 1,3,224,224.")
    return notes


def _print_model(model: dict[str, Any]) -> None:
    rows = [("Layer", "Operator", "Output", "Parameters", "Multiply-adds")]
    for layer in model["layers"]:
        counts = [
            "" if layer[key] == 0 else count_text(layer[key]) for key in ("parameters", "multiply_adds")
        ]
        rows.append((layer["name"], layer["operator"], shapes_text(layer["shapes"]), counts[0], counts[1]))
    print(table(rows, right=(3, 4)), end="\n\n")

    is_partial = model["multiply_adds"] and model["uncounted_layers"]
    uncounted = f", without {counted(model['uncounted_layers'], 'layer')} marked '?'" if is_partial else ""
    facts = [
        ("Symbol file", model["symbol"]),
        ("Parameter file", model["params"] or "none found; name one with --params"),
        ("Written by", f"MXNet {model['mxnet_version'] or '0.9 or older, which left no version'}"),
    ]
    if model["format"] == "onnx":
        facts = [("ONNX file", model["symbol"])]
    for value in [*model["inputs"], *model["outputs"]]:
        described = f"{value['name']}  {shape_text(value['shape'])}  {value['dtype'] or ''}"
        facts.append((value.get("role", "output").capitalize(), described))
    facts += [("Layers", count_text(len(model["layers"]))), ("Parameters", _total(model["parameters"]))]
    if model["auxiliary_values"]:
        facts.append(("Auxiliary values", _total(model["auxiliary_values"])))
    print(table([*facts, ("Multiply-adds", _total(model["multiply_adds"]) + uncounted)]))

    if missing := model["missing_operators"]:
        print("\nlibmx cannot run it, because of these operators:")
        lacking = [(each["operator"], counted(each["layers"], "layer"), each["reason"]) for each in missing]
        print(table(lacking, indent="  "))
    if notes := _notes(model):
        print("", *map(printable, notes), sep="\n")


def _show_model_or_arrays(options: argparse.Namespace) -> None:
    files = find_files(options)
    is_about_arrays = files.symbol is None or files.params == options.model
    arrays = _data_files.describe_arrays(files.params) if files.params and is_about_arrays else None
    model = None if files.symbol is None else SavedModel(files, options)
    if arrays and not options.json:
        _data_files.print_arrays(arrays)
    if model is None or (arrays and model.params_path is None):
        if options.json:
            print_json(arrays)
        return

    summary = model.summarize(model.shapes)
    description = _describe_model(model, summary)
    if options.json:
        print_json(description | ({"arrays": arrays["arrays"]} if arrays else {}))
    else:
        print(end="\n" if arrays else "")
        _print_model(description)
    if model.params_error is not None:
        raise model.params_error
    if summary.problem is not None:
        raise ArgumentError(summary.problem)


def run(options: argparse.Namespace) -> None:
    if options.model is None:
        if options.shape or options.params or options.epoch is not None:
            raise ArgumentError("--shape, --params and --epoch need a model")
        (print_json if options.json else _install.print_install)(_install.describe_install())
    elif _data_files.is_record_file(options.model):
        (print_json if options.json else _data_files.print_records)(
            _data_files.describe_records(options.model)
        )
    else:
        _show_model_or_arrays(options)
