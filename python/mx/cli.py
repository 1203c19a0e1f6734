"""The `mx` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from . import __version__
from ._abi import LIBRARY_PATH, PREFIX
from .base import MXNetError

_CONFIG = {
    "library": ("the path of libmx.so", str(LIBRARY_PATH)),
    "cflags": ("compiler flags for the headers", f"-I{PREFIX / 'include'}"),
    "libs": ("linker flags", f"-L{LIBRARY_PATH.parent} -Wl,-rpath,{LIBRARY_PATH.parent} -lmx"),
}


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mx", description="A deep-learning runtime for CPUs.")
    parser.add_argument("--version", action="version", version=f"libmx {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="train a small network on Fashion-MNIST")
    demo.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="folder with the four idx files, gzipped or not (default: a sample that comes with libmx)",
    )
    demo.add_argument("--epochs", type=_positive, default=5, help="passes over the data (default: 5)")
    demo.add_argument("--prefix", default="fashion-mnist", help="start of the checkpoint's file names")

    config = commands.add_parser("config", help="print how to use the library from other languages")
    for name, (description, _) in _CONFIG.items():
        config.add_argument(f"--{name}", dest="items", action="append_const", const=name, help=description)
    return parser


def _print_config(items: Sequence[str] | None) -> None:
    if items:
        print(*(_CONFIG[name][1] for name in items))
        return
    for name, (_, value) in _CONFIG.items():
        print(f"{name}: {value}")


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        if options.command == "config":
            _print_config(options.items)
        else:
            from . import demo

            demo.run(options.data or demo.SAMPLE, options.epochs, options.prefix)
    except (MXNetError, OSError) as error:
        print(f"mx: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
