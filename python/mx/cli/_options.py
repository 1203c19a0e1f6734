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


def sizes(text: str) -> tuple[int, ...]:
    """As in 1,3,224,224 or 1x3x224x224 or (1, 3, 224, 224)."""
    parts = [part.strip() for part in re.split("[,x]", text.strip("()[] ").removesuffix(","))]
    if not all(part.isdecimal() and 0 < int(part) < 2**31 for part in parts):
        raise argparse.ArgumentTypeError(
            f"expected sizes from 1 to 2147483647, as in 3,224,224, not {text!r}"
        )
    return tuple(map(int, parts))


def _named_shape(text: str) -> tuple[str | None, tuple[int, ...]]:
    name, _, shape = text.rpartition("=")
    return name or None, sizes(shape)


def add_model_arguments(parser: argparse.ArgumentParser, is_optional: bool = False) -> None:
    add = parser.add_argument
    add(
        "model",
        nargs="?" if is_optional else None,
        type=Path,
        metavar="MODEL",
        help="its prefix, its symbol file, its parameter file or its folder",
    )
    add("--epoch", type=whole_number, metavar="N", help="of the parameters (default: the last)")
    add("--params", type=Path, metavar="FILE", help="the parameters, if they lie elsewhere")
    add(
        "--shape",
        type=_named_shape,
        action="append",
        default=[],
        metavar="[NAME=]SIZES",
        help="of an input, as in data=1,3,224,224; repeat it for several inputs",
    )
    add("--plugin", type=Path, action="append", default=[], metavar="FILE", help="operators to load first")


def add_json_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
