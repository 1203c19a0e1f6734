"""Standard networks, written so that they build on libmx and on MXNet alike."""


def resnet(mx, depth: int, classes: int = 1000):
    """ResNet-18 or ResNet-50, up to its class scores."""
    blocks, has_bottleneck = {18: ((2, 2, 2, 2), False), 50: ((3, 4, 6, 3), True)}[depth]

    def normalized_convolution(x, name, filters, size, stride=1):
        window = {"kernel": (size, size), "stride": (stride, stride), "pad": (size // 2, size // 2)}
        x = mx.sym.Convolution(x, num_filter=filters, no_bias=True, name=f"{name}_conv", **window)
        return mx.sym.BatchNorm(x, fix_gamma=False, eps=1e-5, name=f"{name}_norm")

    def relu(x):
        return mx.sym.Activation(x, act_type="relu")

    def block(x, name, width, stride, changes_shape):
        layers = [(width, 3, stride), (width, 3, 1)]
        if has_bottleneck:
            layers = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        branch = x
        for index, layer in enumerate(layers):
            branch = normalized_convolution(relu(branch) if index else branch, f"{name}_{index}", *layer)
        if changes_shape:
            x = normalized_convolution(x, f"{name}_shortcut", layers[-1][0], 1, stride)
        return relu(branch + x)

    net = relu(normalized_convolution(mx.sym.var("data"), "stem", 64, 7, 2))
    net = mx.sym.Pooling(net, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max")
    for stage, count in enumerate(blocks):
        for index in range(count):
            stride = 2 if stage > 0 and index == 0 else 1
            changes_shape = index == 0 and (stage > 0 or has_bottleneck)
            net = block(net, f"stage{stage}_block{index}", 64 << stage, stride, changes_shape)
    net = mx.sym.Pooling(net, global_pool=True, kernel=(1, 1), pool_type="avg")
    return mx.sym.FullyConnected(net, num_hidden=classes, name="scores")
