"""Graphs of very many nodes give the right values on a small stack. large_graphs.py shows what they cost."""

import pytest
from large_graphs import GRAPHS, SHAPE, on_small_stack, symbolic_stages, tape_stages

import mx

# The nodes, then the output and the input's gradient for an input of one.
EXPECTED = {
    "chain": (100_000, 100_001, 1),
    "fan": (5_000, 5_000 * 5_001 / 2, 5_000),
    "variables": (5_000, 1, 1),
    "diamonds": (5_000, 1, 1),
    "outputs": (5_000, -5_000, -5_000),
}


@pytest.mark.parametrize("graph", GRAPHS)
def test_every_stage(graph):
    nodes, output, gradient = EXPECTED[graph]
    results = {}
    for stages in (symbolic_stages, tape_stages):
        on_small_stack(lambda stages=stages: list(stages(GRAPHS[graph], nodes, results)))
    assert results == dict.fromkeys(("executor", "CachedOp", "tape"), ([[output] * 2], [[gradient] * 2]))


def test_many_variables_are_replaced_by_name_and_keep_their_shapes():
    variables = {f"v{index}": mx.sym.var(f"w{index}", shape=SHAPE) for index in range(5_000)}
    symbol = mx.sym.add_n(*(mx.sym.sum(mx.sym.var(name)) for name in variables))(**variables)
    executor = mx.simple_bind(symbol).reshape(w0=(2, 1))
    assert executor.forward(w0=[[1], [2]], w4999=[[3, 4]])[0].item() == 10
