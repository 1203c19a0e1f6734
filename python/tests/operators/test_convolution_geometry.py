"""Convolution, its adjoints and pooling agree with their definitions for any window."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mx


@st.composite
def geometries(draw, dilates=True):
    """Window settings, and an image size that they fit in. Padding and strides may exceed the kernel."""
    rank = draw(st.integers(1, 3))

    def sizes(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * rank))

    window = {"kernel": sizes(1, 4), "stride": sizes(1, 4), "pad": sizes(0, 4)}
    if dilates:
        window["dilate"] = sizes(1, 3)
    smallest = np.maximum(1, extent_of(window) - 2 * np.array(window["pad"]))
    return window, tuple(smallest + sizes(0, 6))


def extent_of(window):
    return (np.array(window["kernel"]) - 1) * window.get("dilate", 1) + 1


def taps_of(images, window, padding=0.0):
    """For each tap of the window, the elements that it meets."""
    padded = np.pad(images, [(0, 0), (0, 0), *((pad, pad) for pad in window["pad"])], constant_values=padding)
    room = np.array(padded.shape[2:]) - extent_of(window) + 1
    for tap in itertools.product(*map(range, window["kernel"])):
        starts = np.array(tap) * window.get("dilate", 1)
        yield tap, padded[(..., *map(slice, starts, starts + room, window["stride"]))]


def convolved(images, weight, window, groups):
    def by_group(array, axis):
        return array.reshape(*array.shape[:axis], groups, -1, *array.shape[axis + 1 :])

    total = sum(
        np.einsum("ngc...,gfc->ngf...", by_group(met, 1), by_group(weight[(..., *tap)], 0))
        for tap, met in taps_of(images, window)
    )
    return total.reshape(len(images), len(weight), *total.shape[3:])


def assert_close(array, expected):
    assert array.shape == expected.shape
    np.testing.assert_allclose(array.asnumpy(), expected, rtol=0, atol=1e-5 * max(1, np.abs(expected).max()))


@settings(max_examples=300)
@given(geometries(), st.sampled_from([1, 2, 16]), st.sampled_from([1, 3, 9]), st.sampled_from([1, 4, 17]))
def test_convolution(geometry, groups, group_channels, group_filters):
    window, image = geometry
    random = np.random.default_rng(0)
    x = random.standard_normal((2, groups * group_channels, *image))
    weight = random.standard_normal((groups * group_filters, group_channels, *window["kernel"]))
    expected = convolved(x, weight, window, groups)
    head = random.standard_normal(expected.shape)
    layer = mx.sym.Convolution(
        mx.sym.var("x"),
        mx.sym.var("weight"),
        num_filter=len(weight),
        num_group=groups,
        no_bias=True,
        **window,
    )

    # Inference packs the weight and fuses; training does neither.
    (fused,) = mx.sym.relu(layer).eval(x=mx.nd.array(x), weight=mx.nd.array(weight))
    assert_close(fused, np.maximum(expected, 0))
    gradients = {}
    for dtype in ("float32", "float64"):
        executor = layer.simple_bind(x=x.shape, type_dict={"x": dtype})
        assert_close(executor.forward(is_train=True, x=x, weight=weight)[0], expected)
        executor.backward(mx.nd.array(head, dtype=dtype))
        gradients[dtype] = executor.grad_arrays

    # An adjoint satisfies <head, f(probe)> = <gradient, probe>.
    probes = [random.standard_normal(array.shape) for array in (x, weight)]
    moved = [convolved(probes[0], weight, window, groups), convolved(x, probes[1], window, groups)]
    for single, double, probe, output in zip(*gradients.values(), probes, moved, strict=True):
        np.testing.assert_allclose(
            np.vdot(double.asnumpy(), probe), np.vdot(head, output), rtol=1e-9, atol=1e-9
        )
        assert_close(single, double.asnumpy())


@settings(max_examples=200)
@given(geometries(dilates=False), st.sampled_from([1, 5, 19]))
def test_pooling(geometry, channels):
    window, image = geometry
    x = np.random.default_rng(0).standard_normal((2, channels, *image))

    def pooled(**options):
        return mx.nd.Pooling(mx.nd.array(x), **window, **options)

    def stacked(images, padding=0.0):
        return np.stack([met for _, met in taps_of(images, window, padding)])

    inside = stacked(np.ones_like(x)).sum(0)
    assert_close(pooled(pool_type="sum"), stacked(x).sum(0))
    assert_close(pooled(pool_type="avg"), stacked(x).mean(0))
    assert_close(pooled(pool_type="avg", count_include_pad=False), stacked(x).sum(0) / np.maximum(inside, 1))
    maxima = stacked(x, np.finfo("float32").min).max(0).astype("float32")
    np.testing.assert_array_equal(pooled(pool_type="max").asnumpy(), maxima)


@pytest.mark.parametrize(("kind", "expected"), [("max", [0, -4, -4, 0]), ("avg", [-2, -4, -4, -2])])
def test_the_old_pooling_pads_with_zeros(kind, expected):
    image = mx.nd.full((1, 1, 1, 3), -4)
    pooled = mx.nd.Pooling_v1(image, kernel=(1, 2), pad=(0, 1), pool_type=kind)
    assert pooled.asnumpy().ravel().tolist() == expected


def test_the_old_pooling_counts_what_sticks_out():
    window = {"kernel": (1, 2), "stride": (1, 2), "pooling_convention": "full"}
    pooled = mx.nd.Pooling_v1(mx.nd.ones((1, 1, 1, 3)), pool_type="avg", **window)
    assert pooled.asnumpy().ravel().tolist() == [1, 0.5]
