"""Networks that are wired at random, to compare compiled programs with their plain form."""

import numpy as np

import mx


def layers_for(shape, random):
    """Functions of two values that keep `shape`, whose height and width are even."""
    batch, channels, _, width = shape
    shared = mx.sym.var("shared_weight")

    def convolution(x, size, filters=channels, dilate=1, **options):
        pad = size // 2 * dilate
        window = {"kernel": (size, size), "pad": (pad, pad), "dilate": (dilate, dilate)}
        return mx.sym.Convolution(
            x, num_filter=filters, no_bias=bool(random.integers(2)), **window, **options
        )

    def dense(x):
        return mx.sym.FullyConnected(x, num_hidden=width, flatten=False)

    def doubled(x):
        return mx.sym.Deconvolution(x, kernel=(4, 4), stride=(2, 2), pad=(1, 1), num_filter=channels)

    def normalized(x):
        return mx.sym.BatchNorm(x, fix_gamma=bool(random.integers(2)))

    def rectified(x):
        return [mx.sym.relu(x), mx.sym.clip(x, -0.3, 0.6), mx.sym.LeakyReLU(x)][random.integers(3)]

    def pooled(x, size, stride):
        window = {"kernel": (size, size), "stride": (stride, stride), "pad": (size % 2, size % 2)}
        kind = {"pool_type": random.choice(["max", "avg"]), "count_include_pad": bool(random.integers(2))}
        return mx.sym.Pooling(x, **window, **kind)

    def inverted_residual(x, y):
        wide = rectified(convolution(x, 1, 2 * channels))
        return convolution(rectified(convolution(wide, 3, 2 * channels, num_group=2 * channels)), 1) + y

    def dense_block(x, _):
        for _ in range(2):
            x = mx.sym.concat(x, convolution(rectified(normalized(x)), int(random.choice([1, 3])), 5))
        return convolution(x, 1)

    def parts_read_twice(x, y):
        part = convolution(x, 1)
        inner = mx.sym.concat(part, y, part)
        return convolution(mx.sym.concat(convolution(inner, 1, 3), inner), 1) + convolution(part, 1) * part

    return [
        lambda x, _: convolution(x, 1),
        lambda x, _: convolution(x, 3, num_group=int(random.choice([1, 2, channels]))),
        lambda x, _: convolution(x, 3, dilate=2),
        lambda x, _: convolution(x, 3, weight=shared),
        lambda x, _: normalized(convolution(x, 3)),
        lambda x, _: convolution(rectified(normalized(x)), 1),
        lambda x, y: rectified(mx.sym.BatchNorm(convolution(x, 1)) + y),
        lambda x, y: convolution(x, 1) + convolution(y, 3),
        lambda x, _: convolution(x, 3) + x,
        lambda x, y: mx.sym.tanh(y + dense(x)),
        lambda x, _: mx.sym.BatchNorm(dense(x), axis=int(random.choice([1, -1])), fix_gamma=False),
        lambda x, _: mx.sym.Deconvolution(x, kernel=(3, 3), pad=(1, 1), num_filter=channels, no_bias=False),
        lambda x, _: normalized(
            doubled(convolution(convolution(x, 1), int(random.choice([1, 3])), stride=(2, 2)))
        ),
        lambda x, _: doubled(pooled(convolution(x, 1), int(random.choice([2, 3])), 2)),
        lambda x, _: mx.sym.Activation(x, act_type=random.choice(["relu", "sigmoid", "tanh"])),
        lambda x, _: mx.sym.LeakyReLU(x, act_type=random.choice(["leaky", "prelu"])),
        lambda x, _: mx.sym.clip(x, -0.3, 0.6),
        lambda x, y: x * mx.sym.sigmoid(x) - 0.5 * y,
        lambda x, _: pooled(x, 3, 1),
        lambda x, y: mx.sym.broadcast_mul(x, mx.sym.Pooling(y, global_pool=True, pool_type="avg")),
        lambda x, y: mx.sym.broadcast_add(2 * x, y.mean(axis=int(random.integers(4)), keepdims=True)),
        lambda x, y: convolution(mx.sym.concat(x, y), 1),
        lambda x, y: mx.sym.concat(convolution(x, 1, 3), mx.sym.relu(convolution(y, 3, channels - 3))),
        inverted_residual,
        dense_block,
        parts_read_twice,
        lambda x, y: x - y,
        lambda x, _: x + x,
        lambda x, _: x.flip(2),
        lambda x, _: x.transpose(0, 1, 3, 2).reshape(shape),
        lambda x, _: x.transpose(0, 2, 3, 1).softmax().transpose(0, 3, 1, 2),
        lambda x, _: x.reshape((batch, -1)).reshape(shape),
        lambda x, _: mx.sym.BlockGrad(x),
    ]


def random_graph(shape, seed, depth=12):
    """Values have many readers, weights are shared, and inner values may be outputs too."""
    random = np.random.default_rng(seed)
    layers = layers_for(shape, random)
    values = [mx.sym.var("data")]
    with mx.name.NameManager():
        values.append(layers[0](values[0], None))
        for _ in range(depth):
            recent = values[-int(random.integers(1, 3))]
            values.append(layers[random.integers(len(layers))](recent, values[random.integers(len(values))]))
    extra = [values[index] for index in random.integers(len(values), size=random.integers(3))]
    return mx.sym.Group([values[-1], values[1], *extra] if random.integers(2) else [values[-1], *extra])


def fill(executor, random, share=1.0):
    for name, array in {**executor.arg_dict, **executor.aux_dict}.items():
        if random.random() < share:
            bound = 1.5 / np.prod(array.shape[1:]) ** 0.5 if name.endswith("weight") else 0.3
            low, high = (0.5, 1.5) if name.endswith(("var", "gamma")) else (-bound, bound)
            array[:] = random.uniform(low, high, array.shape)


def run_twice(symbol, shape, seed, is_training, grad_req):
    """All that two passes leave behind, with some weights changed in between; and the plan."""
    random = np.random.default_rng(seed)
    executor = symbol.simple_bind(grad_req=grad_req, data=shape)
    results = []
    for share in (1.0, 0.3):
        fill(executor, random, share)
        outputs = executor.forward(is_training)
        executor.backward([mx.nd.array(random.uniform(-1, 1, shape)) for _ in outputs])
        gradients = [gradient for gradient in executor.grad_arrays if gradient is not None]
        results += [array.asnumpy() for array in (*outputs, *gradients, *executor.aux_arrays)]
    return results, executor.debug_str()
