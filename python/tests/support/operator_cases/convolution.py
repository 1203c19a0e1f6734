import numpy as np

from . import MXNET, Bad, Case, distinct, positive, seeded


def random_window(random, rank):
    def sizes(low, high):
        return tuple(int(size) for size in random.integers(low, high, rank))

    return {"kernel": sizes(1, 4), "stride": sizes(1, 4), "dilate": sizes(1, 3), "pad": sizes(0, 3)}, sizes(
        5, 10
    )


def random_convolutions(op, count):
    random = seeded(op)
    for index in range(count):
        window, image = random_window(random, 1 + index % 3)
        groups = int(random.choice([1, 1, 2, 5]))
        channels, filters = (groups * int(random.choice([1, 3, 8])) for _ in range(2))
        has_bias = bool(random.integers(2))
        attributes = {**window, "num_filter": filters, "num_group": groups, "no_bias": not has_bias}
        weight = (filters, channels // groups)
        if op == "Deconvolution":
            weight = (channels, filters // groups)
            if len(image) == 3:
                del attributes["dilate"]  # MXNet has none there
            attributes["adj"] = tuple(int(random.integers(stride)) for stride in window["stride"])
        inputs = [(2, channels, *image), (*weight, *window["kernel"]), *[(filters,)] * has_bias]
        yield Case(op, inputs, attributes)


def random_poolings(count):
    random = seeded("Pooling")
    for index in range(count):
        window, image = random_window(random, 1 + index % 3)
        kernel = window["kernel"]
        attributes = {
            "kernel": kernel,
            "stride": tuple(map(min, window["stride"], kernel)),
            "pad": tuple(min(pad, size // 2) for pad, size in zip(window["pad"], kernel, strict=True)),
            "pool_type": str(random.choice(["max", "avg", "sum"])),
            "pooling_convention": "valid",
            "count_include_pad": bool(random.integers(2)),
        }
        if not any(attributes["pad"]):
            attributes["pooling_convention"] = str(random.choice(["valid", "full"]))
        yield Case("Pooling", [distinct((2, 3, *image))], attributes)


def channels_last_convolution(x, weight):
    windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[1:3], (1, 2))
    return np.einsum("nyxcij,oijc->nyxo", windows, weight)


def spread_by_two(x, weight):
    """Deconvolution of 4x4 images with a 3x3 kernel and stride 2, before any cropping."""
    result = np.zeros((len(x), weight.shape[1], 9, 9))
    for row, column in np.ndindex(3, 3):
        result[:, :, row : row + 8 : 2, column : column + 8 : 2] += np.einsum(
            "ncyx,co->noyx", x, weight[:, :, row, column]
        )
    return result


def batch_norm_inputs(shape, axis=1):
    channels = (shape[axis],)
    return [shape, channels, channels, positive(channels, varies=False), positive(channels, varies=False)]


def normalized(x, gamma, beta, mean, variance):
    return (x - mean[:, None, None]) / np.sqrt(variance[:, None, None] + 1e-3) * gamma[:, None, None] + beta[
        :, None, None
    ]


def batch_normalized(x, gamma, beta, _mean, _variance):
    return normalized(x, gamma, beta, x.mean((0, 2, 3)), x.var((0, 2, 3)))


LEARNED = {"fix_gamma": False}

CASES = [
    *random_convolutions("Convolution", 24),
    *random_convolutions("Deconvolution", 15),
    *random_poolings(24),
    Case(
        "Convolution",
        [(2, 32, 9, 9), (32, 1, 3, 3)],
        {"kernel": (3, 3), "pad": (1, 1), "num_filter": 32, "num_group": 32, "no_bias": True},
    ),
    Case(
        "Convolution",
        [(2, 5, 6, 3), (4, 2, 3, 3)],
        {"kernel": (2, 3), "num_filter": 4, "no_bias": True, "layout": "NHWC"},
        channels_last_convolution,
    ),
    Case("Convolution_v1", [(2, 3, 5, 5), (4, 3, 3, 3), (4,)], {"kernel": (3, 3), "num_filter": 4}),
    Case(
        "Deconvolution",
        [(1, 2, 4, 4), (2, 3, 3, 3)],
        {"kernel": (3, 3), "stride": (2, 2), "num_filter": 3, "target_shape": (8, 7)},
        lambda x, weight: spread_by_two(x, weight)[:, :, 1:, 1:-1],
    ),
    Case(
        "FullyConnected",
        [(4, 3, 5), (6, 15), (6,)],
        {"num_hidden": 6},
        lambda x, w, b: x.reshape(4, 15) @ w.T + b,
    ),
    Case(
        "FullyConnected",
        [(4, 3, 5), (6, 5)],
        {"num_hidden": 6, "flatten": False, "no_bias": True},
        lambda x, w: x @ w.T,
    ),
    Case("FullyConnected", [(4,), (2, 1), (2,)], {"num_hidden": 2}),
    Case("im2col", [(2, 3, 5, 6)], {"kernel": (2, 3), "stride": (2, 1), "dilate": (1, 2), "pad": (1, 0)}),
    Case("col2im", [(2, 12, 16)], {"output_size": (5, 5), "kernel": (2, 2)}),
    Case(
        "Pooling",
        [distinct((2, 130, 4, 5))],
        {"global_pool": True},
        lambda x: x.max((2, 3), keepdims=True),
        dtypes=(),
    ),
    Case(
        "Pooling",
        [(2, 4, 5, 3)],
        {"global_pool": True, "pool_type": "avg", "layout": "NHWC"},
        lambda x: x.mean((1, 2), keepdims=True),
    ),
    Case(
        "Pooling",
        [distinct((2, 3, 10))],
        {"kernel": 3, "stride": 3, "pooling_convention": "same"},
        lambda x: np.maximum.reduceat(x, [0, 3, 6, 9], axis=2),
    ),
    Case(
        "Pooling",
        [(1, 2, 6, 6)],
        {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pool_type": "avg", "pooling_convention": "full"},
    ),
    *(
        Case("Pooling", [positive((2, 3, 5, 5))], {"kernel": (2, 2), "pool_type": "lp", "p_value": p})
        for p in (1, 2, 3)
    ),
    # The last window of each row lies wholly in the padding.
    Case(
        "Pooling",
        [distinct((1, 2, 5))],
        {"kernel": 2, "stride": 2, "pad": 1, "pooling_convention": "full"},
        gradient=None,
        dtypes=(),
    ),
    Case(
        "Pooling",
        [distinct((1, 2, 6, 6))],
        {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"},
    ),
    Case("Pooling_v1", [distinct((2, 3, 6, 6))], {"kernel": (2, 2), "stride": (2, 2)}),
    Case("Pooling_v1", [distinct((2, 3, 6, 6))], {"kernel": (2, 2), "pad": (1, 1)}),
    Case("BatchNorm", batch_norm_inputs((4, 3, 5, 2)), LEARNED, normalized),
    Case("BatchNorm", batch_norm_inputs((4, 3, 20, 20)), LEARNED, batch_normalized, is_training=True),
    Case(
        "BatchNorm",
        batch_norm_inputs((4, 3, 5, 2)),
        {"use_global_stats": True, **LEARNED},
        normalized,
        is_training=True,
    ),
    Case("BatchNorm", batch_norm_inputs((6, 3)), {}, MXNET, is_training=True),
    Case(
        "BatchNorm",
        batch_norm_inputs((4, 3, 5), -1),
        {"axis": -1, "output_mean_var": True, **LEARNED},
        is_training=True,
    ),
    Case("BatchNorm", batch_norm_inputs((4, 3, 5)), {"output_mean_var": True, **LEARNED}),
    Case("BatchNorm_v1", batch_norm_inputs((4, 3, 5, 2)), LEARNED, batch_normalized, is_training=True),
    Case(
        "_contrib_SyncBatchNorm",
        batch_norm_inputs((4, 3, 5, 2)),
        {"key": "a", **LEARNED},
        batch_normalized,
        is_training=True,
    ),
    Case(
        "_contrib_BatchNormWithReLU",
        batch_norm_inputs((4, 3, 5, 2)),
        LEARNED,
        lambda *inputs: np.maximum(normalized(*inputs), 0),
    ),
]

SEVEN = {"kernel": (7, 7), "num_filter": 64, "no_bias": True}

CASES += [Case("Pooling", [(2, 2, 7)], {"kernel": (3,), "pad": (1, 0), "stride": (2, 1), "pool_type": "avg"})]

BAD = [
    Bad(
        "Convolution",
        [(1, 1, 9, 9), (64, 3, 7, 7)],
        SEVEN,
        r"weight has shape \(64, 3, 7, 7\), but data \(1, 1, 9, 9\) needs \(64, 1, 7, 7\)",
    ),
    Bad("Convolution", [(1, 3, 5, 5), (64, 3, 7, 7)], SEVEN, "does not fit"),
    Bad("Convolution", [(3, 9, 9), (64, 3, 7, 7)], SEVEN, "must have 4 axes"),
    Bad(
        "Convolution",
        [(1, 3, 9, 9), (64, 3, 7, 7)],
        {**SEVEN, "stride": (0, 1)},
        "stride: it must be at least 1",
    ),
    Bad(
        "Convolution", [(1, 3, 9, 9), (64, 3, 7, 7)], {**SEVEN, "num_group": 2}, "must divide the 3 channels"
    ),
    Bad("Deconvolution", [(1, 3, 2, 2), (3, 64, 7, 7)], {**SEVEN, "target_shape": (20, 20)}, "too large"),
    Bad("FullyConnected", [(2, 3), (4, 5), (4,)], {"num_hidden": 4}, r"weight has shape \(4, 5\)"),
    Bad("Pooling", [(1, 1, 4, 4)], {}, "kernel must have 1 to 3 sizes"),
    Bad("Pooling", [(1, 1, 4, 4)], {"kernel": (2, 2), "pool_type": "lp"}, "p_value"),
    Bad("BatchNorm", [(2, 3), (4,), (3,), (3,), (3,)], {}, r"gamma has shape \(4,\)"),
    Bad("col2im", [(2, 12, 15)], {"output_size": (5, 5), "kernel": (2, 2)}, r"must have shape \(2, 12, 16\)"),
]
