"""`mx demo`: train a small convolutional network, save it, load it again and test it."""

import gzip
import struct
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray as NumpyArray

from . import ndarray as nd
from . import random
from . import symbol as sym
from ._demo_pictures import DemoPictures
from .base import ArgumentError
from .initializer import Xavier
from .io import DataDesc, NDArrayIter
from .lr_scheduler import PolyScheduler
from .module import Module

SAMPLE = Path(__file__).parent / "data" / "fashion-mnist"
BATCH_SIZE = 50
CLASSES = 10
PEAK_LEARNING_RATE = 0.045


class Examples(NamedTuple):
    images: NumpyArray[np.uint8]
    labels: NumpyArray[np.uint8]


def read_idx(folder: Path, name: str, rank: int) -> NumpyArray[np.uint8]:
    """An array of bytes in the format of the MNIST files."""
    # Some unpackers turn the last dash into a dot.
    names = (name, f"{name}.gz", name.replace("-idx", ".idx"))
    path = next((folder / spelling for spelling in names if (folder / spelling).is_file()), None)
    if path is None:
        raise ArgumentError(f"{folder} has neither {name} nor {name}.gz")
    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        magic, *shape = struct.unpack_from(f">{rank + 1}I", content)
        if magic != 0x800 + rank:
            raise ValueError(f"it does not start as an idx{rank} file of bytes does")
        return np.frombuffer(content, np.uint8, offset=4 * (rank + 1)).reshape(shape)
    except (EOFError, OSError, ValueError, struct.error, zlib.error) as error:
        raise ArgumentError(f"{path} is damaged: {error}") from error


def read_examples(folder: Path, part: str) -> Examples:
    images = read_idx(folder, f"{part}-images-idx3-ubyte", 3)
    labels = read_idx(folder, f"{part}-labels-idx1-ubyte", 1)
    if len(images) != len(labels) or len(labels) == 0:
        raise ArgumentError(f"{folder} has {len(images)} {part} images and {len(labels)} labels")
    if labels.max() >= CLASSES:
        raise ArgumentError(
            f"{folder} has the {part} label {labels.max()}, but the network has {CLASSES} classes"
        )
    return Examples(images[:, None], labels)


def build_network() -> sym.Symbol:
    net = sym.var("data") / 255
    for stage, filters in enumerate((16, 32), start=1):
        net = sym.Convolution(
            net, kernel=(3, 3), pad=(1, 1), num_filter=filters, no_bias=True, name=f"conv{stage}"
        )
        net = sym.BatchNorm(net, fix_gamma=False, name=f"norm{stage}")
        net = sym.Pooling(sym.relu(net), kernel=(2, 2), stride=(2, 2), pool_type="max")
    net = sym.relu(sym.FullyConnected(net, num_hidden=128, name="hidden"))
    net = sym.FullyConnected(net, num_hidden=CLASSES, name="scores")
    output: sym.Symbol = sym.SoftmaxOutput(net, normalization="batch", name="softmax")
    return output


def _batches_of(examples: Examples, **settings: Any) -> NDArrayIter:
    # The pixels stay bytes until a batch is copied into the network.
    images = nd.array(examples.images, dtype=np.uint8)
    return NDArrayIter(images, examples.labels, min(BATCH_SIZE, len(images)), **settings)


def _fit(network: sym.Symbol, examples: Examples, epochs: int, **watchers: Any) -> Module:
    batches = _batches_of(examples, shuffle=True, last_batch_handle="discard")
    updates = epochs * (batches.num_data // batches.batch_size)
    # The rate climbs through the first tenth of the run, then falls to zero.
    schedule = PolyScheduler(updates + 1, PEAK_LEARNING_RATE, pwr=1, warmup_steps=updates // 10)
    module = Module(network)
    module.bind(_float_inputs(batches), batches.provide_label)
    module.fit(
        batches,
        num_epoch=epochs,
        initializer=Xavier("gaussian", "in", magnitude=1),
        optimizer_params={"lr_scheduler": schedule, "momentum": 0.9, "wd": 5e-4, "rescale_grad": 1},
        progress=True,
        **watchers,
    )
    return module


def _float_inputs(batches: NDArrayIter) -> list[DataDesc]:
    return [DataDesc(name, shape, np.float32) for name, shape in batches.provide_data]


def test_accuracy(prefix: str, epoch: int, examples: Examples) -> float:
    batches = _batches_of(examples)
    module = Module.load(prefix, epoch)
    module.bind(_float_inputs(batches), for_training=False)
    ((_, accuracy),) = module.score(batches, "accuracy")
    return float(accuracy)


def run(folder: Path, epochs: int, prefix: str, plot: bool = False) -> None:
    pictures = DemoPictures() if plot else None
    training, testing = read_examples(folder, "train"), read_examples(folder, "t10k")
    network = build_network()
    # Saved first, so that a folder that cannot be written to costs no training time.
    network.save(f"{prefix}-symbol.json")
    print(f"Training on {len(training.labels):,} images", flush=True)
    random.seed(0)
    np.random.seed(0)
    watchers = pictures.watchers(_batches_of(testing)) if pictures else {}
    module = _fit(network, training, epochs, **watchers)
    module.save_checkpoint(prefix, epochs)
    print(f"Saved {prefix}-symbol.json and {prefix}-{epochs:04d}.params")
    accuracy = test_accuracy(prefix, epochs, testing)
    print(f"Test accuracy of the reloaded model on {len(testing.labels):,} images: {accuracy:.1%}")
    if pictures:
        scores = module.predict(_batches_of(testing)).asnumpy()
        pictures.save_curves(f"{prefix}-curves.png")
        pictures.save_predictions(f"{prefix}-predictions.png", testing.images, testing.labels, scores)
        print(f"Saved {prefix}-curves.png and {prefix}-predictions.png")
