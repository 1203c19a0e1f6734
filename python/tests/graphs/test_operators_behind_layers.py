"""The passes for layouts, fusion and constants keep the values of any operator whose inputs layers make."""

from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mx
from mx import nd, sym
from mx._abi import as_list
from operator_cases import collect
from operator_runs import has_gradient, varying

CASES = [case for case in collect("CASES") if varying(case) and not case.is_random]
FEATURE_MAPS = [(2, 8, 3, 5), (4, 4, 4, 4), (1, 8, 1, 1), (2, 8, 6), (3, 8)]


def identity_layer(package, x, shape):
    """It keeps the values, but is a convolution or a dense layer to the passes."""
    if not 2 <= len(shape) <= 5 or 0 in shape:
        return x
    channels, kernel = shape[1], (1,) * (len(shape) - 2)
    weight = package.op.reshape(package.op._eye(N=channels), shape=(channels, channels, *kernel))
    if not kernel:
        return package.FullyConnected(x, weight, num_hidden=channels, no_bias=True)
    return package.Convolution(x, weight, kernel=kernel, num_filter=channels, no_bias=True)


def network(case, shapes, layered, package, *inputs):
    operands = [
        identity_layer(package, x, shapes[index]) if index in layered else x for index, x in enumerate(inputs)
    ]
    return getattr(package.op, case.op)(*operands, **case.attributes)


def variants(case):
    """The case's own inputs, and feature maps in the place of the first or of all that vary."""
    values = case.draw()
    yield values
    for shape in FEATURE_MAPS:
        for changed in {tuple(varying(case)[:1]), tuple(varying(case))}:
            yield [np.resize(each, shape) if index in changed else each for index, each in enumerate(values)]


def results(function, case, values, differentiates):
    inputs = [nd.array(each, dtype=each.dtype) for each in values]
    variables = [inputs[index] for index in varying(case)] if differentiates else []
    for variable in variables:
        variable.attach_grad()
    with mx.autograd.record(case.is_training) if differentiates else mx.autograd.pause(case.is_training):
        outputs = as_list(function(*inputs))
    if differentiates:
        heads = [np.cos(np.arange(each.size)).reshape(each.shape) for each in outputs]
        mx.autograd.backward(
            outputs, [nd.array(h).astype(o.dtype) for h, o in zip(heads, outputs, strict=True)]
        )
    return [each.asnumpy() for each in (*outputs, *(variable.grad for variable in variables))]


def compare(case, values, layered, differentiates):
    """Returns whether the operator takes these inputs."""
    layers = partial(network, case, [each.shape for each in values], layered)
    try:
        want = results(partial(layers, nd), case, values, differentiates)
    except mx.MXNetError:
        with suppress(mx.MXNetError):
            nd.waitall()  # so that no failure is left for a later test
        return False
    symbol = layers(sym, *(sym.var(f"x{index}") for index in range(len(values))))
    weights = [index for index in range(len(values)) if index not in layered]
    compiled = nd.CachedOp(symbol, {"param_indices": weights})
    context = f"{case.call()} {[each.shape for each in values]} {layered} {differentiates}"
    for got, expected in zip(results(compiled, case, values, differentiates), want, strict=True):
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype), context
        scale = np.abs(expected[np.isfinite(expected)].astype("f8")).max(initial=1)
        assert_allclose(got.astype("f8"), expected.astype("f8"), rtol=0, atol=1e-4 * scale, err_msg=context)
    return True


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_an_operator_behind_layers(case):
    compared = 0
    for values in variants(case):
        floats = [index for index in varying(case) if values[index].dtype == "float32"]
        for layered in {tuple(floats[:1]), tuple(floats[-1:]), tuple(floats)}:
            for differentiates in {False, has_gradient(case)}:
                compared += compare(case, values, layered, differentiates)
    assert compared > 0
