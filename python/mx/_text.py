"""Names, numbers and tables as people read them."""

import unicodedata
from collections.abc import Collection, Sequence

#: None stands for a size, or a whole shape, that is not known.
PartialShape = Sequence[int | None] | None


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
