"""`mx demo`: train a small convolutional network, save it, load it again and test it."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray as NumpyArray
from tqdm import tqdm

from . import model, random
from . import ndarray as nd
from . import symbol as sym
from .base import ArgumentError
from .executor import Executor, simple_bind

SAMPLE = Path(__file__).parent / "data" / "fashion-mnist"
BATCH_SIZE = 50
CLASSES = 10
PEAK_LEARNING_RATE = 0.05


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


def parameters_of(executor: Executor) -> dict[str, nd.NDArray]:
    return {name: array for name, array in executor.arg_dict.items() if executor.grad_dict[name] is not None}


def initialize(executor: Executor) -> None:
    for name, array in {**parameters_of(executor), **executor.aux_dict}.items():
        if name.endswith("weight"):
            nd.random.normal(0, math.sqrt(array.shape[0] / array.size), array.shape, out=array)
        elif name.endswith(("gamma", "moving_var")):
            array[:] = 1


def train(network: sym.Symbol, examples: Examples, epochs: int) -> Executor:
    batch_size = min(BATCH_SIZE, len(examples.labels))
    executor = simple_bind(
        network, data=(batch_size, *examples.images.shape[1:]), softmax_label=(batch_size,)
    )
    initialize(executor)
    parameters = parameters_of(executor)
    momenta = {name: nd.zeros(array.shape) for name, array in parameters.items()}
    shuffler = np.random.default_rng(0)
    batches = len(examples.labels) // batch_size

    for epoch in range(epochs):
        order = shuffler.permutation(len(examples.labels))[: batches * batch_size].reshape(batches, -1)
        correct = 0
        progress = tqdm(order, desc=f"Epoch {epoch + 1}/{epochs}", unit=" batches")
        for batch, chosen in enumerate(progress):
            labels = examples.labels[chosen]
            (scores,) = executor.forward(is_train=True, data=examples.images[chosen], softmax_label=labels)
            executor.backward()
            # The rate climbs through the first tenth of the run, then falls to zero.
            done = (epoch * batches + batch + 1) / (epochs * batches + 1)
            rate = PEAK_LEARNING_RATE * min(10 * done, 1 - done)
            for name, weight in parameters.items():
                gradient = executor.grad_dict[name]
                nd.sgd_mom_update(weight, gradient, momenta[name], lr=rate, momentum=0.9, wd=5e-4, out=weight)
            correct += count_correct(scores, labels)
            progress.set_postfix_str(f"accuracy {correct / ((batch + 1) * batch_size):.1%}", refresh=False)
    return executor


def count_correct(scores: nd.NDArray, labels: NumpyArray[Any]) -> int:
    return int(np.sum(scores.asnumpy().argmax(axis=1) == labels))


def test_accuracy(prefix: str, epoch: int, examples: Examples) -> float:
    network, arguments, states = model.load_checkpoint(prefix, epoch)
    executor = simple_bind(network, grad_req="null", data=(BATCH_SIZE, *examples.images.shape[1:]))
    executor.copy_params_from(arguments, states)
    correct = 0
    for start in range(0, len(examples.labels), BATCH_SIZE):
        images, labels = (array[start : start + BATCH_SIZE] for array in examples)
        if len(labels) < BATCH_SIZE:
            executor = executor.reshape(data=images.shape, softmax_label=labels.shape)
        correct += count_correct(executor.forward(data=images)[0], labels)
    return correct / len(examples.labels)


def run(folder: Path, epochs: int, prefix: str) -> None:
    training, testing = read_examples(folder, "train"), read_examples(folder, "t10k")
    network = build_network()
    # Saved first, so that a folder that cannot be written to costs no training time.
    network.save(f"{prefix}-symbol.json")
    print(f"Training on {len(training.labels):,} images", flush=True)
    random.seed(0)
    executor = train(network, training, epochs)
    model.save_checkpoint(prefix, epochs, None, parameters_of(executor), executor.aux_dict)
    print(f"Saved {prefix}-symbol.json and {prefix}-{epochs:04d}.params")
    accuracy = test_accuracy(prefix, epochs, testing)
    print(f"Test accuracy of the reloaded model on {len(testing.labels):,} images: {accuracy:.1%}")
