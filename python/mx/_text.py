"""Text from files, and names, numbers and tables as people read them."""

import codecs
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from .base import ArgumentError

#: None stands for a size, or a whole shape, that is not known.
PartialShape = Sequence[int | None] | None


def decoded(content: bytes, errors: str = "strict") -> str:
    """The text of a file: UTF-16 if its byte-order mark says so, and otherwise UTF-8."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors)


def read_text(path: Path, errors: str = "strict") -> str:
    advice = "save it as UTF-8, for example with 'iconv -f ENCODING -t UTF-8'"
    try:
        return decoded(path.read_bytes(), errors)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise ArgumentError(
            f"{path}, line {line}: this is not valid {error.encoding.upper()}; {advice}"
        ) from None


def printable(text: object) -> str:
    """With escapes for what would break a line or drive a terminal. Names in files can hold anything."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def shape_text(shape: PartialShape) -> str:
    if shape is None:
        return "?"
    return "x".join("?" if size is None else str(size) for size in shape) or "scalar"


def count_text(count: float | None) -> str:
    return "?" if count is None else f"{count:,.0f}"


def rounded(number: float, unit: str = "") -> str:
    """Three digits and a decimal prefix, as in "1.81 G"."""
    prefixes = ["", *"kMGTPE"]
    while number >= 999.5 and len(prefixes) > 1:
        number /= 1000
        del prefixes[0]
    return f"{number:.3g} {prefixes[0]}{unit}".rstrip()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def name_list(names: Collection[object], most: int = 6) -> str:
    shown = ", ".join(map(str, list(names)[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)


def table(rows: Sequence[Sequence[object]], right: Collection[int] = (), indent: str = "") -> str:
    """Aligned columns; those numbered in `right` end flush."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - _width(cell))
        return gap + cell if column in right else cell + gap

    return "\n".join((indent + "  ".join(map(padded, range(len(row)), row))).rstrip() for row in cells)
