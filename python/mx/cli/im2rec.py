"""`mx im2rec`."""

import argparse
from pathlib import Path

from .. import _im2rec
from ._options import positive

EXAMPLES = """
mx im2rec photos photos/ --resize 256
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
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
    add("--resize", type=positive, metavar="SIDE", help="scale the shorter side to this")
    add("--center-crop", action="store_true", help="cut each image to a square")
    add("--color", type=int, choices=(-1, 0, 1), help="convert to grey (0) or colour (1)")
    add("--encoding", choices=(".jpg", ".png"), help="default: .jpg for images that are changed")
    add("--quality", type=int, help="of JPEG, up to 100 (default: 95); for PNG, a compression up to 9")
    add("--pass-through", action="store_true", help="copy the files without decoding them as a check")
    add("--num-thread", type=positive, default=1, metavar="COUNT", help="images to work on at a time")
    for always_on in ("--recursive", "--pack-label"):
        add(always_on, action="store_true", help="always on; accepted as in MXNet's tool")


def run(options: argparse.Namespace) -> None:
    _im2rec.run(options)
