"""Train on several processes. Any number of them gives the same weights, since they share each batch.

pip install ".[dist]"
mpiexec -n 2 python examples/distributed_training.py

Run the same command again after a crash, and it goes on from the last epoch that it finished.
"""

import argparse

import numpy as np

import mx
from mx.demo import SAMPLE, read_examples

JOINED_BATCH = 120


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kvstore", default="dist_sync", choices=["local", "dist_sync", "dist_async"])
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--prefix", default="distributed", help="start of the checkpoints' file names")
    options = parser.parse_args()

    store = mx.kv.create(options.kvstore)
    if JOINED_BATCH % store.num_workers:
        parser.error(f"{store.num_workers} ranks cannot share batches of {JOINED_BATCH}")
    images, labels = (array[store.rank :: store.num_workers] for array in read_examples(SAMPLE, "train"))
    share = mx.io.NDArrayIter(images, labels, JOINED_BATCH // store.num_workers, last_batch_handle="discard")

    net = mx.sym.tanh(mx.sym.FullyConnected(mx.sym.var("data") / 255 - 0.3, num_hidden=128, name="hidden"))
    net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=10, name="scores"), name="softmax")
    module = mx.mod.Module(net)
    mx.random.seed(store.rank)
    module.fit(
        share,
        kvstore=store,
        num_epoch=options.epochs,
        initializer=mx.init.Xavier(),
        optimizer_params={"learning_rate": 0.03, "momentum": 0.8},
        checkpoint=options.prefix,
        resume=True,
        progress=True,
    )
    if store.rank == 0:
        images, labels = read_examples(SAMPLE, "t10k")
        accuracy = np.mean(module.predict(images).asnumpy().argmax(axis=1) == labels)
        print(f"Test accuracy {accuracy:.3f} after training on {store.num_workers} rank(s)")


if __name__ == "__main__":
    main()
