"""Arguments that several commands take."""

import argparse
import re
from pathlib import Path


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


_DYNAMIC = ("none", "n", "?", "-1")


def _sizes(text: str, dynamic: tuple[str, ...]) -> tuple[int, ...]:
    parts = [part.strip().lower() for part in re.split("[,x]", text.strip("()[] ").removesuffix(","))]
    if not all(part in dynamic or (part.isdecimal() and 0 < int(part) < 2**31) for part in parts):
        raise argparse.ArgumentTypeError(
            f"expected sizes from 1 to 2147483647{' or None' * bool(dynamic)}, as in 3,224,224, not {text!r}"
        )
    return tuple(-1 if part in dynamic else int(part) for part in parts)


def sizes(text: str) -> tuple[int, ...]:
    """As in 1,3,224,224 or 1x3x224x224 or (1, 3, 224, 224)."""
    return _sizes(text, ())


def add_model_arguments(
    parser: argparse.ArgumentParser, is_optional: bool = False, has_dynamic_axes: bool = False
) -> None:
    """A dynamic axis gets the size -1."""

    def named_shape(text: str) -> tuple[str | None, tuple[int, ...]]:
        name, _, shape = text.rpartition("=")
        return name or None, _sizes(shape, _DYNAMIC if has_dynamic_axes else ())

    add = parser.add_argument
    add(
        "model",
        nargs="?" if is_optional else None,
        type=Path,
        metavar="MODEL",
        help="its prefix, its symbol file, its parameter file, its folder, or a .onnx file",
    )
    add("--epoch", type=whole_number, metavar="N", help="of the parameters (default: the last)")
    add("--params", type=Path, metavar="FILE", help="the parameters, if they lie elsewhere")
    add(
        "--shape",
        type=named_shape,
        action="append",
        default=[],
        metavar="[NAME=]SIZES",
        help=f"of an input, as in data={'None' if has_dynamic_axes else 1},3,224,224; "
        "repeat it for several inputs",
    )
    add("--plugin", type=Path, action="append", default=[], metavar="FILE", help="operators to load first")


def add_json_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
