"""Measures one row of serving.py: serving_worker.py '[FUNCTION, ARGUMENTS...]'. It prints the answer as JSON.

Functions that take `turns` return pairs of times. Those that take `is_baseline` return the peak of memory.
"""

import ctypes
import itertools
import json
import random
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networks
import numpy as np
from case import Case
from on_mx import mx
from worker import peak_bytes

IMAGE = (1, 3, 224, 224)


def seconds(function: Callable, *arguments) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def in_turns(measured: Callable, baseline: Callable, turns: int) -> list:
    pairs = [(seconds(measured), seconds(baseline)) for _ in range(2 + turns)]
    return pairs[2:]


def image(shape: tuple) -> np.ndarray:
    return np.random.default_rng(0).random(shape, np.float32)


def image_shapes(sides: range, count: int) -> list[tuple]:
    """All differ, and none is square."""
    return [(1, 3, *size) for size in random.Random(0).sample(list(itertools.permutations(sides, 2)), count)]


def weights_of(symbol, **inputs) -> tuple[dict, dict]:
    """The arguments and the auxiliary states."""
    arguments, _, states = symbol.infer_shape(**inputs)
    groups = symbol.list_arguments(), symbol.list_auxiliary_states()
    shapes = dict(zip(itertools.chain(*groups), arguments + states, strict=True))
    case = Case(Path(), "inference", 0, "float32", None, list(inputs), shapes, {})
    return tuple(
        {name: mx.nd.array(case.values(name)) for name in names if name not in inputs} for names in groups
    )


def bound(symbol, trains: bool = False, **inputs):
    weights = weights_of(symbol, **inputs)
    requests = dict.fromkeys(weights[0], "write") if trains else "null"
    executor = symbol.simple_bind(mx.cpu(), requests, **inputs)
    executor.copy_params_from(*weights)
    return executor


# The ways to serve a network. Each gives a function from an image of any size to scores.


def model(symbol, shape: tuple = IMAGE) -> Callable:
    return mx.Model.from_symbol(symbol, *weights_of(symbol, data=shape))


def executor(symbol) -> Callable:
    current = bound(symbol, data=IMAGE)

    def run(x):
        nonlocal current
        if x.shape != current.arg_dict["data"].shape:
            current = current.reshape(allow_up_sizing=True, data=x.shape)
        return current.forward(data=x)[0].asnumpy()

    return run


def predictor(symbol) -> Callable:
    from mx._abi import lib, new_handle, packed_shapes, texts

    def described(shape):
        return 1, texts(["data"]), *packed_shapes([shape], ctypes.c_uint32)

    with tempfile.TemporaryDirectory() as folder:
        mx.model.save_checkpoint(f"{folder}/net", 0, symbol, *weights_of(symbol, data=IMAGE))
        params = Path(folder, "net-0000.params").read_bytes()
    files = symbol.tojson().encode(), params, len(params)
    handle, shape = new_handle(lib.MXPredCreate, *files, 1, 0, *described(IMAGE)), IMAGE

    def run(x):
        nonlocal handle, shape
        if x.shape != shape:
            old, shape = handle, x.shape
            handle = new_handle(lib.MXPredReshape, *described(shape), old)
            lib.MXPredFree(old)
        scores = np.empty(1000, np.float32)
        lib.MXPredSetInput(handle, b"data", x.ctypes.data, x.size)
        lib.MXPredForward(handle)
        lib.MXPredGetOutput(handle, 0, scores.ctypes.data, scores.size)
        return scores

    return run


def module(symbol) -> Callable:
    """That of MXNet's own package."""
    network = mx.mod.Module(symbol, label_names=None)
    network.bind([("data", IMAGE)], for_training=False)
    network.set_params(*weights_of(symbol, data=IMAGE))

    def run(x):
        network.forward(mx.io.DataBatch([mx.nd.array(x)]))
        return network.get_outputs()[0].asnumpy()

    return run


# The rows.


