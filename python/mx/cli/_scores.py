"""What `mx run` says of outputs."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from .._text import printable, read_text, shape_text, table
from ..base import ArgumentError
from ._inputs import Values

#: An output of up to so many numbers is shown whole.
_FEW = 16


def _labels_in_json(text: str, path: Path) -> list[str]:
    """A list, or an object with the classes' numbers as keys. A label may be a list of words."""
    try:
        found = json.loads(text)
        listed = found if isinstance(found, list) else [found[str(number)] for number in range(len(found))]
        return [label if isinstance(label, str) else " ".join(label) for label in listed]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise ArgumentError(f'{path} must hold ["cat", "dog"] or {{"0": "cat", "1": "dog"}}') from error


def read_labels(path: Path) -> list[str]:
    """A line for each class, or JSON."""
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n").rstrip()
    if "\0" in text:
        raise ArgumentError(
            f"{path} holds NUL bytes, as UTF-16 without a byte-order mark does; save it as UTF-8"
        )
    labels = _labels_in_json(text, path) if path.suffix.lower() == ".json" else text.split("\n")
    if not any(labels):
        raise ArgumentError(f"{path} holds no labels")
    return [label.strip().replace("\t", " ") for label in labels]


def class_count(values: Values) -> int | None:
    """If the output has the shape of scores: (batch, classes), perhaps with more axes of size 1."""
    sizes = [size for size in values.shape[values.ndim > 1 :] if size != 1]
    return sizes[0] if len(sizes) == 1 and values.size and values.dtype.kind == "f" else None


@np.errstate(all="ignore")
def may_be_scores(values: Values) -> bool:
    """Unless they are probabilities, a few numbers, or one for each sample, are better shown in order."""
    if (classes := class_count(values)) is None:
        return False
    sums = values.reshape(-1, classes).sum(axis=1, dtype=float)
    are_probabilities = values.min() >= 0 and np.allclose(sums, 1, atol=0.02)
    return bool(are_probabilities or (values.ndim > 1 and values.size > _FEW))


def _best_classes(scores: Values, top: int, labels: list[str] | None, softmax: bool) -> list[dict[str, Any]]:
    if softmax:
        powers = np.exp(scores - scores.max())
        scores = powers / powers.sum()
    return [
        {"class": index, "score": float(scores[index])} | ({"label": labels[index]} if labels else {})
        for index in np.argsort(-scores, kind="stable")[:top].tolist()
    ]


@np.errstate(all="ignore")  # a model may well give NaN
def describe_output(
    name: str, values: Values, top: int, labels: list[str] | None, softmax: bool
) -> dict[str, Any]:
    described: dict[str, Any] = {"name": name, "shape": values.shape, "dtype": values.dtype.name}
    if values.size <= _FEW:
        described["values"] = values.ravel().tolist()
    if values.size:
        described |= {
            "min": float(values.min()),
            "mean": float(values.mean(dtype=float)),
            "max": float(values.max()),
        }
    if top and (classes := class_count(values)):
        names = labels if labels and len(labels) == classes else None
        rows = values.reshape(-1, classes).astype(float)
        described["top"] = [_best_classes(row, top, names, softmax) for row in rows]
    return described


def print_output(output: dict[str, Any]) -> None:
    heading = f"  {printable(output['name'])}  {shape_text(output['shape'])}"
    if "top" in output:
        is_batch = len(output["top"]) > 1
        rows = [
            (
                f"[{number}]" if is_batch and rank == 0 else "",
                f"{best['score']:.4f}",
                best["class"],
                best.get("label", ""),
            )
            for number, ranking in enumerate(output["top"])
            for rank, best in enumerate(ranking)
        ]
        print(heading, table(rows, right=(1, 2), indent="  "), sep="\n")
    elif "values" in output:
        print(heading, "", *(f"{value:.6g}" for value in output["values"]))
    else:
        print(heading, " min {min:.6g}, mean {mean:.6g}, max {max:.6g}".format(**output))
