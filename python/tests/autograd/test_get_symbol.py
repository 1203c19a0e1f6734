"""`autograd.get_symbol` writes the operators that were called, so that MXNet too can run its symbols."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mx
from mx import autograd, nd
from mx._abi import as_list
from operator_cases import collect


def operators_in(symbol):
    return [
        node["op"]
        for node in json.loads(symbol.tojson(remove_amp_cast=False))["nodes"]
        if node["op"] != "null"
    ]


def record(function, shapes, has_gradients=True):
    arrays = [nd.array(np.random.default_rng(0).uniform(0.1, 1, shape), dtype="float32") for shape in shapes]
    for array in arrays if has_gradients else ():
        array.attach_grad()
    with autograd.record(train_mode=False):
        return arrays, function(*arrays)


def run_saved(mx, text, values):
    symbol = mx.sym.load_json(text)
    arrays = {f"var{index}": mx.nd.array(value) for index, value in enumerate(values)}
    arguments = [arrays[name] for name in symbol.list_arguments()]
    states = [arrays[name] for name in symbol.list_auxiliary_states()]
    return symbol.bind(mx.cpu(), arguments, aux_states=states).forward()[0].asnumpy()


def layers(x, weight, *statistics):
    features = nd.BatchNorm(nd.Convolution(x, weight, kernel=(3, 3), num_filter=2, no_bias=True), *statistics)
    return nd.Pooling(features, kernel=(2, 2))


def cached(x, weight):
    data = mx.sym.var("data")
    body = mx.sym.Group([data, mx.sym.FullyConnected(data.tanh(), num_hidden=3, no_bias=True)])
    same, result = nd.CachedOp(body)(x, weight)
    return nd.CachedOp(body)(result + same, weight)[1]


def halves(x):
    first, second = nd.split(x, 2)
    return second - first


#: A function, the shapes of its inputs, and the operators that it must give.
PROGRAMS = {
    "layers": (layers, [(1, 3, 5, 5), (2, 3, 3, 3), *[(2,)] * 4], ["Convolution", "BatchNorm", "Pooling"]),
    "two outputs": (halves, [(2, 4)], ["SliceChannel", "broadcast_sub"]),
    "reshape": (lambda x: x.reshape((3, -1)), [(2, 6)], ["Reshape"]),
    "strided": (lambda x: x[::-1, 1:5:2], [(3, 6)], ["slice"]),
    "backwards": (lambda x: x[2:0:-1, 4::-3], [(3, 6)], ["slice"]),
    "rows": (lambda x: x[1:], [(3, 2)], None),
    "row": (lambda x: x[1], [(3, 2)], None),
    "part of a row": (lambda x: x[1, 1:3], [(3, 4)], None),
    "CachedOp": (
        cached,
        [(2, 3), (3, 3)],
        ["tanh", "FullyConnected", "broadcast_add", "tanh", "FullyConnected"],
    ),
}


@pytest.mark.parametrize("has_gradients", [True, False])
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_symbol_has_the_operators_that_were_called(name, has_gradients):
    function, shapes, operators = PROGRAMS[name]
    arrays, result = record(function, shapes, has_gradients)
    symbol = autograd.get_symbol(result)
    assert operators is None or operators_in(symbol) == operators
    assert_allclose(run_saved(mx, symbol.tojson(), arrays), result, rtol=1e-5)


@pytest.mark.parametrize("name", PROGRAMS)
def test_mxnet_runs_the_symbol(name, mxnet):
    arrays, result = record(*PROGRAMS[name][:2])
    values = [array.asnumpy() for array in arrays]
    assert_allclose(mxnet(run_saved, autograd.get_symbol(result).tojson(), values), result, rtol=1e-4)


def test_each_operator_is_written_as_itself():
    for case in {case.op: case for case in collect("CASES")}.values():
        arrays = [nd.array(values, dtype=values.dtype) for values in case.draw()]
        with autograd.record(train_mode=case.is_training):
            results = as_list(getattr(nd.op, case.op)(*arrays, **case.attributes))
        for result in results:
            assert operators_in(autograd.get_symbol(result)) == [case.op]


def test_a_long_tape_becomes_a_symbol():
    def chain(x):
        for _ in range(30_000):
            x = x.flatten().reshape_like(x)
        return x

    assert len(autograd.get_symbol(record(chain, [(1, 2)])[1]).get_internals()) == 60_001


def test_a_gradient_in_public_operators_is_a_symbol():
    head = nd.array([1, 2])
    (x,), gradient = record(lambda x: autograd.grad(x.sin(), x, head, create_graph=True), [(2,)])
    assert_allclose(run_saved(mx, autograd.get_symbol(gradient).tojson(), [head, x]), gradient)


def assigned(x):
    y = x + 1
    y[:, ::2] = x[:, 1:2]
    return y


def gradient_of_pooling(x):
    pooled = nd.Pooling(x.reshape((1, 1, 2, 3)) ** 2, kernel=(2, 2), pool_type="max")
    return autograd.grad(pooled, x, pooled, create_graph=True)


@pytest.mark.parametrize("function", [assigned, gradient_of_pooling, lambda x: x[:0, ::2, None]])
def test_what_no_public_operator_expresses_is_saved_with_private_ones(function):
    arrays, result = record(function, [(2, 3)])
    text = autograd.get_symbol(result).tojson()
    assert "_internal_" in text
    assert_allclose(run_saved(mx, text, arrays), result, rtol=1e-6, strict=True)


def test_a_freed_tape_is_refused():
    _, result = record(lambda x: x.mean(axis=0)[1:], [(2, 3)])
    result.backward()
    with pytest.raises(mx.MXNetError, match="freed"):
        autograd.get_symbol(result)
