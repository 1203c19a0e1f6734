"""Loops that must not grow. Each function sets one up and returns its step, which takes a counter."""

import ctypes
import gc
import threading
from ctypes import c_uint32
from pathlib import Path

import numpy as np

import mx
from mx._abi import lib, new_handle, packed_shapes, texts


class HeapStatistics(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


libc = ctypes.CDLL(None)
libc.mallinfo2.restype = HeapStatistics


def heap_bytes():
    """In the blocks of malloc that are live, the pool's among them."""
    heap = libc.mallinfo2()
    return heap.uordblks + heap.hblkhd


def memory():
    """Live bytes without the pool's cache, which has its own bound, and live mappings, such as stacks."""
    mx.nd.waitall()
    gc.collect()
    mx.cpu().empty_cache()
    mappings = Path("/proc/self/maps").read_bytes().count(b"\n")
    return np.array([heap_bytes(), mappings])


def growth(loop, warm_up, count):
    step = loop()

    def settled_memory():
        # What is live depends on the latest shapes by hundreds of kB, so both readings follow the same ones.
        for index in range(400):
            step(index)
        return memory()

    for index in range(warm_up):
        step(index)
    before = settled_memory()
    for index in range(warm_up, warm_up + count):
        step(index)
    return settled_memory() - before


def classifier(body=lambda data: data):
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(body(mx.sym.var("data")), num_hidden=2), name="softmax")


def pooled_convolution(data):
    features = mx.sym.Convolution(data, kernel=(3, 3), num_filter=2, name="conv")
    return mx.sym.Pooling(mx.sym.relu(features), global_pool=True, pool_type="max")


def image_shape(index):
    """Different for each index below 97 x 199. Large and small are mixed, so that later ones need no more."""
    index = index * 7919 % (97 * 199)
    return 1, 2, 3 + index % 97, 3 + index // 97


def module_steps():
    module = mx.mod.Module(classifier())
    module.bind([("data", (2, 3))], [("softmax_label", (2,))])
    module.init_params()
    module.init_optimizer(optimizer_params={"momentum": 0.9})
    batch = mx.io.DataBatch([mx.nd.ones((2, 3))], [mx.nd.zeros(2)])
    return lambda _: (module.forward_backward(batch), module.update())


def recorded_steps(layer, learning_rate=lambda _: 0.01):
    data, weight = mx.nd.ones((2, 3)), mx.nd.ones((2, 3))
    weight.attach_grad()

    def step(index):
        with mx.autograd.record():
            loss = layer(data, weight)
        loss.backward()
        mx.nd.sgd_update(weight, weight.grad, lr=learning_rate(index), out=weight)

    return step


def dense(module, data, weight):
    return module.FullyConnected(data, weight, num_hidden=2, no_bias=True)


def autograd_steps():
    return recorded_steps(lambda *inputs: dense(mx.nd, *inputs))


def cached_op_steps():
    return recorded_steps(mx.nd.CachedOp(dense(mx.sym, mx.sym.var("data"), mx.sym.var("weight"))))


def changing_scalars():
    scales = iter(range(1, 10**9))
    return recorded_steps(lambda data, weight: weight * data / next(scales), lambda index: 1 / (1 + index))


def eager_shapes():
    weight = mx.nd.ones((2, 2, 3, 3))
    weight.attach_grad()

    def step(index):
        with mx.autograd.record():
            loss = mx.nd.Convolution(
                mx.nd.ones(image_shape(index)), weight, kernel=(3, 3), num_filter=2, no_bias=True
            )
        loss.backward()

    return step


def cached_op_shapes():
    network = mx.nd.CachedOp(pooled_convolution(mx.sym.var("data")))
    parameters = mx.nd.ones((2, 2, 3, 3)), mx.nd.ones(2)
    return lambda index: network(mx.nd.ones(image_shape(index)), *parameters)


def executor_shapes():
    executor = classifier(pooled_convolution).simple_bind(mx.cpu(), data=image_shape(0))

    def step(index):
        nonlocal executor
        executor = executor.reshape(partial_shaping=True, allow_up_sizing=True, data=image_shape(index))
        executor.forward()

    return step


def predictor_shapes():
    def inputs(index):
        return 1, texts(["data"]), *packed_shapes([image_shape(index)], c_uint32)

    net = classifier(pooled_convolution)
    weights = mx.simple_bind(net, data=image_shape(0)).arg_dict
    mx.nd.save("net.params", {name: weights[name] for name in weights.keys() - {"data", "softmax_label"}})
    saved = Path("net.params").read_bytes()
    predictor = new_handle(lib.MXPredCreate, net.tojson().encode(), saved, len(saved), 1, 0, *inputs(0))

    def step(index):
        nonlocal predictor
        former, predictor = predictor, new_handle(lib.MXPredReshape, *inputs(index), predictor)
        lib.MXPredFree(former)
        lib.MXPredForward(predictor)

    return step


def switching_buckets():
    net = classifier(lambda data: data.sum(axis=1, keepdims=True))
    module = mx.mod.BucketingModule(lambda _: (net, ["data"], ["softmax_label"]), default_bucket_key=50)
    labels = [("softmax_label", (2,))]
    module.bind([("data", (2, 50))], labels)
    module.init_params()
    module.init_optimizer()

    def step(index):
        length = 1 + index % 50
        shapes = {"provide_data": [("data", (2, length))], "provide_label": labels}
        batch = mx.io.DataBatch([mx.nd.ones((2, length))], [mx.nd.zeros(2)], bucket_key=length, **shapes)
        module.forward_backward(batch)
        module.update()

    return step


def symbols_and_executors():
    return lambda _: mx.sym.load_json(classifier().tojson()).simple_bind(mx.cpu(), data=(2, 3)).forward()


def iterators():
    np.savetxt("rows.csv", np.ones((8, 2)), delimiter=",")
    return lambda _: next(mx.io.CSVIter(data_csv="rows.csv", data_shape=(2,), batch_size=2))


def threads():
    step = autograd_steps()

    def on_a_new_thread(index):
        thread = threading.Thread(target=step, args=(index,))
        thread.start()
        thread.join()

    return on_a_new_thread


def custom_operators():
    return recorded_steps(lambda data, weight: mx.nd.Custom(weight, op_type="double"))
