"""Trains logistic regression with a million features from a LibSVM file.

    python examples/sparse_linear_model.py [TRAIN.libsvm TEST.libsvm] [--features N]
    mpiexec -n 2 python examples/sparse_linear_model.py --kvstore dist_sync

Labels are 0 or 1. Without files it makes up documents in which a few of many words give the class away.
Batches are csr, and the weight and its gradient are row_sparse, so a step costs what its batch holds.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import mx


def write_documents(path: Path, count: int, features: int, seed: int) -> None:
    telling = np.random.default_rng(0).choice(features, (2, 500), replace=False)
    random = np.random.default_rng(seed)
    with path.open("w") as file:
        for label in random.integers(2, size=count):
            words = np.union1d(random.choice(telling[label], 3), random.integers(features, size=20))
            print(label, *(f"{word}:1" for word in words), file=file)


def linear_model(features: int) -> mx.sym.Symbol:
    data = mx.sym.var("data", stype="csr")
    weight = mx.sym.var("weight", shape=(features, 2), stype="row_sparse", init=mx.init.Zero())
    scores = mx.sym.broadcast_add(mx.sym.dot(data, weight), mx.sym.var("bias", shape=(2,)))
    model: mx.sym.Symbol = mx.sym.SoftmaxOutput(scores, name="softmax")
    return model


def train(training: Path, testing: Path, features: int, epochs: int, kvstore: str) -> None:
    store = mx.kv.create(kvstore)
    settings = {"data_shape": (features,), "batch_size": 256}
    share = {"num_parts": store.num_workers, "part_index": store.rank}
    module = mx.mod.Module(linear_model(features))
    module.fit(
        mx.io.LibSVMIter(data_libsvm=training, **settings, **share),
        optimizer="adagrad",
        optimizer_params={"learning_rate": 0.1},
        kvstore=store,
        num_epoch=epochs,
        sparse_row_id_fn=lambda batch: {"weight": batch.data[0].indices},
    )
    if store.rank == 0:
        ((_, accuracy),) = module.score(mx.io.LibSVMIter(data_libsvm=testing, **settings), "acc")
        print(f"Test accuracy {accuracy:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--features", type=int, default=1_000_000)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--kvstore", default="local")
    options = parser.parse_args()
    if len(options.files) not in (0, 2):
        parser.error("give a file for training and one for testing, or none")
    with tempfile.TemporaryDirectory() as folder:
        training, testing = options.files or (Path(folder, "train.libsvm"), Path(folder, "test.libsvm"))
        if not options.files:
            write_documents(training, 10_000, options.features, seed=1)
            write_documents(testing, 1_000, options.features, seed=2)
        train(training, testing, options.features, options.epochs, options.kvstore)


if __name__ == "__main__":
    main()
