"""Attention with large scores runs a block of queries at a time, however it is spelled."""

import numpy as np
import pytest

import mx
from mx import sym

# The scores of one head are larger than any core's cache, and the blocks are of two heights.
QUERIES, KEYS, SIZE = 517, 1030, 3
SHAPES = {
    "q": (4, QUERIES, SIZE),
    "k": (4, KEYS, SIZE),
    "v": (4, KEYS, 2),
    "padding": (2, 1, 1, KEYS),
    "bias": (1, 2, QUERIES, KEYS),
    "lengths": (4, QUERIES),
    "interleaved_q": (QUERIES, 1, 2 * SIZE),
    "interleaved_kv": (KEYS, 1, 4 * SIZE),
}
q, k, v, padding, bias, lengths, interleaved_q, interleaved_kv = map(sym.var, SHAPES)


def attention(weigh):
    return sym.batch_dot(weigh(sym.batch_dot(q, k, transpose_b=True)), v)


def by_head(function):
    return lambda scores: function(scores.reshape((2, 2, QUERIES, KEYS))).reshape((4, QUERIES, KEYS))


def masked(scores):
    is_kept = sym.broadcast_like(padding > 0, scores)
    return sym.broadcast_mul(sym.softmax(sym.where(is_kept, scores, is_kept - 1e18)), padding > 0)


def interleaved():
    scores = sym.contrib.interleaved_matmul_encdec_qk(interleaved_q, interleaved_kv, heads=2)
    return sym.contrib.interleaved_matmul_encdec_valatt(interleaved_kv, sym.softmax(scores), heads=2)


def also_an_output():
    weights = sym.softmax(sym.batch_dot(q, k, transpose_b=True))
    return sym.Group([sym.batch_dot(weights, v), weights.sum(axis=1)])


FUSED = {
    "scaled": attention(lambda scores: sym.softmax(scores / 3, axis=2)),
    "capped": attention(lambda scores: sym.softmax(5 * sym.tanh(scores), temperature=2)),
    "padding": attention(by_head(lambda scores: sym.softmax(sym.broadcast_add(padding, scores)))),
    "learned bias": attention(by_head(lambda scores: sym.softmax(sym.broadcast_add(scores, bias)))),
    "where": attention(by_head(masked)),
    "lengths": attention(lambda scores: sym.softmax(scores, sym.abs(lengths) * 500, use_length=True)),
    "interleaved": interleaved(),
}
LEFT = {
    "down the columns": attention(lambda scores: sym.softmax(scores, axis=1)),
    "also an output": also_an_output(),
}


def run(symbol, grad_req):
    random = np.random.default_rng(0)
    executor = symbol.simple_bind(
        grad_req=grad_req, **{name: SHAPES[name] for name in symbol.list_arguments()}
    )
    for array in executor.arg_arrays:
        array[:] = random.standard_normal(array.shape)
    results = list(executor.forward(grad_req != "null"))
    if grad_req != "null":
        executor.backward([mx.nd.array(random.standard_normal(output.shape)) for output in results])
        results += executor.grad_arrays
    return [array.asnumpy() for array in results], executor.debug_str()


@pytest.mark.parametrize("grad_req", ["null", "write"])
@pytest.mark.parametrize("name", FUSED | LEFT)
def test_blocks_give_the_plain_results(name, grad_req, monkeypatch):
    results, plan = run((FUSED | LEFT)[name], grad_req)
    assert ("_internal_attention" in plan) == (name in FUSED)
    monkeypatch.setenv("MX_DISABLE", "attention")
    for got, want in zip(results, run((FUSED | LEFT)[name], grad_req)[0], strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max())


@pytest.mark.parametrize("grad_req", ["null", "write"])
def test_no_step_holds_all_scores(grad_req):
    assert f"{QUERIES}, {KEYS})" not in run(FUSED["padding"], grad_req)[1].partition("Forward plan:")[2]


def test_sizes_decide_anew_for_each_shape():
    function = mx.nd.CachedOp(FUSED["scaled"])
    for steps in (5, 1100, 7):
        x = mx.nd.random.normal(shape=(1, steps, 2))
        expected = mx.nd.batch_dot(mx.nd.softmax(mx.nd.batch_dot(x, x, transpose_b=True) / 3), x)
        np.testing.assert_allclose(function(x, x, x), expected, atol=1e-5)
