"""Print docs/coverage.md: which of MXNet's C functions and operators the built library implements."""

import re
import textwrap
from collections import defaultdict
from ctypes import byref, c_char_p
from pathlib import Path

from mx._abi import lib, names_from
from mx._registry import find_operator, operator_names

HEADERS = Path(__file__).parent / "include" / "mx" / "c_api"


def functions() -> dict[str, tuple[str, str]]:
    """The header of each function, and what its comment and that of the header say."""
    found = {}
    for header in sorted(HEADERS.glob("*.h")):
        opening, *parts = [part.partition("*/") for part in header.read_text().split("/**")[1:]]
        for comment, _, code in parts:
            for name in re.findall(r"MX_API [^(]*?(\w+)\(", code):
                found[name] = (header.name, " ".join(f"{opening[0]} {comment}".replace(" * ", " ").split()))
    return found


def is_addition(comment: str) -> bool:
    """In brackets, the mark is about one option of a function."""
    return re.search(r"(?<!\()libmx only", comment) is not None


def main_name(alias: str) -> str:
    name = c_char_p()
    lib.MXSymbolGetAtomicSymbolName(find_operator(alias).handle, byref(name))
    return name.value.decode()


def section(title: str, groups: dict[str, list[str]]) -> str:
    lines = [f"## {title}"]
    for label, names in sorted(groups.items()):
        listed = ", ".join(f"`{name}`" for name in sorted(names))
        lines += [f"### {label} ({len(names)})", textwrap.fill(listed, 120)]
    return "\n\n".join(lines)


def reason_in(comment: str) -> str:
    reason = re.search(r"Not implemented[^:]*: (.*)\.$", comment)
    return reason[1][0].upper() + reason[1][1:] if reason else ""


def page() -> str:
    working, refused, additions, absent = (defaultdict(list) for _ in range(4))
    for name, (header, comment) in functions().items():
        if reason_in(comment):
            refused[reason_in(comment)].append(name)
        else:
            (additions if is_addition(comment) else working)[header].append(name)
    built = {main_name(name) for name in operator_names()}
    for name in {main_name(name) for name in names_from(lib.MXListAllOpNames)} - built:
        absent[reason_in(find_operator(name).doc)].append(name)

    def row(kind: str, have: int, lack: int) -> str:
        return f"| {kind} | {have + lack} | {have} | {lack} |"

    def count(groups: dict[str, list[str]]) -> int:
        return sum(map(len, groups.values()))

    return "\n\n".join(
        [
            "# What is implemented",
            "`python c_api/list_coverage.py > docs/coverage.md` makes this page from the headers and the\n"
            "library. What is not implemented is still exported or listed, so that programs link and\n"
            "bindings load, and fails with the reason when it is called. Aliases are left out, but for\n"
            "twelve of `mxnet.np` that are operators of their own here.",
            "\n".join(
                [
                    "| | In all | Implemented | Not implemented |\n|---|---|---|---|",
                    row("C functions", count(working), count(refused)),
                    row("Operators", len(built), count(absent)),
                ]
            ),
            section("C functions that are not implemented", refused),
            section("Operators that are not implemented", absent),
            section("C functions that are implemented", working),
            section("C functions that libmx adds", additions),
            section("Operators that are implemented", {"By name": list(built)}),
        ]
    )


if __name__ == "__main__":
    print(page())
