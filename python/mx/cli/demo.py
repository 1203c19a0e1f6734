"""`mx demo`."""

import argparse
from pathlib import Path

from .. import demo
from ._options import positive

EXAMPLES = """
mx demo --epochs 2 --plot
mx demo --data /usr/share/datasets/fashion-mnist
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--data",
        type=Path,
        metavar="DIR",
        help="folder with the four idx files, gzipped or not (default: a sample that comes with libmx)",
    )
    add("--epochs", type=positive, default=5, help="passes over the data (default: 5)")
    add("--prefix", default="fashion-mnist", help="start of the checkpoint's file names")
    add("--plot", action="store_true", help="also save PREFIX-curves.png and PREFIX-predictions.png")


def run(options: argparse.Namespace) -> None:
    demo.run(options.data or demo.SAMPLE, options.epochs, options.prefix, options.plot)
