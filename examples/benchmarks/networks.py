"""Standard networks, written so that they build on libmx and on MXNet alike."""


def relu(mx, x):
    return mx.sym.Activation(x, act_type="relu")


def convolution(mx, x, name, filters, size, stride=1, **settings):
    window = {"kernel": (size, size), "stride": (stride, stride), "pad": (size // 2, size // 2)}
    return mx.sym.Convolution(x, num_filter=filters, name=f"{name}_conv", **(window | settings))


def normalized(mx, x, name):
    return mx.sym.BatchNorm(x, fix_gamma=False, eps=1e-5, name=f"{name}_norm")


def normalized_convolution(mx, x, name, filters, size, stride=1, groups=1):
    x = convolution(mx, x, name, filters, size, stride, num_group=groups, no_bias=True)
    return normalized(mx, x, name)


def global_average(mx, x):
    return mx.sym.Pooling(x, global_pool=True, kernel=(1, 1), pool_type="avg")


def resnet(mx, depth: int, classes: int = 1000):
    """ResNet-18 or ResNet-50, up to its class scores."""
    blocks, has_bottleneck = {18: ((2, 2, 2, 2), False), 50: ((3, 4, 6, 3), True)}[depth]

    def block(x, name, width, stride, changes_shape):
        layers = [(width, 3, stride), (width, 3, 1)]
        if has_bottleneck:
            layers = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        branch = x
        for index, layer in enumerate(layers):
            branch = relu(mx, branch) if index else branch
            branch = normalized_convolution(mx, branch, f"{name}_{index}", *layer)
        if changes_shape:
            x = normalized_convolution(mx, x, f"{name}_shortcut", layers[-1][0], 1, stride)
        return relu(mx, branch + x)

    net = relu(mx, normalized_convolution(mx, mx.sym.var("data"), "stem", 64, 7, 2))
    net = mx.sym.Pooling(net, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max")
    for stage, count in enumerate(blocks):
        for index in range(count):
            stride = 2 if stage > 0 and index == 0 else 1
            changes_shape = index == 0 and (stage > 0 or has_bottleneck)
            net = block(net, f"stage{stage}_block{index}", 64 << stage, stride, changes_shape)
    return mx.sym.FullyConnected(global_average(mx, net), num_hidden=classes, name="scores")


def mobilenet_v2(mx, classes: int = 1000):
    def activated_convolution(x, *layer):
        return mx.sym.clip(normalized_convolution(mx, x, *layer), a_min=0, a_max=6)

    # Each stage's expansion, channels, blocks and stride.
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2)]
    net, channels = activated_convolution(mx.sym.var("data"), "stem", 32, 3, 2), 32
    for stage, (expansion, width, count, stride) in enumerate([*stages, (6, 320, 1, 1)]):
        for index in range(count):
            name, wide = f"stage{stage}_block{index}", expansion * channels
            branch = activated_convolution(net, f"{name}_expand", wide, 1) if expansion > 1 else net
            branch = activated_convolution(branch, f"{name}_depthwise", wide, 3, 1 if index else stride, wide)
            branch = normalized_convolution(mx, branch, f"{name}_project", width, 1)
            net, channels = branch + net if index else branch, width
    net = global_average(mx, activated_convolution(net, "last", 1280, 1))
    return mx.sym.FullyConnected(net, num_hidden=classes, name="scores")


def squeezenet(mx, classes: int = 1000):
    """SqueezeNet 1.1."""
    net = relu(mx, convolution(mx, mx.sym.var("data"), "stem", 64, 3, 2, pad=(0, 0)))
    for stage, widths in enumerate([(16, 16), (32, 32), (48, 48, 64, 64)]):
        net = mx.sym.Pooling(net, kernel=(3, 3), stride=(2, 2), pool_type="max")
        for index, width in enumerate(widths):
            name = f"stage{stage}_fire{index}"
            net = relu(mx, convolution(mx, net, f"{name}_squeeze", width, 1))
            halves = [relu(mx, convolution(mx, net, f"{name}_{size}", 4 * width, size)) for size in (1, 3)]
            net = mx.sym.Concat(*halves, dim=1)
    return mx.sym.Flatten(global_average(mx, relu(mx, convolution(mx, net, "scores", classes, 1))))


def densenet(mx, classes: int = 1000):
    """DenseNet-121."""
    growth = 32

    def preactivated_convolution(x, name, filters, size):
        return convolution(mx, relu(mx, normalized(mx, x, name)), name, filters, size, no_bias=True)

    net, channels = relu(mx, normalized_convolution(mx, mx.sym.var("data"), "stem", 64, 7, 2)), 64
    net = mx.sym.Pooling(net, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max")
    for stage, count in enumerate((6, 12, 24, 16)):
        if stage > 0:
            channels //= 2
            net = preactivated_convolution(net, f"stage{stage}_transition", channels, 1)
            net = mx.sym.Pooling(net, kernel=(2, 2), stride=(2, 2), pool_type="avg")
        for index in range(count):
            branch = preactivated_convolution(net, f"stage{stage}_layer{index}_0", 4 * growth, 1)
            branch = preactivated_convolution(branch, f"stage{stage}_layer{index}_1", growth, 3)
            net, channels = mx.sym.Concat(net, branch, dim=1), channels + growth
    net = global_average(mx, relu(mx, normalized(mx, net, "last")))
    return mx.sym.FullyConnected(net, num_hidden=classes, name="scores")


def lenet(mx):
    net = mx.sym.var("data")
    for index, filters in enumerate((20, 50)):
        net = convolution(mx, net, f"stage{index}", filters, 5, pad=(0, 0))
        net = mx.sym.Activation(net, act_type="tanh")
        net = mx.sym.Pooling(net, kernel=(2, 2), stride=(2, 2), pool_type="max")
    net = mx.sym.Activation(mx.sym.FullyConnected(net, num_hidden=500, name="hidden"), act_type="tanh")
    return mx.sym.FullyConnected(net, num_hidden=10, name="scores")


def mlp(mx):
    net = mx.sym.var("data")
    for index, units in enumerate((128, 64)):
        net = relu(mx, mx.sym.FullyConnected(net, num_hidden=units, name=f"hidden{index}"))
    return mx.sym.FullyConnected(net, num_hidden=10, name="scores")


def lstm(mx, batch: int, units: int = 512, layers: int = 2):
    """Ten scores for each step of sequences of shape (steps, batch, features)."""
    start = mx.sym.zeros((layers, batch, units))
    inputs = (mx.sym.var("data"), mx.sym.var("lstm_parameters"), start, start)
    net = mx.sym.RNN(*inputs, mode="lstm", state_size=units, num_layers=layers, name="lstm")
    return mx.sym.FullyConnected(mx.sym.Reshape(net, shape=(-1, units)), num_hidden=10, name="scores")


def bert(mx, layers: int = 12, units: int = 768, heads: int = 12):
    """BERT-base's encoder in GluonNLP's operators, for unpadded inputs of shape (steps, batch)."""

    def dense(x, name, size):
        return mx.sym.FullyConnected(x, num_hidden=size, flatten=False, name=name)

    def dropout(x):
        return mx.sym.Dropout(x, p=0.1)

    def layer_norm(x, name):
        return mx.sym.LayerNorm(x, eps=1e-12, name=f"{name}_norm")

    words, segments, positions = (
        mx.sym.Embedding(mx.sym.var(name), input_dim=count, output_dim=units, name=f"{name}_embedding")
        for name, count in (("words", 30522), ("segments", 2), ("positions", 512))
    )
    net = dropout(layer_norm(words + segments + positions, "embedding"))
    for index in range(layers):
        name = f"layer{index}"
        projections = dense(net, f"{name}_projections", 3 * units)
        scores = mx.sym.contrib.interleaved_matmul_selfatt_qk(projections, heads=heads)
        attention = dropout(mx.sym.softmax(scores, axis=-1))
        mixed = mx.sym.contrib.interleaved_matmul_selfatt_valatt(projections, attention, heads=heads)
        net = layer_norm(dropout(dense(mixed, f"{name}_mix", units)) + net, f"{name}_attention")
        hidden = mx.sym.LeakyReLU(dense(net, f"{name}_expand", 4 * units), act_type="gelu")
        net = layer_norm(dropout(dense(hidden, f"{name}_project", units)) + net, name)
    return net
