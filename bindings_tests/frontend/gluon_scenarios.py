"""Gluon: layers, cells, losses, optimizers, the model zoo, and saving."""

import mxnet as mx
import numpy as np
from harness import FromNumpy, for_each, noise, scenario, summary, whole_numbers
from mxnet import autograd, gluon, nd
from mxnet.gluon import contrib, loss, nn, rnn


def flatten(value):
    return [value] if isinstance(value, nd.NDArray) else [leaf for item in value for leaf in flatten(item)]


def differentiate(block, *inputs, call=None):
    """Outputs and all gradients, eagerly and then hybridized."""
    block.initialize(FromNumpy())
    for is_hybrid in (False, True):
        block.hybridize(is_hybrid)
        inputs[0].attach_grad()
        with autograd.record():
            outputs = flatten((call or block)(*inputs))
            total = sum((output * noise(*output.shape)).sum() for output in outputs)
        total.backward()
        parameters = block.collect_params().values()
        gradients = [each.grad().copy() for each in parameters if each.grad_req != "null"]
        yield outputs, inputs[0].grad.copy(), gradients


def chain(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    return net


LAYERS = {
    "Dense": (lambda: nn.Dense(3, "tanh", flatten=False), 3),
    "Conv1D": (lambda: nn.Conv1D(4, 3, 2, 1, groups=2), 3),
    "Conv2D": (lambda: nn.Conv2D(3, (3, 2), dilation=2, activation="softrelu"), 4),
    "Conv3D": (lambda: nn.Conv3D(2, 2, use_bias=False), 5),
    "Conv1DTranspose": (lambda: nn.Conv1DTranspose(2, 3, 2, output_padding=1), 3),
    "Conv2DTranspose": (lambda: nn.Conv2DTranspose(2, 3, 2, 1), 4),
    "MaxPool1D": (lambda: nn.MaxPool1D(3, 2, ceil_mode=True), 3),
    "MaxPool3D": (nn.MaxPool3D, 5),
    "AvgPool2D": (lambda: nn.AvgPool2D(3, 2, 1, count_include_pad=False), 4),
    "GlobalAvgPool1D": (nn.GlobalAvgPool1D, 3),
    "GlobalMaxPool2D": (nn.GlobalMaxPool2D, 4),
    "BatchNorm": (lambda: nn.BatchNorm(scale=False), 4),
    "BatchNorm-last": (lambda: nn.BatchNorm(axis=-1), 3),
    "InstanceNorm": (lambda: nn.InstanceNorm(scale=True), 4),
    "LayerNorm": (lambda: nn.LayerNorm(axis=1), 3),
    "GroupNorm": (lambda: nn.GroupNorm(2), 4),
    "activations": (lambda: chain(nn.PReLU(), nn.LeakyReLU(0.2), nn.ELU(), nn.Swish(), nn.GELU()), 2),
    "ReflectionPad2D": (lambda: chain(nn.ReflectionPad2D(2), nn.Flatten()), 4),
    "SyncBatchNorm": (lambda: contrib.nn.SyncBatchNorm(num_devices=1), 4),
    "PixelShuffle1D": (lambda: contrib.nn.PixelShuffle1D(2), 3),
    "PixelShuffle2D": (lambda: contrib.nn.PixelShuffle2D(2), 4),
    "DeformableConvolution": (lambda: contrib.cnn.DeformableConvolution(2, (3, 3)), 4),
}


@for_each(LAYERS)
def layer(case):
    make, rank = case
    return differentiate(make(), noise(*(2, 4, 6, 5, 4)[:rank]))


@for_each(["RNN", "LSTM", "GRU"])
def fused_recurrence(name):
    block = getattr(rnn, name)(4, 2, layout="NTC", bidirectional=True)
    yield from differentiate(block, noise(3, 5, 2))
    yield block(noise(3, 5, 2), block.begin_state(3))


def stacked():
    cells = rnn.HybridSequentialRNNCell()
    for cell in (rnn.GRUCell(4), rnn.DropoutCell(0), rnn.ResidualCell(rnn.LSTMCell(4))):
        cells.add(cell)
    return cells


@for_each(
    {
        "RNNCell": lambda: rnn.RNNCell(4),
        "stacked": stacked,
        "bidirectional": lambda: rnn.BidirectionalCell(rnn.LSTMCell(2), rnn.GRUCell(3)),
        "zoneout": lambda: rnn.ZoneoutCell(rnn.LSTMCell(3)),
        "LSTMPCell": lambda: contrib.rnn.LSTMPCell(4, 2),
    }
)
def cell(make):
    block, lengths = make(), nd.array([4, 2, 1])
    return differentiate(
        block, noise(3, 4, 2), call=lambda x: block.unroll(4, x, merge_outputs=True, valid_length=lengths)
    )


@scenario
def convolutional_cell():
    block = contrib.rnn.Conv2DLSTMCell((2, 4, 4), 3, 3, 3, i2h_pad=1)
    return differentiate(block, noise(2, 3, 2, 4, 4), call=lambda x: block.unroll(3, x))


LOSSES = {
    **dict.fromkeys(["L1", "L2", "Huber", "PoissonNLL"], lambda: [noise(4, 3).abs()]),
    **dict.fromkeys(["Hinge", "SquaredHinge", "Logistic"], lambda: [noise(4, 3).sign()]),
    "SigmoidBCE": lambda: [whole_numbers(2, 4, 3), noise(4, 1).abs()],
    "SoftmaxCE": lambda: [whole_numbers(3, 4)],
    "KLDiv": lambda: [noise(4, 3).softmax()],
    "Triplet": lambda: [noise(4, 3), noise(4, 3)],
    "CosineEmbedding": lambda: [noise(4, 3), noise(4).sign()],
}


@for_each(list(LOSSES))
def losses(name):
    return differentiate(getattr(loss, f"{name}Loss")(), noise(4, 3), *LOSSES[name]())


@scenario
def ctc_loss():
    return differentiate(loss.CTCLoss(), noise(2, 6, 4), nd.array([[1, 0, -1], [2, 2, 1]]), nd.array([5, 6]))


def train(net, trainer, steps=3, dtype="float32"):
    for _ in range(steps):
        with autograd.record():
            error = loss.L2Loss()(net(noise(5, 3).astype(dtype)), noise(5, 2).astype(dtype))
        error.backward()
        trainer.step(5)
    return [parameter.data().copy() for parameter in net.collect_params().values()]


def small_net():
    net = chain(nn.Dense(4, "tanh", in_units=3), nn.Dense(2, in_units=4))
    net.initialize(FromNumpy())
    return net


OPTIMIZERS = {name: (name, {}) for name in sorted(mx.optimizer.Optimizer.opt_registry) if name != "sgld"}
OPTIMIZERS |= {f"{name}-momentum": (name, {"momentum": 0.8}) for name in ("sgd", "nag", "lars", "lbsgd")}
OPTIMIZERS |= {"rmsprop-centered": ("rmsprop", {"centered": True})}


@for_each(OPTIMIZERS)
def optimizer(case):
    name, options = case
    net = small_net()
    options = {"clip_gradient": 0.5, "wd": 0 if name == "groupadagrad" else 0.01, **options}
    weights = net.collect_params(".*weight")
    trainer = gluon.Trainer(weights, name, options)
    yield train(net, trainer)
    trainer.save_states("states")
    trainer.load_states("states")
    yield train(net, trainer)


@for_each(["local", "device"])
def trainer_on_two_devices(store):
    net, devices = nn.Dense(2, in_units=3), [mx.cpu(0), mx.cpu(1)]
    net.initialize(FromNumpy(), devices)
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam", kvstore=store, update_on_kvstore=store == "local")
    for _ in range(2):
        with autograd.record():
            outputs = [net(x).square() for x in gluon.utils.split_and_load(noise(4, 3), devices)]
        autograd.backward(outputs)
        trainer.step(4)
    return net.weight.list_data(), [output.context for output in outputs]


@scenario
def accumulated_and_clipped_gradients():
    net = small_net()
    parameters = net.collect_params()
    parameters.setattr("grad_req", "add")
    for _ in range(2):
        with autograd.record():
            output = net(noise(2, 3))
        output.backward()
    gradients = [each.grad() for each in parameters.values()]
    yield gluon.utils.clip_global_norm(gradients, 0.5), [each.copy() for each in gradients]
    parameters.zero_grad()
    yield gradients


@scenario
def float64_training():
    net = small_net()
    net.cast("float64")
    net.hybridize(static_alloc=True)
    return train(net, gluon.Trainer(net.collect_params(), "sgd"), dtype="float64")


@scenario
def sparse_embedding():
    table = nn.Embedding(9, 2, sparse_grad=True)
    table.initialize(FromNumpy())
    table.hybridize()
    trainer = gluon.Trainer(table.collect_params(), "adagrad")
    with autograd.record():
        rows = table(nd.array([1, 7, 1]))
    rows.backward()
    trainer.step(1)
    return table.weight.grad(), table.weight.data()


@scenario
def export_and_fine_tune():
    net = chain(nn.Dense(4), nn.BatchNorm(), nn.Dense(2))
    net.initialize(FromNumpy())
    net.hybridize()
    yield net(noise(2, 3))
    net.export("net", 3)
    loaded = gluon.SymbolBlock.imports("net-symbol.json", "data", "net-0003.params")
    yield sorted(loaded.collect_params()), loaded(noise(2, 3))
    train(loaded, gluon.Trainer(loaded.collect_params(), "sgd"))
    loaded.save_parameters("tuned")
    yield nd.load("tuned")


@scenario
def operator_hook():
    net, seen = chain(nn.Dense(3), nn.BatchNorm()), []
    net.initialize(FromNumpy())
    net.hybridize(inline_limit=0)  # MXNet shows no backward pass of a graph that it inlines

    def hook(name, operator, handle):
        seen.append((name, operator, nd.NDArray(mx.base.NDArrayHandle(handle))))

    net.register_op_hook(hook, monitor_all=True)
    output = net(noise(2, 3))
    yield output, seen[:]
    data = noise(2, 3)
    data.attach_grad()
    with autograd.record():
        output = net(data)
    yield [row[:2] for row in seen]
    seen.clear()
    output.backward(noise(2, 3))
    yield seen


@scenario
def tuned_for_mkldnn():
    net, x = chain(nn.Conv2D(2, 1), nn.BatchNorm(), nn.Activation("relu")), noise(1, 3, 2, 2)
    net.initialize(FromNumpy())
    net.optimize_for(x, backend="MKLDNN")
    return net(x)


@for_each(["resnet18_v2", "squeezenet1.1", "mobilenet0.25"])
def model_zoo(name):
    net = gluon.model_zoo.vision.get_model(name, classes=5)
    net.initialize(FromNumpy())
    net.hybridize()
    side = 224 if name.startswith("squeeze") else 32
    return summary(net(noise(1, 3, side, side)))


@scenario
def estimator():
    net = small_net()
    data = gluon.data.ArrayDataset(noise(8, 3), whole_numbers(2, 8))
    trainer = gluon.Trainer(net.collect_params(), "sgd")
    fitter = contrib.estimator.Estimator(net, loss.SoftmaxCELoss(), trainer=trainer, context=mx.cpu())
    fitter.fit(gluon.data.DataLoader(data, 4), epochs=2)
    return net[0].weight.data()


@for_each(["Zero", "One", "Orthogonal", "Bilinear"])
def initializer(name):
    weight = gluon.Parameter("a_weight", shape=(2, 1, 4, 4), init=getattr(mx.init, name)())
    weight.initialize()
    return np.round(weight.data().square().sum().asscalar(), 3)


@scenario
def trainer_that_starts_its_store_while_recording():
    contexts = [mx.cpu(0), mx.cpu(1)]
    dense, table = nn.Dense(2), contrib.nn.SparseEmbedding(5, 3)
    net = nn.Sequential()
    net.add(table, dense)
    net.initialize(FromNumpy(), contexts)
    trainer = gluon.Trainer(net.collect_params(), "sgd")
    with autograd.record():
        losses = [net(whole_numbers(5, 4).copyto(context)).square() for context in contexts]
    autograd.backward(losses)
    trainer.step(8)
    return dense.weight.data(contexts[1])
