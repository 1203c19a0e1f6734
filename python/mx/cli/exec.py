"""`mx exec`."""

import argparse

from .. import compat

EXAMPLES = """
mx exec train.py --epochs 3
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "mx exec (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]"
    parser.description = "Run Python with these arguments, in such a way that `import mxnet` uses libmx."


def run(options: argparse.Namespace) -> None:
    compat._execute(options.foreign)
