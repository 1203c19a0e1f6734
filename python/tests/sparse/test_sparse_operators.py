"""Operators on sparse arrays: against their dense forms, MXNet and SciPy; eagerly and in graphs."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import mx
from mx import autograd, nd
from mx.ndarray import sparse

STYPES = {"d": "default", "r": "row_sparse", "c": "csr"}
PAIRS = " ".join(a + b for a in "drc" for b in "drc")
#: A dense array with so many rows would take terabytes, so whatever works on it follows the stored entries.
HUGE = 10**12


def draw(shape, seed):
    random = np.random.default_rng(seed)
    rows = (np.arange(shape[0]) + seed) % 3 > 0
    mask = (random.random(shape) < 0.6) * rows.reshape(-1, *[1] * (len(shape) - 1))
    return (random.uniform(0.1, 0.9, shape) * mask).astype("float32")


UNARY = """abs relu negative sign round rint ceil floor trunc fix square sqrt cbrt log1p expm1 sin tan arcsin
arctan sinh tanh arcsinh arctanh degrees radians identity BlockGrad make_loss zeros_like ones_like sigmoid exp
cos erf transpose norm sum mean"""
#: An expression in `f`, the operators, and `a` and `b`, which are 6 x 6; and the storage types of those two.
USES = [
    *((f"f.{name}(a)", "r c") for name in UNARY.split()),
    *((f"a {sign} {number}", "r c") for sign in ("+", "-", "*", ">", "<=", "!=") for number in (0, 0.5)),
    *((text, "r c") for text in ("a / 4", "2 * a", "1 - a", "-a", "f.clip(a, -1, 0.5)")),
    *((f"f.elemwise_{name}(a, b)", PAIRS) for name in ("add", "sub", "mul")),
    *((f"f.broadcast_{name}(a, b)", "cd dc rd rr") for name in ("add", "sub", "mul")),
    *(
        (f"f.broadcast_{name}(a, f.sum(b, axis={axis}, keepdims=True) + 1)", "cd")
        for name in ("mul", "div")
        for axis in (0, 1)
    ),
    ("f.broadcast_mul(a, f.sum(b, axis=0))", "cd rd"),
    ("f._internal._maximum(a, b)", "rr cc rd"),
    ("f.add_n(a, b, a)", "rr dr rd"),
    ("f.dot(a, b)", PAIRS),
    ("f.dot(a, b, transpose_a=True)", "cd cr dc rd"),
    ("f.dot(a, b, transpose_b=True)", "cd dc cr"),
    ("f.dot(a, b, forward_stype='default')", "dc"),
    ("f.dot(a, b, transpose_a=True, forward_stype='default')", "cd"),
    ("f.dot(a, f.sum(b, axis=1))", "cd"),
    ("f.FullyConnected(a, b, f.sum(b, axis=0), num_hidden=6)", "cd dd"),
    *((f"f.{name}(a, axis={axis})", "r c") for name in ("sum", "mean", "norm") for axis in (0, 1)),
    ("f.norm(a, ord=1, axis=1, keepdims=True)", "r c"),
    *(
        (f"f._internal._square_sum(a, axis={axis}, keepdims={keeps})", "r")
        for axis in (0, 1)
        for keeps in (0, 1)
    ),
    ("f.slice(a, begin=(1, 2), end=(5, 5))", "r c"),
    ("f.take(a, f.arange(-2, 9, 2), mode='wrap')", "r c"),
    ("f.concat(a, b, dim=0)", "cc rr cd"),
    ("f.concat(a, b, dim=1)", "cc"),
    ("f.where(a, b, -b)", "cd"),
    ("f.sparse.retain(a, f.arange(1, 4))", "r"),
    ("f.Embedding(f.arange(6, repeat=2), a, input_dim=6, output_dim=6, sparse_grad=True)", "d r"),
    *((f"f.cast_storage(a, stype='{stype}')", "d r c") for stype in ("default", "row_sparse", "csr")),
]
CASES = [(text, kinds) for text, all_kinds in USES for kinds in all_kinds.split()]


def operands(kinds, is_sparse=True):
    return {
        name: nd.array(draw((6, 6), seed)).tostype(STYPES[kind] if is_sparse else "default")
        for seed, (name, kind) in enumerate(zip("ab", kinds, strict=False))
    }


def with_gradients(function, arrays):
    """The result, and the gradient of each input."""
    for array in arrays.values():
        array.attach_grad(stype="default")
    with autograd.record():
        result = function(**arrays)
    result.backward(nd.array(draw(result.shape, 7) + 1))
    return [result, *(array.grad for array in arrays.values())]


def assert_close(arrays, expected):
    for got, want in zip(arrays, expected, strict=True):
        assert_allclose(got.asnumpy(), want.asnumpy(), rtol=1e-5, atol=1e-6)


def test_results_and_their_storage_types_are_mxnets(mxnet):
    def run(mx, cases, values):
        stypes = {"d": "default", "r": "row_sparse", "c": "csr"}
        results = []
        for text, kinds in cases:
            arrays = {
                name: mx.nd.array(v).tostype(stypes[kind])
                for name, v, kind in zip("ab", values, kinds, strict=False)
            }
            result = eval(text, {"f": mx.nd, **arrays})
            results.append((type(result).__name__, result.asnumpy()))
        return results

    lacking = [
        ("f.dot(a, f.sum(b, axis=1))", "cd"),
        ("f.cast_storage(a, stype='row_sparse')", "c"),
        ("f.cast_storage(a, stype='csr')", "r"),
    ]
    cases = [case for case in CASES if case not in lacking]
    values = [draw((6, 6), seed) for seed in range(2)]
    different = []
    for case, ours, theirs in zip(cases, run(mx, cases, values), mxnet(run, cases, values), strict=True):
        if ours[0] != theirs[0] or not np.allclose(ours[1], theirs[1], rtol=1e-5, atol=1e-6):
            different.append((*case, ours[0], theirs[0]))
    assert different == []


@pytest.mark.parametrize(("text", "kinds"), CASES)
def test_values_and_gradients_are_those_of_dense_arrays(text, kinds):
    def eagerly(**arrays):
        return eval(text, {"f": nd, **arrays})

    expected = with_gradients(eagerly, operands(kinds, False))
    eager = with_gradients(eagerly, operands(kinds))
    assert_close(eager, expected)
    if eager[0].stype != "default":
        eager[0].check_format()

    symbol = eval(text, {"f": mx.sym, "a": mx.sym.var("a"), "b": mx.sym.var("b")})
    cached = nd.CachedOp(symbol)
    called = with_gradients(lambda **arrays: cached(*map(arrays.get, symbol.list_inputs())), operands(kinds))
    assert_close(called, expected)

    arrays = operands(kinds)
    stypes = {name: array.stype for name, array in arrays.items()}
    executor = symbol.simple_bind(stype_dict=stypes, **dict.fromkeys(arrays, (6, 6)))
    (output,) = executor.forward(True, **arrays)
    executor.backward(nd.array(draw(output.shape, 7) + 1))
    assert_close([output, *map(executor.grad_dict.get, arrays)], expected)
    assert called[0].stype == eager[0].stype


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int32"])
@pytest.mark.parametrize("width", [1, 3, 37])
def test_products_are_scipys(dtype, width):
    random = np.random.default_rng(width)
    matrix = scipy.sparse.random(300, 5000, density=0.002, format="csr", rng=random)
    matrix.data = np.ceil(3 * matrix.data)
    ours = sparse.array(matrix).astype(dtype)
    for transposes, theirs in ((False, matrix), (True, matrix.T)):
        factor = np.rint(4 * draw((theirs.shape[1], width), 1))
        for stype in ("default", "row_sparse"):
            product = nd.dot(ours, nd.array(factor, dtype=dtype).tostype(stype), transpose_a=transposes)
            np.testing.assert_array_equal(product.asnumpy(), (theirs @ factor).astype(dtype), strict=True)
    assert product.indices.tolist() == np.unique(matrix.indices).tolist()


def test_operators_on_what_is_stored():
    matrix = sparse.csr_matrix(([0, 2, 4], [1, 0, 2], [0, 1, 3]))
    rows = sparse.row_sparse_array(([[0, 4]], [1]))
    counts = [nd.contrib.getnnz(matrix, axis=axis).tolist() for axis in (None, 0, 1)]
    assert counts == [[3], [1, 1, 1], [1, 2]]
    assert nd.contrib.edge_id(matrix, nd.array([0, 0, 1]), nd.array([0, 1, 2])).tolist() == [-1, 0, 4]
    assert nd._internal._scatter_plus_scalar(matrix, scalar=1).tolist() == [[0, 1, 0], [3, 0, 5]]
    assert nd._internal._scatter_minus_scalar(rows, scalar=1).tolist() == [[0, 0], [-1, 3]]
    assert nd._internal._scatter_elemwise_div(rows, nd.array([[0, 0], [1, 2]])).tolist() == [[0, 0], [0, 2]]
    assert rows.retain(nd.array([1, 0, 1])).indices.tolist() == [0, 1]


UPDATES = {
    "sgd_update": (0, {"wd": 0.1}),
    "sgd_mom_update": (1, {"wd": 0.1, "momentum": 0.5, "clip_gradient": 0.5}),
    "adam_update": (2, {"wd": 0.1, "rescale_grad": 2}),
    "ftrl_update": (2, {"wd": 0.1}),
    "adagrad_update": (1, {}),
}


@pytest.mark.parametrize("name", UPDATES)
def test_updates_are_mxnets(mxnet, name):
    def run(mx, name, state_count, settings, gradients):
        results = []
        modes = [{"lazy_update": True}, {"lazy_update": False}] if name[:4] in ("sgd_", "adam") else [{}]
        for stype in ("default", "row_sparse"):
            for mode in modes:
                if (name, stype, mode) == ("adam_update", "row_sparse", {"lazy_update": False}):
                    continue  # MXNet fails on states that store nothing yet
                weight = mx.nd.ones((6, 3)).tostype(stype)
                states = [mx.nd.zeros((6, 3), stype=stype) for _ in range(state_count)]
                for gradient in gradients:
                    rows = mx.nd.array(gradient).tostype("row_sparse")
                    getattr(mx.nd.sparse, name)(weight, rows, *states, lr=0.1, **settings, **mode, out=weight)
                results += [array.asnumpy() for array in (weight, *states)]
        return results

    arguments = (name, *UPDATES[name], [draw((6, 3), seed) for seed in range(3)])
    assert_allclose(run(mx, *arguments), mxnet(run, *arguments), rtol=1e-5, atol=1e-6)


def test_a_lazy_update_without_out_leaves_the_weight():
    weight, rows = nd.ones((2, 2)), sparse.row_sparse_array(([[1, 2]], [1]))
    assert nd.sgd_update(weight, rows, lr=1, wd=1).tolist() == [[1, 1], [-1, -2]]
    assert weight.tolist() == [[1, 1], [1, 1]]


def wide_matrix():
    return sparse.csr_matrix(([1, 2, 3], [5, HUGE - 1, 5], [0, 2, 3]), shape=(2, HUGE))


def long_weight():
    return sparse.row_sparse_array(([[1, 10], [2, 20]], [5, 77]), shape=(HUGE, 2))


def test_eager_work_follows_the_stored_entries():
    data, weight = wide_matrix(), long_weight()
    data = nd.concat(data[1:], nd.take(data, nd.array([0])), dim=0)[::-1].astype("float64")
    data = nd.sqrt(nd.cast(data * data, "float32")) + nd.zeros_like(wide_matrix())
    assert (nd.sum(data, axis=1).tolist(), nd.norm(data, ord=1).item()) == ([3, 3], 6)
    weight.attach_grad("add")
    for _ in range(2):
        with autograd.record():
            looked_up = nd.contrib.SparseEmbedding(nd.array([77, 9]), weight, input_dim=HUGE, output_dim=2)
            loss = (nd.dot(data, weight) + looked_up).sum() + nd._internal._square_sum(weight)
        loss.backward()
    assert weight.grad.indices.tolist() == [5, 9, 77, HUGE - 1]
    assert weight.grad.data.tolist() == [[12, 48], [2, 2], [10, 82], [4, 4]]
    momentum = nd.zeros_like(weight)
    nd.sgd_mom_update(weight, weight.grad, momentum, lr=1, momentum=0.5, out=weight)
    assert weight.data.tolist() == [[-11, -38], [-2, -2], [-8, -62], [-4, -4]]


def test_graphs_follow_the_stored_entries():
    weight = mx.sym.var("w", shape=(HUGE, 2), stype="row_sparse")
    data = mx.sym.var("x", stype="csr")
    symbol = mx.sym.dot(data, weight) + mx.sym.dot(2 * data, weight)
    executor = mx.simple_bind(symbol, x=(2, HUGE))
    executor.forward(True, x=wide_matrix(), w=long_weight())
    executor.backward(nd.ones((2, 2)))
    weight = long_weight()
    weight.attach_grad()
    with autograd.record():
        result = nd.CachedOp(symbol)(wide_matrix(), weight)
    for output, gradient in (
        (executor.outputs[0], executor.grad_dict["w"]),
        (result, autograd.grad(result, weight)),
    ):
        assert output.tolist() == [[3, 30], [9, 90]]
        assert (gradient.indices.tolist(), gradient.data.tolist()) == ([5, HUGE - 1], [[12, 12], [6, 6]])
    (row,) = executor.reshape(x=(1, HUGE)).forward(x=wide_matrix()[1:2])
    assert row.tolist() == [[9, 90]]


def test_a_reshaped_executor_keeps_its_storage_types():
    executor = mx.simple_bind(mx.sym.relu(mx.sym.var("x", stype="csr")), x=(2, 2)).reshape(x=(1, 2))
    (output,) = executor.forward(x=scipy.sparse.csr_matrix([[0, 3]]))
    assert (output.stype, output.tolist()) == ("csr", [[0, 3]])


def test_sparse_grad_gives_a_dense_table_a_row_sparse_gradient():
    symbol = mx.sym.Embedding(mx.sym.var("x"), mx.sym.var("w"), input_dim=9, output_dim=1, sparse_grad=True)
    rows, table = nd.array([7, 2, 7]), nd.ones((9, 1))
    executor = mx.simple_bind(symbol, x=(3,))
    executor.forward(True, x=rows)
    executor.backward(nd.array([[1], [0], [2]]))
    table.attach_grad(stype="row_sparse")
    with autograd.record():
        result = nd.CachedOp(symbol)(rows, table)
    result.backward(nd.array([[1], [0], [2]]))
    for gradient in (executor.grad_dict["w"], table.grad):
        assert (gradient.indices.tolist(), gradient.data.tolist()) == ([2, 7], [[0], [3]])


@pytest.mark.parametrize(("setting", "messages"), [("1", 2), ("0", 0)])
def test_each_fallback_is_reported_once(setting, messages):
    code = """import mx
