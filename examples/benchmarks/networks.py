"""Standard networks, written so that they build on libmx and on MXNet alike."""


def relu(mx, x):
    return mx.sym.Activation(x, act_type="relu")


def gelu(mx, x):
    return mx.sym.LeakyReLU(x, act_type="gelu")


def dense(mx, x, name, size):
    return mx.sym.FullyConnected(x, num_hidden=size, flatten=False, name=name)


def layer_norm(mx, x, name, axis=-1, eps=1e-6):
    return mx.sym.LayerNorm(x, axis=axis, eps=eps, name=f"{name}_norm")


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


def resnet(mx, depth: int, classes: int = 1000, groups: int = 1):
    """ResNet-18 or ResNet-50, up to its class scores. With 32 groups, the latter is ResNeXt-50 32x4d."""
    blocks, has_bottleneck = {18: ((2, 2, 2, 2), False), 50: ((3, 4, 6, 3), True)}[depth]

    def block(x, name, width, stride, changes_shape):
        layers = [(width, 3, stride), (width, 3, 1)]
        if has_bottleneck:
            inner = width if groups == 1 else width * groups // 16
            layers = [(inner, 1, 1), (inner, 3, stride, groups), (4 * width, 1, 1)]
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


def convnext(mx, classes: int = 1000):
    """ConvNeXt-T."""

    def block(x, name, width):
        branch = convolution(mx, x, f"{name}_depthwise", width, 7, num_group=width)
        branch = layer_norm(mx, mx.sym.transpose(branch, axes=(0, 2, 3, 1)), name)
        branch = dense(mx, gelu(mx, dense(mx, branch, f"{name}_expand", 4 * width)), f"{name}_project", width)
        branch = mx.sym.broadcast_mul(branch, mx.sym.var(f"{name}_gamma", shape=(width,)))
        return mx.sym.transpose(branch, axes=(0, 3, 1, 2)) + x

    net = layer_norm(mx, convolution(mx, mx.sym.var("data"), "stem", 96, 4, 4, pad=(0, 0)), "stem", axis=1)
    for stage, count in enumerate((3, 3, 9, 3)):
        if stage > 0:
            name = f"stage{stage}_transition"
            net = convolution(mx, layer_norm(mx, net, name, axis=1), name, 96 << stage, 2, 2, pad=(0, 0))
        for index in range(count):
            net = block(net, f"stage{stage}_block{index}", 96 << stage)
    net = layer_norm(mx, mx.sym.Flatten(global_average(mx, net)), "last")
    return mx.sym.FullyConnected(net, num_hidden=classes, name="scores")


def unet(mx, classes: int = 2, width: int = 16, levels: int = 4):
    """A U-Net with a quarter of the usual channels, which scores each pixel."""

    def block(x, name, filters):
        for index in range(2):
            x = relu(mx, normalized_convolution(mx, x, f"{name}_{index}", filters, 3))
        return x

    net, skipped, halving = mx.sym.var("data"), [], {"kernel": (2, 2), "stride": (2, 2)}
    for level in range(levels):
        skipped.append(block(net, f"down{level}", width << level))
        net = mx.sym.Pooling(skipped[-1], pool_type="max", **halving)
    net = block(net, "bottom", width << levels)
    for level in reversed(range(levels)):
        name, filters = f"up{level}", width << level
        net = mx.sym.Deconvolution(net, num_filter=filters, no_bias=False, name=f"{name}_deconv", **halving)
        net = block(mx.sym.Concat(skipped[level], net, dim=1), name, filters)
    return convolution(mx, net, "scores", classes, 1)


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
