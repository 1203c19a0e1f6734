"""MXNet's operators on integers with a range."""

import numpy as np

from . import MXNET, Bad, Case, Input, given, integers, uniform

INT32_MAX = 2**31 - 1


def case(op, inputs, attributes=None, reference=MXNET):
    name = op if op.startswith("_") else f"_contrib_{op}"
    return Case(name, inputs, attributes or {}, reference, gradient=None, dtypes=(), tolerance=1e-4)


def signed(*shape, limit=127):
    return integers(shape, -limit, limit + 1, "int8")


def unsigned(*shape):
    return integers(shape, 0, 256, "uint8")


def ends(*numbers):
    return [given([number], dtype="float32") for number in numbers]


def calibrated(low, high):
    return {"min_calib_range": low, "max_calib_range": high}


def int32_range(unit):
    return np.array([-unit * INT32_MAX]), np.array([unit * INT32_MAX])


def pointwise_sums(data, weight, bias, *_ranges):
    """For uint8 data up to 2, weights up to 1 and biases up to 0.3."""
    sums = np.einsum("nchw,fc->nfhw", data.astype("int64"), weight[:, :, 0, 0].astype("int64"))
    return sums + np.rint(bias * 0.3 * 255.5 / 2)[:, None, None], *int32_range(2 / 255 / 127)


def with_shift(x):
    scale = 255 / (x.max() - x.min())
    return np.rint((x - x.min()) * scale), np.array([scale]), np.array([-x.min() * scale])


def one_lstm_step(data, parameters, state, cell, scale, shift):
    for_input, for_state, biases = np.split(parameters, [24, 40])
    gates = (data - shift) / scale @ for_input.reshape(8, 3).T + state @ for_state.reshape(8, 2).T
    gates += biases.reshape(2, 8).sum(axis=0)
    entry, forget, _, output = np.split(1 / (1 + np.exp(-gates)), 4, axis=-1)
    return output * np.tanh(forget * cell + entry * np.tanh(gates[..., 4:6]))


def normalized(data, *inputs):
    """For data up to 2, and results up to 3."""
    gamma, beta, mean, variance = (vector[:, None, None] for vector in inputs[:4])
    floats = (data * (2 / 127.5) - mean) / np.sqrt(variance + 1e-3) * gamma + beta
    return np.rint(floats * 127.5 / 3).clip(-128, 127), np.array([-3]), np.array([3])


def mixed_sum(a, b, *_ranges):
    return (a * (2 / 255.5) + b * (3 / 127.5)) / 5 * INT32_MAX, np.array([-5]), np.array([5])


def scores(joined, *_range):
    query, key, _ = np.split(joined[:, 0] * (2 / 127.5), 3, axis=-1)
    return (query @ key.T / 2)[None]


SUMS = integers((3, 4), -(2**30), 2**30, "int32")
IMAGES = (2, 3, 4, 4)
BELL = Input(lambda random: np.histogram(random.laplace(size=3000), 101, (-8, 8))[0], varies=False)
EDGES = given(np.linspace(-8, 8, 102))
POINTWISE = {"kernel": (1, 1), "num_filter": 2}
FLOAT_RESULT = {"heads": 1, "quantized": True, "enable_float_output": True}