x = mx.nd.ones((2, 2)).tostype("csr")
for _ in range(3):
    mx.nd.exp(x), mx.nd.softmax(x), mx.nd.dot(x, mx.nd.ones((2, 2))), x.asnumpy(), x * 2
    mx.nd.ones((2, 2))[:] = x
    mx.init.Xavier()("weight", x)"""
    environment = {**os.environ, "MXNET_STORAGE_FALLBACK_LOG_VERBOSE": setting}
    log = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, check=True
    ).stderr
    assert len(log.splitlines()) == log.count(b"has no kernel for storage types (csr)") == messages


@pytest.mark.parametrize(("constant", "stype"), [(0, "csr"), (1, "default")])
def test_quadratic_keeps_csr_without_a_constant_and_has_a_gradient_at_zeros(constant, stype):
    values = np.array([[0, 2], [-1, 0]])
    x = mx.nd.array(values).tostype("csr")
    x.attach_grad(stype="default")
    with mx.autograd.record():
        y = mx.nd.contrib.quadratic(x, a=2, b=3, c=constant)
    y.backward()
    assert y.stype == stype
    np.testing.assert_array_equal(y.asnumpy(), 2 * values**2 + 3 * values + constant)
    np.testing.assert_array_equal(x.grad.asnumpy(), 4 * values + 3)
