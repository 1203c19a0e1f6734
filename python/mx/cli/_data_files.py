"""What `mx info` says of files of arrays and of records."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from .. import ndarray as nd
from .._dtypes import dtype_name
from .._text import count_text, counted, name_list, rounded, shape_text, table
from ..base import MXNetError
from ..recordio import MXRecordIO, unpack, unpack_img

_RECORD_MAGIC = bytes.fromhex("0a23d7ce")
_IMAGE_MAGICS = {b"\xff\xd8": "JPEG", b"\x89P": "PNG"}
#: Decoding is slow, so the sizes come from the first few.
_SAMPLED_IMAGES = 20


def describe_arrays(path: Path) -> dict[str, Any]:
    loaded = nd.load(path)
    named = loaded.items() if isinstance(loaded, dict) else [(None, array) for array in loaded]
    arrays = [
        {"name": name, "shape": array.shape, "dtype": dtype_name(array.dtype), "storage": array.stype}
        for name, array in named
        if array is not None
    ]
    values = sum(math.prod(array.shape) for _, array in named if array is not None)
    return {
        "kind": "arrays",
        "file": str(path),
        "bytes": path.stat().st_size,
        "values": values,
        "arrays": arrays,
    }


def print_arrays(file: dict[str, Any]) -> None:
    rows = [("Array", "Shape", "Type", "Values")]
    for number, array in enumerate(file["arrays"]):
        kind = array["dtype"] + ("" if array["storage"] == "default" else f", {array['storage']}")
        shape = array["shape"]
        rows.append((array["name"] or f"[{number}]", shape_text(shape), kind, count_text(math.prod(shape))))
    print(table(rows, right=(3,)), end="\n\n")
    content = f"{counted(len(file['arrays']), 'array')} with {counted(file['values'], 'value')}"
    print(table([("File", f"{file['file']} ({rounded(file['bytes'], 'B')})"), ("Holds", content)]))


def is_record_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".rec" or file.read(4) == _RECORD_MAGIC


def _shape_of(record: bytes) -> tuple[int, ...]:
    try:
        return unpack_img(record)[1].shape
    except MXNetError:  # an image of 16 bits cannot be had as it is stored
        return unpack_img(record, 1)[1].shape


class _Images:
    """Statistics of the records that hold a header and an image."""

    def __init__(self) -> None:
        self.formats: Counter[str] = Counter()
        self.label_widths: set[int] = set()
        self.label_range = [math.inf, -math.inf]
        self.shapes: set[tuple[int, ...]] = set()

    def add(self, record: bytes) -> None:
        try:
            header, content = unpack(record)
            if content[:2] not in _IMAGE_MAGICS:
                return
            if self.formats.total() < _SAMPLED_IMAGES:
                self.shapes.add(_shape_of(record))
        except MXNetError:  # a record may hold any bytes
            return
        self.formats[_IMAGE_MAGICS[content[:2]]] += 1
        labels = np.ravel(header.label).tolist()
        self.label_widths.add(len(labels))
        self.label_range = [min(self.label_range[0], *labels), max(self.label_range[1], *labels)]


def describe_records(path: Path) -> dict[str, Any]:
    count, largest, images = 0, 0, _Images()
    with MXRecordIO(path, "r") as file:
        for record in iter(file.read, None):
            count, largest = count + 1, max(largest, len(record))
            images.add(record)
    index = path.with_suffix(".idx")
    return {
        "kind": "records",
        "file": str(path),
        "bytes": path.stat().st_size,
        "records": count,
        "largest_record": largest,
        "index": str(index) if index.is_file() else None,
        "images": dict(images.formats),
        "first_image_shapes": sorted(images.shapes),
        "label_widths": sorted(images.label_widths),
        "label_range": images.label_range if images.formats else None,
    }


def print_records(file: dict[str, Any]) -> None:
    rows = [
        ("File", f"{file['file']} ({rounded(file['bytes'], 'B')})"),
        ("Records", f"{file['records']:,}, the largest of {rounded(file['largest_record'], 'B')}"),
        ("Index", file["index"] or "none"),
        ("Images", ", ".join(f"{count:,} {kind}" for kind, count in file["images"].items()) or "none"),
    ]
    if file["images"]:
        low, high = file["label_range"]
        rows += [
            ("First shapes", name_list([shape_text(shape) for shape in file["first_image_shapes"]])),
            ("Labels", f"{name_list(file['label_widths'])} for each image, from {low:g} to {high:g}"),
        ]
    print(table(rows))
