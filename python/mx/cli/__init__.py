"""The `mx` command. Each subcommand is a module with `EXAMPLES`, `add_arguments` and `run`."""

import argparse
import codecs
import importlib
import io
import os
import sys
import textwrap
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from ..base import MXNetError
from ._output import report

__all__ = ["main"]

_COMMANDS = {
    "info": "describe a model, a file of arrays or records, or this install",
    "run": "run a model on images or .npy files",
    "bench": "time a model",
    "convert": "write a model as an ONNX file, or an ONNX file as a checkpoint",
    "quantize": "make a model smaller and faster with 8-bit integers",
    "plot": "draw a model",
    "demo": "train a small network on Fashion-MNIST",
    "im2rec": "pack a folder or a list of images into RecordIO",
    "build-op": "compile C++ or C sources into a plugin of operators",
    "frontend": "set up MXNet's own Python package, with Gluon, to run on libmx",
    "exec": "run a script or a command that is written for MXNet's Python package",
    "config": "print how to use the library from other languages",
}

_EXAMPLES = """
mx demo
mx info fashion-mnist --shape data=1,1,28,28
mx run resnet-18 --input cat.jpg --resize 256 --crop 224 --labels synset.txt
mx run --help
"""


class _Formatter(argparse.HelpFormatter):
    """Wraps prose, and leaves the lines of examples alone."""

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        return text if text.startswith("examples:") else super()._fill_text(text, width, indent)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        report(f"{message}; see '{self.prog} --help'")
        sys.exit(2)

    def show_examples(self, examples: str) -> None:
        self.formatter_class = _Formatter
        self.epilog = f"examples:{textwrap.indent(examples, '  ')}"


def _parser(chosen: str | None) -> _Parser:
    parser = _Parser(prog="mx", description="A deep-learning runtime for CPUs.")
    parser.show_examples(_EXAMPLES)
    parser.add_argument("--version", action="version", version=f"libmx {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        if name == chosen:  # the others are not imported, so that each starts quickly
            module = importlib.import_module(f".{name.replace('-', '_')}", __name__)
            command.show_examples(module.EXAMPLES)
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    return parser


def _split_off_foreign(words: list[str]) -> tuple[list[str], list[str]]:
    """The words for us, and those for the compiler or for Python."""
    if words[:1] == ["build-op"] and "--" in words:
        return words[: words.index("--")], words[words.index("--") + 1 :]
    if words[:1] == ["exec"] and words[1:2] not in (["-h"], ["--help"]):
        return words[:1], words[1:]
    return words, []


def _run(arguments: list[str]) -> int:
    words, foreign = _split_off_foreign(arguments)
    parser = _parser(words[0] if words else None)
    options = parser.parse_args(words, argparse.Namespace(foreign=foreign))
    if options.command == "exec" and not foreign:
        parser.error("exec needs a script, a command, or -m and a module")
    return options.run(options) or 0


def _flush_output() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        # Or else Python would try again at exit, and complain at length.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _escape(error: UnicodeError) -> tuple[str | bytes, int]:
    """For what the locale cannot encode. The bytes of a file's name go out as they came in."""
    assert isinstance(error, UnicodeEncodeError)
    try:
        return codecs.lookup_error("surrogateescape")(error)
    except UnicodeError:
        return codecs.backslashreplace_errors(error)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its status. A wrong usage raises SystemExit, as in argparse."""
    codecs.register_error("mx.escape", _escape)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="mx.escape")
    try:
        try:
            return _run(list(sys.argv[1:] if arguments is None else arguments))
        finally:
            _flush_output()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        return 141
    except (MXNetError, OSError, ImportError, MemoryError) as error:
        report(error)
        return 1
    except KeyboardInterrupt:
        return 130
