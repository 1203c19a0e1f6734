"""Sparse arrays in iterators, optimizers, stores and modules."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import mx
from mx.ndarray import sparse
from ranks import check, launch, needs_mpi

EXAMPLE = Path(__file__).parents[3] / "examples" / "sparse_linear_model.py"
HUGE = 10**12


def test_libsvm_batches_are_csr(tmp_path):
    (tmp_path / "a").write_text(f"1 {HUGE - 1}:2 3:1\n0\n1 7:5\n")
    settings = {"data_shape": (HUGE,), "batch_size": 2, "round_batch": False}
    batches = [batch.data[0] for batch in mx.io.LibSVMIter(data_libsvm=tmp_path / "a", **settings)]
    assert [(each.data.tolist(), each.indices.tolist(), each.indptr.tolist()) for each in batches] == [
        ([1, 2], [3, HUGE - 1], [0, 2, 2]),
        ([5], [7], [0, 1, 1]),
    ]


@pytest.mark.parametrize("convert", [sparse.array, scipy.sparse.coo_matrix])
def test_an_array_iterator_shuffles_and_pads_csr_rows(convert):
    matrix = scipy.sparse.csr_matrix(([1, 2, 3, 4, 5], [9, 8, 7, 6, 5], range(6)), shape=(5, HUGE))
    labels = []
    for batch in mx.io.NDArrayIter(convert(matrix), np.arange(1, 6), batch_size=2, shuffle=True):
        assert batch.data[0].data.tolist() == batch.label[0].tolist()
        labels += batch.label[0].tolist()
    assert sorted(labels[:5]) == [1, 2, 3, 4, 5]


OPTIMIZERS = [
    ("sgd", {}),
    ("sgd", {"momentum": 0.5}),
    ("sgd", {"momentum": 0.5, "lazy_update": False}),
    ("adam", {}),
    ("adam", {"lazy_update": False}),
    ("adagrad", {"wd": 0}),
    ("ftrl", {}),
    ("rmsprop", {}),
]


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS, ids=str)
def test_optimizers_are_mxnets(mxnet, name, settings, stype):
    def run(mx, name, settings, stype):
        updater = mx.optimizer.get_updater(mx.optimizer.create(name, **{"wd": 0.1, **settings}))
        weights = [mx.nd.ones((4, 2)).tostype(stype), mx.nd.ones(2)]
        for rows in ([0, 2], [1, 2]):
            gradient = mx.nd.sparse.row_sparse_array(([[1, 2], [3, -4]], rows), shape=(4, 2))
            updater([0, 1], [gradient, mx.nd.ones(2)], weights)
        return np.vstack([weight.asnumpy() for weight in weights])

    assert_allclose(run(mx, name, settings, stype), mxnet(run, name, settings, stype), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("name", sorted({*mx.optimizer.Optimizer.opt_registry} - {"sgld", "groupadagrad"}))
def test_a_gradient_with_all_rows_does_what_a_dense_one_does(name):
    results = []
    for weight_type, gradient_type in (("default",) * 2, ("default", "row_sparse"), ("row_sparse",) * 2):
        updater = mx.optimizer.get_updater(mx.optimizer.create(name))
        weight = mx.nd.ones((2, 2)).tostype(weight_type)
        for _ in range(2):
            updater(0, mx.nd.array([[1, 0], [3, -4]]).tostype(gradient_type), weight)
        results.append(weight.asnumpy())
    assert_allclose(results[1:], results[:1] * 2, rtol=1e-5)


def exchanging_rows(kind):
    def rows(numbers, value):
        return mx.nd.sparse.row_sparse_array(([[value, value]] * len(numbers), numbers), shape=(10**12, 2))

    store = mx.kv.create(kind)
    rank, size = store.rank, store.num_workers
    store.init("table", rows(list(range(rank + 1)), 5 + rank))
    store.init("dense", mx.nd.ones((3, 2)))
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    store.push("table", [rows([0, *range(7, 8 + rank)], 1), rows([7], 2)])
    store.push("dense", mx.nd.sparse.row_sparse_array(([[1, 2]], [1]), shape=(3, 2)))
    store.barrier()

    pulled = rows([1], 9)
    store.pull("table", pulled, ignore_sparse=True)
    assert pulled.indices.tolist() == [1]
    store.row_sparse_pull("table", pulled, row_ids=mx.nd.array([7, 0, 7, 3]))
    assert pulled.indices.tolist() == [0, 3, 7]
    assert pulled.data[:, 0].tolist() == [5 - size, 0, -3 * size]
    store.pull("table", pulled)
    assert pulled.indices.tolist() == [0, *range(7, 7 + size)]
    for stype in ("default", "row_sparse"):
        target = mx.nd.ones((3, 2)).tostype(stype)
        store.row_sparse_pull("dense", target, row_ids=mx.nd.array([1, 2]))
        assert target.tolist() == [[0, 0], [1 - size, 1 - 2 * size], [1, 1]]


def test_a_local_store_exchanges_rows():
    exchanging_rows("local")


@needs_mpi
@pytest.mark.parametrize("kind", ["dist_sync", "dist_async"])
def test_ranks_exchange_rows(kind):
    check(exchanging_rows, kind)


def test_a_sparse_sum_replaces_a_dense_value_until_an_updater_needs_it():
    store, pulled, seen = mx.kv.create(), mx.nd.zeros((2, 1)), []
    store.init(0, mx.nd.ones((2, 1)))
    gradient = sparse.row_sparse_array(([[0]], [1]))
    store.pushpull(0, gradient)
    assert gradient.indices.tolist() == [1]
    store._set_updater(lambda _, received, stored: seen.append((received.stype, stored.stype)))
    store.pushpull(0, gradient, out=pulled)
    assert (seen, pulled.tolist()) == ([("row_sparse", "default")], [[0], [0]])


def fitted(features, stypes, **options):
    data = mx.sym.var("data", stype=stypes[0])
    weight = mx.sym.var("weight", shape=(features, 2), stype=stypes[1], init=mx.init.Zero())
    module = mx.mod.Module(mx.sym.SoftmaxOutput(mx.sym.dot(data, weight), name="softmax"))
    matrix = sparse.csr_matrix(([1, 2, 3, 1, 1], [0, 4, 2, 4, 1], [0, 2, 3, 4, 5]), shape=(4, features))
    batches = mx.io.NDArrayIter(matrix, np.array([0, 1, 0, 1]), batch_size=2)
    module.fit(batches, optimizer="adagrad", **{"num_epoch": 3, **options})
    assert module.score(batches, "acc") == [("accuracy", 1)]
    return module.get_params()[0]["weight"]


def test_a_sparse_module_learns_what_a_dense_one_does_and_resumes(tmp_path):
    expected = fitted(5, ("default", "default")).asnumpy()
    assert_allclose(fitted(5, ("csr", "default"), kvstore=mx.kv.create()).asnumpy(), expected, rtol=1e-5)
    fitted(HUGE, ("csr", "row_sparse"), num_epoch=1, checkpoint=tmp_path / "a")
    weight = fitted(HUGE, ("csr", "row_sparse"), checkpoint=tmp_path / "a", resume=True)
    assert weight.indices.tolist() == [0, 1, 2, 4]
    assert_allclose(weight.data.asnumpy(), expected[[0, 1, 2, 4]], rtol=1e-5)


def accuracy_in(output):
    return float(output.partition("Test accuracy ")[2].split()[0])


def test_the_linear_model_learns():
    result = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, check=True)
    assert accuracy_in(result.stdout) > 0.95
    assert "dense copies" not in result.stderr


@needs_mpi
@pytest.mark.parametrize("kind", ["dist_sync", "dist_async"])
def test_the_linear_model_learns_on_two_ranks(kind):
    result = launch([EXAMPLE, f"--kvstore={kind}"])
    assert result.returncode == 0, result.stderr
    assert accuracy_in(result.stdout) > 0.95
