"""Whole trainings from one seed. `digests` gives a hash of the results of each."""

import hashlib
import random

import numpy as np

import mx


def fit(net, batches, optimizer):
    module = mx.mod.Module(mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=8), name="softmax"))
    module.fit(batches, num_epoch=2, optimizer=optimizer, initializer=mx.init.Uniform(0.1))
    return [array for group in module.get_params() for _, array in sorted(group.items())]


def augmented_images():
    net = mx.sym.var("data")
    for settings in [{"stride": (2, 2)}, {}, {"num_group": 32}]:
        net = mx.sym.Convolution(net, kernel=(3, 3), pad=(1, 1), num_filter=32, **settings)
        net = mx.sym.relu(mx.sym.BatchNorm(net, fix_gamma=False))
    net = mx.sym.Dropout(mx.sym.Pooling(net, kernel=(3, 3), stride=(2, 2), pool_type="max"))
    augmentation = {"rand_crop": True, "rand_mirror": True, "max_rotate_angle": 10, "brightness": 0.3}
    batches = mx.io.ImageRecordIter(
        path_imgrec="images.rec",
        path_imgidx="images.idx",
        data_shape=(3, 40, 40),
        batch_size=16,
        shuffle=True,
        preprocess_threads=3,
        **augmentation,
    )
    return fit(net, batches, "sgd")


def recurrent():
    net = mx.sym.Embedding(mx.sym.var("data"), input_dim=20, output_dim=64).swapaxes(0, 1)
    state = mx.sym.zeros((2, 64, 64))
    net = mx.sym.RNN(net, state=state, state_cell=state, state_size=64, num_layers=2, mode="lstm", p=0.3)
    words, labels = np.random.randint(20, size=(128, 12)), np.random.randint(8, size=128)
    return fit(net.mean(axis=0), mx.io.NDArrayIter(words, labels, 64, shuffle=True), "adam")


def descend(shape, loss_of, stype="default"):
    weight = mx.nd.random.normal(shape=shape)
    weight.attach_grad(stype=stype)
    for _ in range(4):
        with mx.autograd.record():
            loss = mx.nd.tanh(loss_of(weight)).sum()
        loss.backward()
        mx.nd.sgd_update(weight, weight.grad, lr=0.01, out=weight)
    return [weight, loss]


def indices():
    return mx.nd.random.randint(0, 50, shape=4000)


def repeated_indices():
    return descend((50, 64), lambda weight: mx.nd.Dropout(mx.nd.take(weight, indices())))


def sparse_embedding():
    settings = {"input_dim": 50, "output_dim": 64, "sparse_grad": True}
    return descend((50, 64), lambda weight: mx.nd.Embedding(indices(), weight, **settings), "row_sparse")


def sparse_product():
    data = mx.nd.relu(mx.nd.random.normal(-1, shape=(500, 400))).tostype("csr")
    return descend((400, 32), lambda weight: mx.nd.dot(data, weight), "row_sparse")


def digests():
    for training in [augmented_images, recurrent, repeated_indices, sparse_embedding, sparse_product]:
        for seed in [mx.random.seed, np.random.seed, random.seed]:
            seed(7)
        results = [array.asnumpy() for array in training()]
        assert all(np.isfinite(result).all() for result in results)
        yield training.__name__, hashlib.sha256(b"".join(map(np.ndarray.tobytes, results))).hexdigest()
