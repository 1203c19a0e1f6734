"""Networks of depthwise convolutions and gates, in the operators that Gluon's model zoos export."""

from networks import convolution, global_average, normalized_convolution, relu


def hard_sigmoid(mx, x):
    return mx.sym.clip(x + 3, a_min=0, a_max=6) / 6


def hard_swish(mx, x):
    return x * hard_sigmoid(mx, x)


def sigmoid(mx, x):
    return mx.sym.Activation(x, act_type="sigmoid")


def swish(mx, x):
    """As gluon.nn.Swish, which multiplies by its beta even if that is 1."""
    return x * mx.sym.sigmoid(1.0 * x)


def squeeze_and_excite(mx, x, name, channels, squeezed, activation, gate):
    summary = activation(mx, convolution(mx, global_average(mx, x), f"{name}_squeeze", squeezed, 1))
    return mx.sym.broadcast_mul(x, gate(mx, convolution(mx, summary, f"{name}_excite", channels, 1)))


def channel_shuffle(mx, x, groups):
    x = mx.sym.swapaxes(mx.sym.reshape(x, shape=(0, -4, groups, -1, -2)), dim1=1, dim2=2)
    return mx.sym.reshape(x, shape=(0, -3, -2))


def mobilenet_v1(mx, classes: int = 1000):
    net, channels = relu(mx, normalized_convolution(mx, mx.sym.var("data"), "stem", 32, 3, 2)), 32
    for stage, count in enumerate((1, 2, 2, 6, 2)):
        for index in range(count):
            name, stride = f"stage{stage}_block{index}", 2 if stage > 0 and index == 0 else 1
            net = relu(
                mx, normalized_convolution(mx, net, f"{name}_depthwise", channels, 3, stride, channels)
            )
            channels = 64 << stage
            net = relu(mx, normalized_convolution(mx, net, f"{name}_project", channels, 1))
    return mx.sym.FullyConnected(global_average(mx, net), num_hidden=classes, name="scores")


def mobilenet_v3(mx, classes: int = 1000):
    """MobileNetV3-Large."""
    # Each block's kernel size, expanded channels, channels, stride, channels in its gate, and activation.
    blocks = [
        (3, 16, 16, 1, None, relu),
        (3, 64, 24, 2, None, relu),
        (3, 72, 24, 1, None, relu),
        (5, 72, 40, 2, 24, relu),
        (5, 120, 40, 1, 32, relu),
        (5, 120, 40, 1, 32, relu),
        (3, 240, 80, 2, None, hard_swish),
        (3, 200, 80, 1, None, hard_swish),
        (3, 184, 80, 1, None, hard_swish),
        (3, 184, 80, 1, None, hard_swish),
        (3, 480, 112, 1, 120, hard_swish),
        (3, 672, 112, 1, 168, hard_swish),
        (5, 672, 160, 2, 168, hard_swish),
        (5, 960, 160, 1, 240, hard_swish),
        (5, 960, 160, 1, 240, hard_swish),
    ]
    net, channels = hard_swish(mx, normalized_convolution(mx, mx.sym.var("data"), "stem", 16, 3, 2)), 16
    for index, (size, wide, width, stride, squeezed, activation) in enumerate(blocks):
        name, branch = f"block{index}", net
        if wide != channels:
            branch = activation(mx, normalized_convolution(mx, branch, f"{name}_expand", wide, 1))
        branch = normalized_convolution(mx, branch, f"{name}_depthwise", wide, size, stride, wide)
        branch = activation(mx, branch)
        if squeezed:
            branch = squeeze_and_excite(mx, branch, name, wide, squeezed, relu, hard_sigmoid)
        branch = normalized_convolution(mx, branch, f"{name}_project", width, 1)
        net, channels = branch + net if stride == 1 and width == channels else branch, width
    net = global_average(mx, hard_swish(mx, normalized_convolution(mx, net, "last", 960, 1)))
    net = hard_swish(mx, convolution(mx, net, "hidden", 1280, 1))
    return mx.sym.Flatten(convolution(mx, net, "scores", classes, 1))


def efficientnet(mx, classes: int = 1000):
    """EfficientNet-B0."""

    def activated_convolution(x, *layer):
        return swish(mx, normalized_convolution(mx, x, *layer))

    # Each stage's expansion, kernel size, channels, blocks and stride.
    stages = [
        (1, 3, 16, 1, 1),
        (6, 3, 24, 2, 2),
        (6, 5, 40, 2, 2),
        (6, 3, 80, 3, 2),
        (6, 5, 112, 3, 1),
        (6, 5, 192, 4, 2),
        (6, 3, 320, 1, 1),
    ]
    net, channels = activated_convolution(mx.sym.var("data"), "stem", 32, 3, 2), 32
    for stage, (expansion, size, width, count, first_stride) in enumerate(stages):
        for index in range(count):
            name, wide = f"stage{stage}_block{index}", expansion * channels
            stride = 1 if index else first_stride
            branch = activated_convolution(net, f"{name}_expand", wide, 1) if expansion > 1 else net
            branch = activated_convolution(branch, f"{name}_depthwise", wide, size, stride, wide)
            branch = squeeze_and_excite(mx, branch, name, wide, channels // 4, swish, sigmoid)
            branch = normalized_convolution(mx, branch, f"{name}_project", width, 1)
            net, channels = branch + net if index else branch, width
    net = global_average(mx, activated_convolution(net, "last", 1280, 1))
    return mx.sym.FullyConnected(net, num_hidden=classes, name="scores")


def shufflenet_v2(mx, classes: int = 1000):
    """ShuffleNetV2 1.0."""

    def pointwise(x, name, filters):
        return relu(mx, normalized_convolution(mx, x, name, filters, 1))

    def separable(x, name, channels, filters, stride):
        x = normalized_convolution(mx, x, f"{name}_depthwise", channels, 3, stride, channels)
        return pointwise(x, f"{name}_project", filters)

    net, channels = relu(mx, normalized_convolution(mx, mx.sym.var("data"), "stem", 24, 3, 2)), 24
    net = mx.sym.Pooling(net, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max")
    for stage, count in enumerate((4, 8, 4)):
        half = 58 << stage
        for index in range(count):
            name = f"stage{stage}_block{index}"
            if index == 0:
                kept, branch = separable(net, f"{name}_shortcut", channels, half, 2), net
            else:
                kept, branch = mx.sym.split(net, axis=1, num_outputs=2)
            branch = separable(pointwise(branch, f"{name}_mix", half), name, half, half, 1 if index else 2)
            net, channels = channel_shuffle(mx, mx.sym.Concat(kept, branch, dim=1), 2), 2 * half
    net = global_average(mx, pointwise(net, "last", 1024))
    return mx.sym.FullyConnected(net, num_hidden=classes, name="scores")
