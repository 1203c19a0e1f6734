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
    "mxnet-home": ("the folder of libmxnet.so, for LD_LIBRARY_PATH and MXNET_HOME", str(LIBRARY_PATH.parent)),
}


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def _add_im2rec_options(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Write PREFIX.rec and PREFIX.idx from the images that PREFIX.lst names. If there is no such list, "
        "it is made from the JPEG and PNG files under ROOT, with a label for each folder."
    )
    add = parser.add_argument
    add("prefix", help="the start of the files' names, or a .lst file")
    add("root", type=Path, help="the folder that the images' paths start from")
    add("--list", action="store_true", help="only make the list, replacing an old one")
    add("--exts", nargs="+", default=[".jpeg", ".jpg", ".png"], metavar="EXT", help="the endings of images")
    add(
        "--train-ratio",
        type=float,
        default=1.0,
        metavar="PART",
        help="split into PREFIX_train and PREFIX_val",
    )
    add("--test-ratio", type=float, default=0.0, metavar="PART", help="also split off PREFIX_test")
    add("--no-shuffle", action="store_true", help="list the images in the order of their paths")
    add("--resize", type=_positive, metavar="SIDE", help="scale the shorter side to this")
    add("--center-crop", action="store_true", help="cut each image to a square")
    add("--color", type=int, choices=(-1, 0, 1), help="convert to grey (0) or colour (1)")
    add("--encoding", choices=(".jpg", ".png"), help="default: .jpg for images that are changed")
    add("--quality", type=int, help="of JPEG, up to 100 (default: 95); for PNG, a compression up to 9")
    add("--pass-through", action="store_true", help="copy the files without decoding them as a check")
    add("--num-thread", type=_positive, default=1, metavar="COUNT", help="images to work on at a time")
    for always_on in ("--recursive", "--pack-label"):
        add(always_on, action="store_true", help="always on; accepted as in MXNet's tool")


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

    _add_im2rec_options(commands.add_parser("im2rec", help="pack a folder or a list of images into RecordIO"))

    build = commands.add_parser(
        "build-op",
        help="compile C++ or C sources into a plugin of operators",
        epilog="Arguments after -- go to the compiler, which is $CXX or $CC.",
    )
    build.add_argument("sources", nargs="+", type=Path, metavar="FILE")
    build.add_argument("-o", "--output", type=Path, help="default: the first source's name, ending in .so")

    commands.add_parser(
        "exec",
        help="run a program that is written for MXNet's Python package",
        usage="mx exec (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]",
        description="Run Python with these arguments, in such a way that `import mxnet` uses libmx.",
    )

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
    words, compiler_flags, for_python = list(sys.argv[1:] if arguments is None else arguments), [], []
    if words[:1] == ["build-op"] and "--" in words:
        words, compiler_flags = words[: words.index("--")], words[words.index("--") + 1 :]
    if words[:1] == ["exec"] and words[1:2] not in (["-h"], ["--help"]):
        words, for_python = words[:1], words[1:]
    parser = _parser()
    options = parser.parse_args(words)
    try:
        if options.command == "exec":
            from . import compat

            if not for_python:
                parser.error("exec needs a script, or -m and a module")
            compat._execute(for_python)
        elif options.command == "config":
            _print_config(options.items)
        elif options.command == "build-op":
            from . import _build_op

            _build_op.build(options.sources, options.output, compiler_flags)
        elif options.command == "im2rec":
            from . import _im2rec

            _im2rec.run(options)
        else:
            from . import demo

            demo.run(options.data or demo.SAMPLE, options.epochs, options.prefix)
    except (MXNetError, OSError, ImportError) as error:
        print(f"mx: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
