"""Each result of a 3x3 convolution, and of its gradients, depends on its own window alone."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import mx

# Sizes for many tiles, for tiles that stick out of the image, and for the method for a few tiles.
shapes = pytest.mark.parametrize("shape", [(2, 16, 24, 24), (1, 35, 21, 30), (1, 64, 14, 14)])
FILLS = [np.nan, -np.inf, 1e20, -9999, 300, 3e38]
HOLE = np.s_[..., 3:8, 6:11]


def uniform(shape, seed=0):
    return np.random.default_rng(seed).uniform(0.01, 1, shape).astype("float32")


def weights(channels):
    return uniform((channels, channels, 3, 3), 1) / channels


def run(data, weight, head=None, layer=mx.sym.Convolution):
    """The output, and with a head gradient, those of the data and the weight."""
    symbol = layer(mx.sym.var("x"), kernel=(3, 3), pad=(1, 1), num_filter=len(weight), no_bias=True)
    arguments = [mx.nd.array(data), mx.nd.array(weight)]
    gradients = None if head is None else [mx.nd.zeros_like(argument) for argument in arguments]
    executor = mx.bind(symbol, args=arguments, args_grad=gradients)
    assert "winograd" in str(executor)
    output = executor.forward(is_train=head is not None)[0].asnumpy()
    if head is None:
        return output
    executor.backward(mx.nd.array(head))
    return output, *(gradient.asnumpy() for gradient in gradients)


def windows(data):
    return sliding_window_view(
        np.pad(data.astype("float64"), [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3)
    )


def convolved(data, weight):
    return np.einsum("ncyxij,fcij->nfyx", windows(data), weight.astype("float64"), optimize=True)


def mirrored(weight):
    return weight.transpose(1, 0, 2, 3)[..., ::-1, ::-1]


def weight_gradient(data, head):
    return np.einsum("ncyxij,nfyx->fcij", windows(data), head.astype("float64"), optimize=True)


def filled(shape, fill, where=HOLE):
    data = uniform(shape)
    data[where] = fill
    return data


def assert_right(actual, expected):
    """Relative to each element itself, so a zero must be exact."""
    assert_allclose(actual, expected, rtol=5e-5)


@shapes
@pytest.mark.parametrize(
    "where", [HOLE, np.s_[:, 3, 5, 5], np.s_[..., -1, :]], ids=["patch", "value", "edge"]
)
@pytest.mark.parametrize("fill", [*FILLS, 0])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_fill_stays_in_its_windows(shape, fill, where):
    data, weight = filled(shape, fill, where), weights(shape[1])
    is_outside = ~windows(data != uniform(shape)).any(axis=(1, 4, 5))[:, None].repeat(shape[1], 1)
    output, data_gradient, _ = run(data, weight, data)
    for actual, kernels in [
        (run(data, weight), weight),
        (output, weight),
        (data_gradient, mirrored(weight)),
        (run(data, weight, layer=mx.sym.Deconvolution), mirrored(weight)),
    ]:
        expected = convolved(data, kernels).astype("float32")
        assert_right(actual[is_outside], expected[is_outside])
        assert_array_equal(actual[expected == 0], 0)
        if not np.isfinite(fill):
            assert_right(actual, expected)


@shapes
@pytest.mark.parametrize("fill", [1e20, -9999, 300])
def test_a_fill_that_meets_only_zeros_stays_out_of_the_weights_gradient(shape, fill):
    spoilt, masked = filled(shape, fill), filled(shape, 0, np.s_[..., 2:9, 5:12])
    for data, head in [(spoilt, masked), (masked, spoilt)]:
        assert_right(run(data, weights(shape[1]), head)[2], weight_gradient(data, head))


@shapes
def test_a_fill_stays_out_of_the_gradient_of_a_filter_that_is_zero_there(shape):
    data, head = filled(shape, 1e12), filled(shape, 0, np.s_[:, 0, 2:9, 5:12])
    assert_right(run(data, weights(shape[1]), head)[2], weight_gradient(data, head))


@shapes
def test_a_filter_that_ignores_a_channel_keeps_its_zeros(shape):
    data, weight = filled(shape, 0, np.s_[:, 1:, 3:8, 6:11]), weights(shape[1])
    weight[0, 0] = 0
    assert_right(run(data, weight), convolved(data, weight))


@shapes
def test_taps_that_meet_nothing_have_a_gradient_of_zero(shape):
    data, head = filled(shape, 0, np.s_[..., :6, :]), filled(shape, 0, np.s_[..., 6:, :])
    gradient = run(data, weights(shape[1]), head)[2]
    assert_right(gradient, weight_gradient(data, head))
    assert not gradient[:, :, :2].any()


@shapes
@pytest.mark.parametrize("kernels", [np.s_[:, :], np.s_[2:3, :], np.s_[:, 2:3], np.s_[2:3, 4:5]])
def test_a_masked_tap_hides_its_pixels(shape, kernels):
    weight, before = weights(shape[1]), uniform(shape)
    weight[kernels][..., 2, :] = 0
    filters, channels = kernels
    later, earlier = before.copy(), before.copy()
    later[:, channels, 6:] *= 1.5
    earlier[:, filters, :6] *= 1.5
    assert_array_equal(run(later, weight)[:, filters, :6], run(before, weight)[:, filters, :6])
    assert_array_equal(
        run(before, weight, earlier)[1][:, channels, 6:], run(before, weight, before)[1][:, channels, 6:]
    )
    assert_right(run(later, weight), convolved(later, weight))


@shapes
def test_a_large_channel_with_small_weights_hides_no_fill(shape):
    data, weight = filled(shape, 9999), weights(shape[1])
    data[:, 0] = 1e6
    weight[:, 0] *= 1e-6
    assert_right(run(data, weight), convolved(data, weight))


def test_a_channel_of_its_own_keeps_its_zeros():
    data = filled((1, 16, 24, 24), 0, np.s_[:, 2, 3:8, 6:11])
    blur = np.eye(16, dtype="float32")[..., None, None] * np.ones((3, 3), "float32")
    assert_right(run(data, blur), convolved(data, blur))


def test_an_infinite_weight_stays_in_its_filter_and_keeps_its_sign():
    data, weight = uniform((1, 16, 24, 24)), weights(16)
    weight[3, 2, 1, 1] = np.inf
    assert_right(run(data, weight), convolved(data, weight))


def test_a_fused_layer_finishes_the_tiles_that_it_computes_directly():
    data, weight = filled((1, 16, 24, 24), -9999), weights(16)
    x = mx.sym.var("x")
    block = mx.sym.relu(mx.sym.Convolution(x, kernel=(3, 3), pad=(1, 1), num_filter=16) + mx.sym.abs(x))
    executor = mx.bind(block, args=[mx.nd.array(data), mx.nd.array(weight), mx.nd.ones(16)])
    expected = np.maximum(0, convolved(data, weight) + 1 + abs(data))
    assert_allclose(executor.forward()[0].asnumpy(), expected, rtol=1e-3)
