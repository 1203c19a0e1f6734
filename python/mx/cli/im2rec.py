"""`mx im2rec`: packs images into RecordIO."""

import os
import random
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from .. import image, recordio
from .._image_files import ListedImage, encode_image, read_image_list
from .._replacing import replacing
from .._text import counted, name_list, printable
from ..base import ArgumentError, MXNetError
from ._options import positive

EXAMPLES = """
mx im2rec photos photos/ --resize 256
"""


def _raise(error: OSError) -> None:
    raise error


def _find_images(root: Path, endings: Sequence[str]) -> list[ListedImage]:
    """Each folder that holds images is a class. They are numbered in sorted order."""
    images: list[ListedImage] = []
    seen, label = set(), 0
    others: list[Path] = []
    for folder, folders, files in os.walk(root, onerror=_raise, followlinks=True):
        is_new = os.path.realpath(folder) not in seen  # links may form a loop
        seen.add(os.path.realpath(folder))
        folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
        names = sorted(name for name in files if name.lower().endswith(tuple(endings)) and name[0] != ".")
        others += [
            Path(folder, name) for name in sorted(set(files) - set(names)) if is_new and name[0] != "."
        ]
        if not names or not is_new:
            continue
        relative = Path(folder).relative_to(root)
        print(f"label {label}: {relative} ({len(names)} images)")
        for name in names:
            images.append(ListedImage(len(images), [label], str(relative / name)))
        label += 1
    if not images:
        raise ArgumentError(f"there are no files that end in {', '.join(endings)} under {root}")
    if others:
        examples = printable(name_list(others, 3))
        print(f"Left out {counted(len(others), 'file')} with other endings than --exts: {examples}")
    return images


def _list_line(listed: ListedImage) -> str:
    path = listed.path
    if set(path) & set("\t\r\n"):
        raise ArgumentError(f"a list cannot hold the name {path!r}; rename that file")
    if path[0] in " '\"":  # a reader would take these for padding or quotes
        path = f"./{path}"
    return f"{listed.id}\t{listed.labels[0]:f}\t{path}\n"


def _write_lists(prefix: str, options: Namespace) -> list[Path]:
    train, test = options.train_ratio, options.test_ratio
    if train == 1:
        train -= test
    if not (train >= 0 and test >= 0 and train + test <= 1 + 1e-9):
        raise ArgumentError("--train-ratio and --test-ratio must not be negative, nor add up to more than 1")
    images = _find_images(options.root, [ending.lower() for ending in options.exts])
    if not options.no_shuffle:
        random.Random(0).shuffle(images)
    first, second = round(len(images) * train), round(len(images) * (train + test))
    splits = {"_train": images[:first], "_test": images[first:second], "_val": images[second:]}
    parts = {"": images} if train == 1 else splits
    lists = {Path(f"{prefix}{suffix}.lst"): part for suffix, part in parts.items() if part}
    with replacing(*lists) as paths:
        for path, part in zip(paths, lists.values(), strict=True):
            path.write_text("".join(map(_list_line, part)), "utf-8", "surrogateescape")
    return list(lists)


def _changes_images(options: Namespace) -> bool:
    settings = (options.resize, options.color, options.encoding, options.quality)
    return options.center_crop or any(setting is not None for setting in settings)


def _prepare(encoded: bytes, options: Namespace) -> bytes:
    """The bytes to store. They stay as they are unless they must change, as encoding again loses detail."""
    if options.pass_through:
        return encoded
    if not _changes_images(options):
        stored = image.imdecode(encoded, upright=False)
        stored.wait_to_read()
        if b"Exif" not in encoded or np.array_equal(stored, image.imdecode(encoded, upright=True)):
            return encoded
    pixels = image.imdecode(encoded, -1 if options.color is None else options.color, upright=True)
    if options.center_crop:
        pixels, _ = image.center_crop(pixels, [min(pixels.shape[:2])] * 2)
    if options.resize:
        pixels = image.resize_short(pixels, options.resize, interp=9)
    return encode_image(
        pixels, options.encoding or ".jpg", 95 if options.quality is None else options.quality
    )


def _pack(list_path: Path, options: Namespace) -> None:
    def record_of(listed: ListedImage) -> bytes:
        path = options.root / listed.path
        try:
            encoded = _prepare(path.read_bytes(), options)
        except MXNetError as error:
            raise MXNetError(f"{path}: {error}") from None
        label = listed.labels if len(listed.labels) > 1 else listed.labels[0]
        return recordio.pack((0, label, listed.id, 0), encoded)

    images, target = read_image_list(list_path), list_path.with_suffix(".rec")
    if len({listed.id for listed in images}) < len(images):
        raise ArgumentError(f"{list_path} must have another id in each row")
    step = 16 * options.num_thread  # bounds the records in memory
    with (
        replacing(target, list_path.with_suffix(".idx")) as (records, index),
        recordio.MXIndexedRecordIO(index, records, "w") as writer,
        ThreadPoolExecutor(options.num_thread) as threads,
        tqdm(total=len(images), unit=" images", disable=None, leave=False) as progress,
    ):
        for start in range(0, len(images), step):
            part = images[start : start + step]
            for listed, record in zip(part, threads.map(record_of, part), strict=True):
                writer.write_idx(listed.id, record)
                progress.update()
    print(f"Wrote {len(images)} images to {target}")


def add_arguments(parser: ArgumentParser) -> None:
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


def run(options: Namespace) -> None:
    if options.pass_through and _changes_images(options):
        raise ArgumentError("--pass-through does not go with options that change the images")
    prefix = options.prefix.removesuffix(".lst")
    if options.list:
        print("Wrote", *_write_lists(prefix, options))
        return
    candidates = [Path(f"{prefix}{suffix}.lst") for suffix in ("", "_train", "_val", "_test")]
    lists = [path for path in candidates if path.exists()] if prefix == options.prefix else candidates[:1]
    if lists and (options.train_ratio != 1 or options.test_ratio != 0):
        raise ArgumentError(f"{lists[0]} exists, so nothing would be split; use --list to make new lists")
    if lists:
        print("Packing the images that are listed in", *lists)
    new_lists = [] if lists else _write_lists(prefix, options)
    try:
        for path in lists or new_lists:
            _pack(path, options)
    except BaseException:
        # The next run would take them for the user's, and miss what has been mended in the folder.
        for path in new_lists:
            path.unlink()
        raise
