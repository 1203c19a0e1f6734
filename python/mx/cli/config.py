"""`mx config`."""

import argparse

from .._abi import LIBRARY_PATH, PREFIX

EXAMPLES = """
cc program.c $(mx config --cflags --libs)
"""

_CONFIG = {
    "library": ("the path of libmx.so", str(LIBRARY_PATH)),
    "cflags": ("compiler flags for the headers", f"-I{PREFIX / 'include'}"),
    "libs": ("linker flags", f"-L{LIBRARY_PATH.parent} -Wl,-rpath,{LIBRARY_PATH.parent} -lmx"),
    "mxnet-home": ("the folder of libmxnet.so, for LD_LIBRARY_PATH and MXNET_HOME", str(LIBRARY_PATH.parent)),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, (description, _) in _CONFIG.items():
        parser.add_argument(f"--{name}", dest="items", action="append_const", const=name, help=description)


def run(options: argparse.Namespace) -> None:
    if options.items:
        print(*(_CONFIG[name][1] for name in options.items))
        return
    for name, (_, value) in _CONFIG.items():
        print(f"{name}: {value}")