def new_shapes(way: str, network: str, turns: int) -> list:
    """The first call at each shape, and a later one at the same."""
    run, pairs = globals()[way](getattr(networks, network)(mx)), []
    for x in map(image, [IMAGE, *image_shapes(range(192, 257), 8 * turns)]):
        first, _, repeated = (seconds(run, x) for _ in range(3))
        pairs.append((first, repeated))
    return pairs[1:]


def one_pass(symbol, trains: bool, **other_inputs) -> Callable:
    x = image((4, *IMAGE[1:]) if trains else IMAGE)
    network = bound(symbol, trains, data=x.shape, **other_inputs)
    head = mx.nd.ones((len(x), 1000))

    def run():
        (scores,) = network.forward(is_train=trains, data=x)
        if trains:
            network.backward([head])
            mx.nd.waitall()
        return scores.asnumpy()

    return run


class Halve(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0] / 2)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] / 2)


@mx.operator.register("halve")
class HalveProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Halve()


def custom_operator(trains: bool, turns: int) -> list:
    plain = networks.resnet(mx, 18)
    passes = (one_pass(symbol, trains) for symbol in (mx.sym.Custom(plain, op_type="halve"), plain))
    return in_turns(*passes, turns * (2 if trains else 8))


def sparse_embedding(turns: int) -> list:
    """The table is small, so that its own gradient costs next to nothing, whether sparse or dense."""

    def training(is_sparse: bool) -> Callable:
        rows = mx.sym.Embedding(mx.sym.var("ids"), input_dim=100, output_dim=1000, sparse_grad=is_sparse)
        return one_pass(networks.resnet(mx, 18) + rows, trains=True, ids=(4,))

    return in_turns(training(True), training(False), 2 * turns)


def long_loop(is_baseline: bool) -> int:
    steps = 1000 if is_baseline else 100_000
    start = [mx.sym.var("count"), mx.sym.var("state")]
    _, ends = mx.sym.contrib.while_loop(
        lambda count, _: count < steps,
        lambda count, state: ([], [count + 1, mx.sym.tanh(state)]),
        start,
        steps,
    )
    count, _ = mx.sym.Group(ends).eval(count=mx.nd.zeros(1), state=mx.nd.ones(64))
    assert count.asscalar() == steps
    return peak_bytes()


def many_shapes(callers: int, is_baseline: bool) -> int:
    """The baseline has as many callers at once, and only the largest shape."""
    run, shapes = model(networks.squeezenet(mx)), image_shapes(range(256, 513), 80)
    if is_baseline:
        shapes = [max(shapes, key=np.prod)] * 2 * callers
    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(lambda shape: run(image(shape)), shapes))
    return peak_bytes()


def beside_a_large_model(turns: int) -> list:
    x, batch = image((4, 1, 28, 28)), image((8, *IMAGE[1:]))
    small, large = model(networks.lenet(mx), x.shape), model(networks.resnet(mx, 50))
    large(batch)
    alone = float(np.median([seconds(small, x) for _ in range(50)]))

    def run_large():
        for _ in range(2 * turns):
            large(batch)

    other, pairs, pauses = threading.Thread(target=run_large), [], random.Random(0)
    other.start()
    # Requests come at any moment of a pass.
    while time.sleep(pauses.uniform(0, 0.04)) or other.is_alive():
        pairs.append((seconds(small, x), alone))
    return pairs


def after_export(turns: int) -> list:
    exported, untouched = (bound(networks.resnet(mx, 18), data=IMAGE) for _ in range(2))
    x = image(IMAGE)
    runs = [lambda each=each: each.forward(data=x)[0].asnumpy() for each in (exported, untouched)]
    in_turns(*runs, 0)
    for name, array in (exported.arg_dict | exported.aux_dict).items():
        if name != "data":
            array.to_dlpack_for_read()  # released at once, as nothing keeps the capsule
    return in_turns(*runs, 8 * turns)


if __name__ == "__main__":
    name, *arguments = json.loads(sys.argv[1])
    print(json.dumps(globals()[name](*arguments)))
