"""Symbols that libmx 0.1 saved with the names of private operators still load, and give the same values."""

import numpy as np
import pytest

import mx
from recorded_graphs import recorded_graphs


@pytest.mark.parametrize("graph", recorded_graphs(), ids=lambda graph: graph.name)
@pytest.mark.parametrize("is_saved_again", [False, True], ids=["as stored", "saved again"])
def test_a_recorded_graph_keeps_its_values(graph, is_saved_again):
    symbol = mx.sym.load_json(graph.load().tojson()) if is_saved_again else graph.load()
    values = graph.values()
    arrays = [mx.nd.array(values[name], dtype=values[name].dtype) for name in symbol.list_inputs()]
    with mx.autograd.pause(train_mode=graph.is_training):
        result = mx.nd.CachedOp(symbol)(*arrays).asnumpy()
    assert (list(result.shape), result.dtype.name) == (graph.shape, graph.dtype)
    if graph.sample is not None:
        sample = result.ravel()[np.linspace(0, result.size - 1, len(graph.sample)).astype(int)]
        tolerance = 2e-3 if graph.dtype == "float16" else 2e-5
        np.testing.assert_allclose(sample, graph.sample, rtol=0, atol=tolerance * np.abs(graph.sample).max())
