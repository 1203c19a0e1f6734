"""DGL's operators, on csr matrices whose values are the ids of edges."""

import numpy as np
import pytest
import scipy.sparse

import mx

contrib = mx.nd.contrib


def random_graph(size):
    """Its first edge has id 0."""
    graph = scipy.sparse.csr_matrix(np.random.default_rng(0).random((size, size)) < 0.3, dtype="int64")
    graph.data = np.arange(graph.nnz)
    return graph


def parts_of(graph):
    return graph.data, graph.indices.astype("int64"), graph.indptr.astype("int64")


def on_mx(graph):
    return mx.nd.sparse.csr_matrix(parts_of(graph), shape=graph.shape, dtype="int64")


def ids(*vertices):
    return mx.nd.array(vertices, dtype="int64")


def edges_of(graph):
    """The id of each (row, column)."""
    if isinstance(graph, mx.nd.NDArray):
        graph.check_format()
        graph = graph.asscipy()
    edges = graph.tocoo()
    return dict(
        zip(zip(edges.row.tolist(), edges.col.tolist(), strict=True), edges.data.tolist(), strict=True)
    )


GRAPH = random_graph(20)
EDGES = edges_of(GRAPH)


def test_what_is_not_random_is_as_in_mxnet(mxnet):
    def results(mx, parts):
        contrib = mx.nd.contrib
        graph = mx.nd.sparse.csr_matrix(parts, shape=(20, 20), dtype="int64")
        lists = [mx.nd.array(each, dtype="int64") for each in ([0, 1, 2, 5, 9, 19], [3, 4])]
        sample = contrib.dgl_csr_neighbor_uniform_sample(
            graph, lists[1], num_args=2, num_hops=2, num_neighbor=20, max_num_vertices=30
        )
        size = int(sample[0].asnumpy()[-1])
        graphs = [
            contrib.dgl_adjacency(graph),
            *contrib.dgl_subgraph(graph, *lists, return_mapping=True),
            sample[1],
            contrib.dgl_graph_compact(sample[1], sample[0], graph_sizes=size, return_mapping=False),
        ]
        return [sample[0].asnumpy()[:size].tolist(), sample[2].asnumpy()[:size].tolist()] + [
            (each.shape, np.dtype(each.dtype).name, part.asnumpy().tolist())
            for each in graphs
            for part in (each.data, each.indices, each.indptr)
        ]

    assert results(mx, parts_of(GRAPH)) == mxnet(results, parts_of(GRAPH))


def test_a_subgraph_takes_vertices_in_any_order():
    vertices = [7, 0, 19, 2, 1, 3]
    renumbered, mapping = contrib.dgl_subgraph(on_mx(GRAPH), ids(*vertices), return_mapping=True)
    expected = {
        (vertices.index(u), vertices.index(v)): edge
        for (u, v), edge in EDGES.items()
        if {u, v} <= {*vertices}
    }
    assert 0 in expected.values()
    assert edges_of(mapping) == expected
    assert edges_of(renumbered) == {pair: edge for edge, pair in enumerate(sorted(expected))}


@pytest.mark.parametrize("most", [3, 6, 25])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_samples_are_parts_of_the_graph_and_can_be_compacted(is_weighted, most):
    weights = [mx.nd.arange(1, 21)] * is_weighted
    draw = getattr(contrib, f"dgl_csr_neighbor_{'non_' * is_weighted}uniform_sample")
    seeds = [[4, 9, 4], [11]]
    outputs = draw(on_mx(GRAPH), *weights, *(ids(*each) for each in seeds), num_hops=2, max_num_vertices=most)
    for index, own_seeds in enumerate(seeds):
        listed, graph, *_, hops = own = outputs[index::2]
        *padded, size = listed.asnumpy().tolist()
        vertices, edges = padded[:size], edges_of(graph)
        assert padded == sorted({*vertices}) + [-1] * (most - size)
        assert edges
        assert all(EDGES[vertices[row], column] == edge for (row, column), edge in edges.items())
        hops = dict(zip(vertices, hops.asnumpy().tolist(), strict=False))
        assert {vertex for vertex in vertices if hops[vertex] == 0} == {*own_seeds}
        for place, vertex in enumerate(vertices):
            assert sum(row == place for row, _ in edges) <= (2 if hops[vertex] < 2 else 0)
            sources = [hops[vertices[row]] for row, column in edges if column == vertex]
            assert vertex in own_seeds or hops[vertex] == min(sources) + 1
        if is_weighted:
            assert own[2].asnumpy().tolist() == [vertex + 1 for vertex in padded]
        mapping = contrib.dgl_graph_compact(graph, listed, graph_sizes=size, return_mapping=True)[1]
        assert edges_of(mapping) == {(row, vertices.index(v)): edge for (row, v), edge in edges.items()}


def test_neighbours_are_drawn_evenly_or_by_weight_and_follow_the_seed():
    star = on_mx(scipy.sparse.csr_matrix(np.eye(5, 1, dtype="int64") * np.arange(5)))
    seeds, options = [ids(0)] * 1000, {"num_neighbor": 1, "max_num_vertices": 2}

    def shares(draw, *weights):
        mx.random.seed(1)
        drawn = mx.nd.stack(*draw(star, *weights, *seeds, **options)[:1000]).asnumpy()[:, 1]
        return np.bincount(drawn, minlength=5) / 1000

    even = shares(contrib.dgl_csr_neighbor_uniform_sample)
    np.testing.assert_allclose(even, [0, 0.25, 0.25, 0.25, 0.25], atol=0.05)
    np.testing.assert_array_equal(even, shares(contrib.dgl_csr_neighbor_uniform_sample))
    weighted = shares(contrib.dgl_csr_neighbor_non_uniform_sample, mx.nd.array([9, 0, 1, 3, 6]))
    np.testing.assert_allclose(weighted, [0, 0, 0.1, 0.3, 0.6], atol=0.05)
    assert weighted[1] == 0


def test_a_symbol_may_use_them():
    adjacency = mx.sym.contrib.dgl_adjacency(mx.sym.var("graph"))
    degrees = mx.sym.dot(adjacency, mx.sym.ones((20, 1))).bind(args=[on_mx(GRAPH)]).forward()[0]
    np.testing.assert_array_equal(degrees.asnumpy()[:, 0], np.diff(GRAPH.indptr))


def subgraph(*vertices):
    return lambda graph: contrib.dgl_subgraph(graph, ids(*vertices), return_mapping=False)


def compact(*listed, size=2):
    return lambda graph: contrib.dgl_graph_compact(
        graph, ids(*listed), graph_sizes=size, return_mapping=False
    )


def sample(*seeds, weight=1):
    weights = mx.nd.ones(20) * weight
    draw = contrib.dgl_csr_neighbor_non_uniform_sample
    return lambda graph: draw(graph, weights, ids(*seeds), max_num_vertices=2)[0]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (subgraph(20), "vertex 20 is out of range"),
        (subgraph(1, 1), "vertex 1 is listed twice"),
        (lambda graph: subgraph(1)(graph[:4]), "must be square"),
        (compact(0, 1, 3), "ends in the count 3"),
        (compact(0, 1, 2), "which is not listed"),
        (compact(0, 2), "cannot hold 2 vertices"),
        (compact(0, 1, 2, size=(2, 2)), "there are 2 inputs"),
        (sample(-1), "vertex -1 is out of range"),
        (sample(0, 1, 2), "3 seeds, but max_num_vertices is 2"),
        (sample(0, weight=-1), "probability holds -1"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        call(on_mx(GRAPH)).asnumpy()