CASES = [
    *(case("quantize", [(3, 4), *ends(-0.7, 0.9)], {"out_type": dtype}) for dtype in ("int8", "uint8")),
    case("quantize_v2", [(3, 4)]),
    case("quantize_v2", [(3, 4)], {"out_type": "auto", **calibrated(0.1, 0.8)}),
    case("quantize_v2", [signed(3, 4)]),
    case("quantize_asym", [(2, 3, 4)], reference=with_shift),
    case("dequantize", [signed(3, 4), *ends(-3, 2)]),
    case("dequantize", [unsigned(3, 4), *ends(0, 2)]),
    case("requantize", [SUMS, *ends(-2, 2)]),
    case("requantize", [SUMS, *ends(-2, 2)], {"out_type": "auto", **calibrated(0, 0.5)}),
    case("calibrate_entropy", [BELL, EDGES], {"num_quantized_bins": 15}),
    case("quantized_act", [signed(*IMAGES), *ends(-3, 1)], {"act_type": "relu"}),
    case("quantized_flatten", [signed(*IMAGES), *ends(-3, 1)]),
    case("quantized_pooling", [signed(*IMAGES), *ends(-3, 1)], {"kernel": (3, 3), "pad": (1, 1)}),
    case("quantized_pooling", [unsigned(*IMAGES), *ends(0, 1)], {"kernel": (3, 3), "pool_type": "avg"}),
    case(
        "quantized_embedding",
        [integers((2, 3), 0, 5), signed(5, 4), *ends(-1, 1)],
        {"input_dim": 5, "output_dim": 4},
    ),
    case(
        "quantized_batch_norm",
        [signed(*IMAGES), (3,), (3,), (3,), uniform((3,), 0.5, 2), *ends(-2, 2)],
        {"fix_gamma": False, **calibrated(-3, 3)},
        normalized,
    ),
    case("quantized_concat", [unsigned(*IMAGES), signed(*IMAGES), *ends(0, 2, -3, 1)], {"num_args": 2}),
    case("quantized_elemwise_add", [unsigned(*IMAGES), unsigned(*IMAGES), *ends(0, 2, 0, 3)]),
    case("quantized_elemwise_add", [unsigned(*IMAGES), signed(*IMAGES), *ends(0, 2, -3, 1)], {}, mixed_sum),
    case(
        "quantized_elemwise_add", [signed(*IMAGES), signed(*IMAGES), *ends(-2, 2, -3, 1)], calibrated(-1, 4.1)
    ),
    case(
        "quantized_elemwise_mul",
        [signed(3, 4), signed(3, 4), *ends(-2, 2, -3, 1)],
        reference=lambda a, b, *_: (a.astype("int64") * b, *int32_range(6 / 127**2)),
    ),
    case(
        "quantized_elemwise_mul",
        [signed(3, 4), signed(3, 4), *ends(-2, 2, -3, 1)],
        {"enable_float_output": True},
        lambda a, b, *_: a.astype("int64") * b * 6 / 127.5**2,
    ),
    case(
        "quantized_conv",
        [unsigned(*IMAGES), signed(2, 3, 1, 1), signed(2), *ends(0, 2, -1, 1, -0.3, 0.3)],
        POINTWISE,
        pointwise_sums,
    ),
    # With larger weights, MXNet's sums saturate on some CPUs.
    case(
        "quantized_fully_connected",
        [unsigned(2, 3, 2), signed(4, 6, limit=63), signed(4), *ends(0, 2, -1, 1, -0.5, 0.5)],
        {"num_hidden": 4},
    ),
    case(
        "quantized_rnn",
        [unsigned(1, 2, 3), (56,), (1, 2, 2), (1, 2, 2), *ends(100, 120)],
        {"state_size": 2, "num_layers": 1, "mode": "lstm", "quantized": True},
        one_lstm_step,
    ),
    case("_sg_mkldnn_selfatt_qk", [signed(5, 1, 12), *ends(-2, 2)], FLOAT_RESULT, scores),
    case(
        "_sg_mkldnn_selfatt_valatt",
        [signed(5, 1, 12), unsigned(1, 5, 5), *ends(-2, 2, 0, 1)],
        FLOAT_RESULT,
        lambda joined, weights, *_: (weights[0] / 255.5 @ joined[:, 0, 8:] * (2 / 127.5))[:, None],
    ),
]

BAD = [
    Bad("_contrib_quantize", [(3,), (2,), (1,)], {}, "min_range has shape .* but must have one element"),
    Bad("_contrib_quantize_v2", [(3,)], {"min_calib_range": 0}, "must be given together"),
    Bad("_contrib_quantize_v2", [(3,)], calibrated(0, np.inf), "must be finite"),
    Bad("_contrib_dequantize", [(3,), *ends(0, 1)], {}, "data has dtype float32, but must be int8 or uint8"),
    Bad("_contrib_calibrate_entropy", [BELL, EDGES], {}, "101 bins, but needs an odd number of at least 255"),
    Bad("_contrib_quantized_act", [signed(3), *ends(0, 1)], {"act_type": "tanh"}, "must be relu"),
    Bad(
        "_contrib_quantized_conv",
        [unsigned(*IMAGES), signed(2, 4, 1, 1), *ends(0, 1, -1, 1)],
        POINTWISE | {"no_bias": True},
        r"weight has shape \(2, 4, 1, 1\)",
    ),
    Bad("_sg_mkldnn_conv", [IMAGES], {}, "needs a subgraph"),
]
