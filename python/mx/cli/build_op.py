"""`mx build-op`."""

import argparse
from pathlib import Path

from .._build_op import build

EXAMPLES = """
mx build-op my_operators.cc -o my_operators.so -- -O3
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = f"{parser.description} Arguments after -- go to the compiler, which is $CXX or $CC."
    parser.add_argument("sources", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("-o", "--output", type=Path, help="default: the first source's name, ending in .so")


def run(options: argparse.Namespace) -> None:
    build(options.sources, options.output, options.foreign)
