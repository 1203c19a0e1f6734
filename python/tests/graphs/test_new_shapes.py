"""A graph that was compiled for one shape gives, for any other, what a fresh start would give."""

import networks
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mx
from mx import nd, sym
from mx._abi import as_list
from operator_cases import collect
from pool import used_bytes
from random_graphs import fill, random_graph


def outcome(function, values):
    """The results, or None if the inputs are refused."""
    mx.random.seed(0)
    try:
        arrays = [nd.array(each, dtype=each.dtype) for each in values]
        return [result.asnumpy() for result in as_list(function(*arrays))]
    except mx.MXNetError:
        return None


def resized_inputs(values):
    """Each size in turn grows, and shrinks to one, on all axes that have it."""
    for size in sorted({size for each in values for size in each.shape}):
        for new in {size + 1, 2 * size, 1} - {size}:
            shapes = [[new if old == size else old for old in each.shape] for each in values]
            yield [np.resize(each, shape) for each, shape in zip(values, shapes, strict=True)]


def check_new_shapes(case):
    values = case.draw()
    inputs = [sym.var(f"x{index}") for index in range(len(values))]
    symbol = getattr(sym.op, case.op)(*inputs, **case.attributes)
    compiled = nd.CachedOp(symbol)
    for resized in (values, *resized_inputs(values), values):
        got = outcome(compiled, resized)
        want = outcome(lambda *arrays: getattr(nd.op, case.op)(*arrays, **case.attributes), resized)
        context = f"{case.op} {case.attributes} {[each.shape for each in resized]}"
        assert (got is None) == (want is None), context
        for ours, eager in zip(got or (), want or (), strict=True):
            assert (ours.shape, ours.dtype) == (eager.shape, eager.dtype), context
            if ours.dtype.kind == "f":
                assert_allclose(ours, eager, rtol=1e-4, atol=1e-4, err_msg=context)
            else:
                assert_array_equal(ours, eager, err_msg=context)


def test_every_operator_follows_new_shapes():
    for case in collect("CASES"):
        if case.inputs and all(each.size <= 4096 for each in case.draw()):
            check_new_shapes(case)


def outputs_after_reshape(first, shape):
    executor = first.reshape(allow_up_sizing=True, data=shape)
    executor.arg_dict["data"][:] = np.random.default_rng(0).uniform(-1, 1, shape)
    fresh = mx.bind(first.symbol, args=executor.arg_dict, aux_states=executor.aux_dict)
    return [[output.asnumpy() for output in each.forward()] for each in (executor, fresh)]


@pytest.mark.parametrize("name", ["resnet", "mobilenet_v2", "squeezenet"])
def test_results_do_not_depend_on_the_shapes_that_came_before(name):
    symbol = getattr(networks, name)(mx, *([18] if name == "resnet" else []))
    first = symbol.simple_bind(grad_req="null", data=(1, 3, 64, 64))
    fill(first, np.random.default_rng(0))
    for shape in [(1, 3, 65, 97), (3, 3, 33, 32), (1, 3, 200, 160), (1, 3, 64, 64)]:
        assert_array_equal(*outputs_after_reshape(first, shape))


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_take_new_shapes_or_refuse_them_as_a_fresh_graph_does(seed):
    symbol = random_graph((2, 8, 6, 6), seed, depth=5)
    executor = symbol.simple_bind(grad_req="null", data=(2, 8, 6, 6))
    fill(executor, np.random.default_rng(seed))
    bound = {name: array.asnumpy() for name, array in (executor.arg_dict | executor.aux_dict).items()}
    compiled = nd.CachedOp(symbol)
    for shape in [(2, 8, 6, 6), (1, 8, 1, 1), (3, 8, 6, 6), (2, 8, 9, 4), (2, 8, 40, 40), (2, 7, 6, 6)]:
        bound["data"] = np.random.default_rng(0).uniform(-1, 1, shape).astype("f")
        values = [bound[name] for name in symbol.list_inputs()]
        got, want = outcome(compiled, values), outcome(nd.CachedOp(symbol), values)
        assert (got is None) == (want is None)
        for ours, fresh in zip(got or (), want or (), strict=True):
            assert_allclose(ours, fresh, rtol=1e-4, atol=1e-4)


def test_a_sum_that_was_fused_may_come_to_broadcast():
    layer = sym.Convolution(sym.var("x"), sym.var("w"), kernel=(1, 1), num_filter=1, no_bias=True)
    function = nd.CachedOp(sym.broadcast_add(layer, sym.var("y")))
    for x, y in [((1, 1, 2, 2),) * 2, ((1, 1, 2, 2), (1, 1, 1, 2)), ((1, 1, 1, 1), (3, 1, 2, 2))]:
        result = function(nd.ones(x), nd.full((1, 1, 1, 1), 2), nd.full(y, 5))
        assert_array_equal(result, np.full(np.broadcast_shapes(x, y), 7))


def test_a_rank_that_follows_the_sizes():
    function = nd.CachedOp(sym.swapaxes(sym.squeeze(sym.var("x")), 0, -1))
    for shape in [(2, 3, 4), (1, 3, 4), (2, 3, 1)]:
        values = np.arange(np.prod(shape), dtype="f").reshape(shape)
        assert_array_equal(function(nd.array(values)), values.squeeze().swapaxes(0, -1))


def test_zeros_take_each_new_batch_size_from_their_reader():
    zeros = sym.zeros((0, 2))
    function = nd.CachedOp(sym.Group([sym.var("x") + zeros, zeros]))
    for rows in (1, 3):
        assert [each.shape for each in function(nd.ones((rows, 2)))] == [(rows, 2)] * 2


def test_many_shapes_need_little_more_memory_than_the_largest():
    symbol = networks.mobilenet_v2(mx)
    executor = symbol.simple_bind(grad_req="null", data=(1, 3, 1, 1))
    weights = [(executor.arg_dict | executor.aux_dict)[name] for name in symbol.list_inputs()[1:]]

    def growth(sides):
        function, before = nd.CachedOp(symbol), used_bytes()
        for side in sides:
            function(nd.ones((1, 3, side, side)), *weights).wait_to_read()
        return used_bytes() - before

    assert growth(range(100, 161)) <= 1.2 * growth([160])


def test_inputs_that_are_named_as_weights_are_prepared_only_when_they_change():
    x, w = sym.var("x"), sym.var("w")
    function = nd.CachedOp(sym.dot(x, sym.exp(w)), {"param_indices": [1], "data_indices": [0]})
    weight = nd.zeros((256, 256))
    before = used_bytes()
    assert function(nd.ones((1, 256)), weight).asnumpy().max() == 256
    assert used_bytes() - before >= 4 * weight.size
    weight[:] = -np.inf
    assert function(nd.ones((2, 256)), weight).asnumpy().max() == 0
    with pytest.raises(mx.MXNetError, match="param_indices names input 2, but there are 2"):
        nd.CachedOp(x + w, {"param_indices": [2]})
