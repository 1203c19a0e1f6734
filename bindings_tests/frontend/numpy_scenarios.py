"""`npx`, and Gluon with NumPy's semantics. numpy_properties.py compares `mxnet.np` with NumPy itself."""

import pickle

import numpy
from harness import for_each, scenario
from mxnet import autograd, gluon, init, nd, np, npx, sym
from mxnet.gluon import nn, rnn
from numpy_calls import EXTENSION_CALLS

npx.set_np()


def noise(*shape):
    return np.array(numpy.random.randn(*shape), "float32")


class FromNumpy(init.Initializer):
    def _init_weight(self, name, array):
        array[:] = noise(*array.shape) / numpy.sqrt(array.size / len(array))


class Lambda(gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def hybrid_forward(self, F, *inputs):
        return self.function(F, *inputs)


def with_gradients(block, *inputs):
    for array in inputs:
        array.attach_grad()
    with autograd.record(train_mode=False):
        result = block(*inputs)
    first = result[0] if isinstance(result, (list, tuple)) else result
    first.backward(noise(*first.shape).astype(first.dtype), train_mode=False)
    weights = [weight.grad() for weight in block.collect_params().values() if weight.grad_req != "null"]
    return result, [array.grad for array in inputs], weights


@for_each(EXTENSION_CALLS)
def extension(call):
    arrays = {
        "x": noise(2, 3, 4, 4),
        "m": noise(3, 4),
        "u": np.array(numpy.random.rand(3, 4), "float32"),
        "w": noise(3, 3, 2, 2),
        "flat": noise(108),
        "ids": np.array([2, 0, 1]),
        "mean": noise(3),
        "variance": np.array([1, 2, 3]),
        "picture": np.array(numpy.random.randint(0, 256, (4, 6, 3)), "uint8"),
    }
    arrays = {name: array for name, array in arrays.items() if name in compile(call, "", "eval").co_names}
    block = Lambda(lambda F, *inputs: eval(call, {"np": F.np, "npx": F.npx, **dict(zip(arrays, inputs))}))  # noqa: B905
    eager = block(*arrays.values())
    block.hybridize()
    return eager, block(*arrays.values())


def stacked(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    return net


NETWORKS = {
    "dense": lambda: (
        stacked(nn.Dense(5, "tanh", flatten=False), nn.LayerNorm(), nn.Flatten()),
        noise(2, 3, 4),
    ),
    "convolution": lambda: (
        stacked(nn.Conv2D(4, 3), nn.AvgPool2D(), nn.Conv2DTranspose(2, 2), nn.GlobalAvgPool2D()),
        noise(2, 3, 6, 6),
    ),
    "activations": lambda: (stacked(nn.Swish(), nn.ELU(), nn.GELU(), nn.LeakyReLU(0.1)), noise(2, 3)),
    "lstm": lambda: (rnn.LSTM(4, 2, bidirectional=True), noise(3, 2, 5)),
    "gru": lambda: (rnn.GRU(4, layout="NTC"), noise(2, 3, 5)),
    "no axes": lambda: (Lambda(lambda F, x: F.np.tanh(x.sum()) * x.max()), noise(2, 3)),
}


@for_each(NETWORKS)
def network(make):
    net, data = make()
    net.initialize(FromNumpy())
    eager = with_gradients(net, data)
    yield [[array.copy() for array in arrays] for arrays in eager[1:]]
    net.hybridize()
    yield with_gradients(net, data)


@for_each(["dense", "convolution"])
def export(name):
    net, data = NETWORKS[name]()
    net.initialize(FromNumpy())
    net.hybridize()
    net(data)
    net.export("net")
    return gluon.SymbolBlock.imports("net-symbol.json", "data", "net-0000.params")(data)


@for_each(["L1Loss", "L2Loss", "SigmoidBCELoss"])
def loss(name):
    function = getattr(gluon.loss, name)()
    function.hybridize()
    return with_gradients(function, noise(3, 4), np.abs(noise(3, 4)).clip(0, 1))[0]


@for_each(["sgd", "adam", "rmsprop", "nag"])
def training(optimizer):
    net = stacked(nn.Embedding(9, 4), nn.Dense(5, "relu"), nn.Dense(3))
    net.initialize(FromNumpy())
    trainer = gluon.Trainer(net.collect_params(), optimizer, {"learning_rate": 0.05})
    words = np.array(numpy.random.randint(0, 9, (12, 2)), "float32")
    for x, y in gluon.data.DataLoader(gluon.data.ArrayDataset(words, words[:, 0] % 3), 4):
        with autograd.record():
            cost = gluon.loss.SoftmaxCrossEntropyLoss()(net(x), y).mean()
        cost.backward()
        trainer.step(1)
        yield cost


@scenario
def sizes_that_depend_on_values():
    block = Lambda(lambda F, x: F.np.unique(F.np.floor(x)) * F.npx.nonzero(x > 0).sum())
    for _ in range(2):
        yield from (block(noise(size)) for size in (9, 9, 4))
        block.hybridize()


@scenario
def gradients_through_indexing():
    x = noise(3, 4)
    x.attach_grad()
    with autograd.record():
        total = (x[x > 0] ** 2).sum() + x[1:, ::-2].sum() + x[[0, 0], [1, 3]].sum() * x[2, 1]
    total.backward()
    return total, x.grad


@scenario
def gradient_of_a_mean_in_another_dtype():
    for dtype in ("float16", "float32", "int32"):
        x = noise(2, 3).astype("float64")
        x.attach_grad()
        with autograd.record():
            mean = x.mean(axis=1, dtype=dtype)
        mean.backward()
        assert (x.grad.asnumpy() == 1 / 3).all()


@scenario
def softmax_without_axes():
    return with_gradients(
        Lambda(lambda F, x: F.npx.softmax(x) * x + F.npx.log_softmax(x, axis=0)), np.array(2)
    )


@for_each(
    [
        "m.transpose(0, 0)",
        "np.dsplit(m, 2)",
        "np.hsplit(m[0, 0], 1)",
        "np.polyval(m, m)",
        "np.diag_indices_from(m)",
    ]
)
def value_error(call):
    numpy.testing.assert_raises(ValueError, eval, call, {"np": np, "m": noise(2, 4)})


@scenario
def classic_operators_leave_one_axis():
    x, one = noise(3).as_nd_ndarray(), np.ones((1, 1)).as_nd_ndarray()
    pick = Lambda(lambda F, x: F.npx.pick(x, F.np.ones(())))
    pick.hybridize()
    picked = with_gradients(pick, noise(3))
    return nd.concat(nd.dot(x, x), nd.sum(x), nd.squeeze(one), nd.pick(x, one[0]), dim=0), picked


@scenario
def joining_symbols():
    x, y = (sym.var(name).as_np_ndarray() for name in "xy")
    yield sym.np.concatenate([x, y], 1).infer_shape_partial(x=(2, 3), y=(-1, 4))
    yield sym.np.stack([x, y], 1).infer_shape_partial(x=(2, 3))[1]
    for join in (sym.np.concatenate, sym.np.stack, sym.np.hstack, sym.np.vstack, sym.np.dstack):
        yield join([x, y]).list_outputs()


@scenario
def files():
    arrays = {"scalar": np.array(2.5), "empty": np.ones((0, 3)), "mask": noise(3) > 0}
    npx.save("arrays", arrays)
    return npx.load("arrays"), pickle.loads(pickle.dumps(arrays)), repr(arrays["scalar"])


@scenario
def without_the_numpy_mode():
    npx.reset_np()
    x = np.arange(6).reshape(2, 3)
    results = [np.zeros((2,)) + 1, np.dot(x, x.T), x.sum(0), float(x.max()), x[1], np.concatenate([x, x])]
    npx.set_np()
    return results
