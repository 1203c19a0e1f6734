"""Recording, the tape, and gradients of any order. Those of single operators are in operator_cases."""

import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_int
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mx
from mx import autograd, nd
from mx._abi import lib, result_of

MEGABYTE = 1 << 20


def variable(values, grad_req="write", dtype="float32"):
    array = nd.array(values, dtype=dtype)
    array.attach_grad(grad_req)
    return array


def flags():
    return autograd.is_recording(), autograd.is_training()


def used_megabytes():
    nd.waitall()
    return mx.runtime.memory_statistics().used_bytes / MEGABYTE


def test_scopes_set_the_flags_and_restore_them():
    with autograd.record():
        assert flags() == (True, True)
        with autograd.pause():
            assert flags() == (False, False)
            with autograd.train_mode():
                assert flags() == (False, True)
        with pytest.raises(ZeroDivisionError), autograd.predict_mode():
            1 / (flags() != (True, False))
        assert flags() == (True, True)
    assert flags() == (False, False)
    assert [autograd.set_recording(True), autograd.set_recording(False)] == [False, True]
    assert [autograd.set_training(True), autograd.set_training(False)] == [False, True]


def test_each_thread_has_its_own_flags_and_tape():
    shared, barrier = nd.array([2, 3]), threading.Barrier(3, timeout=60)

    def differentiate(start):
        assert flags() == (False, False)
        x = variable([start, start])
        with autograd.record():
            barrier.wait()
            y = sum(x * x * shared for _ in range(50))
        y.backward()
        return x.grad.asnumpy()

    with autograd.record(), ThreadPoolExecutor(3) as pool:
        assert_array_equal(list(pool.map(differentiate, [1, 2, 3])), np.outer([1, 2, 3], [200, 300]))


def test_marked_variables_follow_their_requests():
    arrays, stores = ([nd.array([value]) for value in values] for values in ((2, 3, 5), (100, 100, 100)))
    autograd.mark_variables(arrays, stores, ["write", "add", "null"])
    for _ in range(2):
        with autograd.record():
            y = arrays[0] * arrays[1] * arrays[2]
        y.backward()
    assert list(map(float, stores)) == [15, 120, 100]
    assert y.grad is None
    with pytest.raises(mx.MXNetError, match="another shape"):
        autograd.mark_variables(arrays[0], nd.zeros(2))


@pytest.mark.parametrize("stop", [nd.NDArray.detach, nd.BlockGrad, autograd.pause()(nd.identity)])
def test_gradients_can_be_stopped(stop):
    x = variable([3])
    with autograd.record():
        y = x * stop(x * x)
    y.backward()
    assert float(x.grad) == 9


def test_backward_makes_the_gradients_that_it_reaches_fresh():
    used, unused = variable([1]), variable([1])

    def states():
        return [result_of(c_int, lib.MXNDArrayGetGradState, array.handle) for array in (used, unused)]

    with autograd.record():
        y = used * 2
    autograd.grad(y, used, retain_graph=True)
    assert states() == [0, 0]
    y.backward()
    assert states() == [1, 0]
    lib.MXNDArraySetGradState(used.handle, 0)
    assert states() == [0, 0]


@pytest.mark.parametrize(
    "select",
    [
        lambda x: x[1],
        lambda x: x[1:][1][2:],
        lambda x: x.reshape((2, 6))[1],
        lambda x: x[::-2, 1::2],
        lambda x: x[[0, 2, 0], [1, 1, 1]],
        lambda x: x.T[None, ..., 2],
    ],
)
def test_gradients_pass_through_views_and_indexing(select):
    positions = np.arange(12).reshape(3, 4)
    x = variable(positions)
    with autograd.record():
        y = select(x) ** 2
    y.backward()
    assert_array_equal(x.grad, 2 * positions * np.bincount(select(positions).ravel(), None, 12).reshape(3, 4))


@pytest.mark.parametrize("key", [slice(1, 3), slice(2, 0, -1), [1, 2]])
def test_gradients_pass_through_assignment(key):
    x, value = variable([1, 2, 3, 4]), variable([5])
    with autograd.record():
        y = x * 2
        y[key] = value
        y[3] = y[3] + value
    y.backward(nd.array([1, 10, 100, 1000]))
    assert_array_equal(x.grad, [2, 0, 0, 2000])
    assert float(value.grad) == 1110


def test_head_gradients():
    x = variable([1, 2])
    with autograd.record():
        a, b, constant = x * 2, x * x, nd.ones(2)
    autograd.backward([a, b, a, constant], [nd.array([10, 20], dtype="float64"), None, None, None])
    assert_array_equal(x.grad, [24, 46])


def test_a_stored_gradient_can_be_the_head_gradient():
    a, b = variable([1]), variable([1])
    a.grad[:] = 5
    with autograd.record():
        y = a * 2 + b
    y.backward(a.grad)
    assert (float(a.grad), float(b.grad)) == (10, 5)


def test_a_head_gradient_of_another_shape_is_refused():
    x = variable(np.ones((2, 3)))
    with autograd.record():
        y = x * 2
    with pytest.raises(mx.MXNetError, match="head gradient 0 has shape"):
        y.backward(nd.ones(1))
    y.backward()
    assert_array_equal(x.grad, np.full((2, 3), 2))


def test_grad_returns_the_chosen_gradients_and_stores_none():
    x, w = variable([2]), variable([5])
    with autograd.record():
        hidden = x * w
        y = hidden * hidden
    assert list(map(float, autograd.grad(y, [w, hidden, w]))) == [40, 20, 40]
    assert float(x.grad) == float(w.grad) == 0


def test_what_cannot_be_differentiated_is_explained():
    x, constant = variable([1]), nd.ones(1)
    with autograd.record():
        y, unrelated = x * constant, constant * 2
    for attempt, message in [
        ((x * 2).backward, "not computed inside"),
        (unrelated.backward, "depends on no variable"),
        (lambda: autograd.grad(y, constant), "no gradient attached"),
        (lambda: autograd.grad(y, variable([1])), "was not used"),
    ]:
        with pytest.raises(mx.MXNetError, match=message):
            attempt()


def test_backward_frees_the_graph_unless_it_is_retained():
    x = variable([3], "add")
    with autograd.record():
        y = x * x
        z = y + 1
    y.backward(retain_graph=True)
    y.backward()
    for head in (y, z):
        with pytest.raises(mx.MXNetError, match="retain_graph"):
            head.backward()
    assert float(x.grad) == 12


def test_derivatives_of_any_order():
    points = np.array([0.3, 1.1])
    x = variable(points, dtype="float64")
    with autograd.record():
        y, polynomial = nd.sin(x) * nd.exp(x), x * x
        for order in range(1, 5):
            y, polynomial = (autograd.grad(head, x, create_graph=True) for head in (y, polynomial))
            assert_allclose(y, ((1 + 1j) ** order * np.exp((1 + 1j) * points)).imag)
            assert_allclose(polynomial, np.polyval(np.polyder([1, 0, 0], order), points))


@pytest.mark.parametrize(
    ("step", "kept"), [(lambda x: x * 2 + 1, 1), (nd.tanh, 10), (lambda x: nd.sin(-x), 11)]
)
def test_the_tape_keeps_only_what_gradients_need(step, kept):
    y = x = variable(np.ones(MEGABYTE // 4))
    before = used_megabytes()
    with autograd.record():
        for _ in range(10):
            y = step(y)
    assert used_megabytes() - before == pytest.approx(kept, abs=0.1)
    autograd.grad(y, x)
    assert used_megabytes() - before == pytest.approx(1, abs=0.1)


def test_backward_frees_the_tape_as_it_passes():
    """A pass that fails at the first step shows what it had freed on its way there."""
    x = variable(np.ones(MEGABYTE // 4))
    before = used_megabytes()
    with autograd.record():
        y = nd.sin(x)
        for _ in range(10):
            y = nd.tanh(y)
    x += 1
    with pytest.raises(mx.MXNetError, match="overwritten"):
        y.backward()
    assert used_megabytes() - before < 2.1


def test_a_dropped_tape_is_freed():
    x = variable(np.ones(MEGABYTE // 4))
    before = used_megabytes()
    with autograd.record():
        slope = autograd.grad(nd.exp(nd.tanh(x[1:])), x, create_graph=True)
    del slope
    assert used_megabytes() - before < 0.1


@pytest.mark.parametrize(
    "write",
    [
        lambda array: array.__iadd__(1),
        lambda array: array.__setitem__(0, 5),
        lambda array: array.detach().__setitem__(slice(None), np.zeros(2)),
        lambda array: nd.ones(2).copyto(array),
    ],
)
def test_writing_to_what_the_tape_needs(write):
    x, factor = variable([1, 2]), nd.array([3, 4])
    with autograd.record():
        y = x * factor
        with pytest.raises(mx.MXNetError, match="while recording"):
            write(factor)
    y.backward(retain_graph=True)
    write(factor)
    with pytest.raises(mx.MXNetError, match="overwritten after it was recorded"):
        y.backward()
    assert_array_equal(x.grad, [3, 4])


def test_writing_to_what_the_tape_does_not_need():
    x = variable([1, 2])
    with autograd.record():
        y = x * 2
        y += x
        y *= 5
        with pytest.raises(mx.MXNetError, match="cannot write to a variable"):
            x += 1
    x += 1
    y.backward()
    assert_array_equal(x.grad, [15, 15])


def test_writes_never_leave_a_view_with_a_wrong_gradient():
    x = variable([1, 2])
    with autograd.record():
        y = x * 2
        view = y[:1]
        for value in (0, x[1]):
            with pytest.raises(mx.MXNetError, match="through a view"):
                view[:] = value
        y *= 3
        for use in (view.exp, view.backward):
            with pytest.raises(mx.MXNetError, match="take the view after the write"):
                use()
        y[:1].backward()
    assert_array_equal(x.grad, [6, 0])


def test_a_view_is_not_forgotten_when_constants_are_written_first():
    x, buffer = variable([1, 2]), nd.zeros((2, 2))
    with autograd.record():
        row = buffer[0]
        buffer[:] = 1
        buffer[0] = x
        with pytest.raises(mx.MXNetError, match="take the view after the write"):
            row.sum()


@pytest.mark.parametrize("is_cleared_first", [False, True])
def test_a_constant_written_through_a_view_leaves_it_a_view(is_cleared_first):
    x, buffer = variable([1, 2]), nd.zeros((2, 2))
    with autograd.record():
        row = buffer[0]
        if is_cleared_first:
            row[:] = 0
        with pytest.raises(mx.MXNetError, match="through a view"):
            row += x
        buffer[0] = x
        with pytest.raises(mx.MXNetError, match="take the view after the write"):
            row.sum()
        with pytest.raises(mx.MXNetError, match="through a view"):
            nd.zeros((2,)).copyto(row)
    assert_array_equal(buffer, [[1, 2], [0, 0]])


def test_no_gradient_flows_through_what_the_host_has_overwritten():
    x, values = variable([1, 2]), np.float32([5, 7])
    with autograd.record():
        y = x + 1
        lib.MXNDArraySyncCopyFromCPU(y.handle, values.ctypes.data, values.size)
        product = y * x
    product.backward()
    assert_array_equal(x.grad, values)


def test_dropout_keeps_its_mask_and_its_mode():
    x = variable(np.ones(200))
    with autograd.record():
        first, second = nd.Dropout(x, p=0.5), nd.Dropout(x, p=0.5)
    assert (first != second).sum() > 50
    for y in (second, first, first):
        assert_array_equal(autograd.grad(y, x, retain_graph=True, train_mode=False), y)


def test_rnn_keeps_its_state_and_its_dropout():
    random = np.random.default_rng(0)
    data, direction = random.normal(size=(2, 4, 2, 3))
    weights, state = nd.array(random.normal(size=192), dtype="float64"), nd.zeros((2, 2, 3), dtype="float64")

    def run(x, seed=1):
        mx.random.seed(seed)
        with autograd.record():
            return nd.RNN(x, weights, state, state, mode="lstm", state_size=3, num_layers=2, p=0.5).sum()

    x = variable(data, dtype="float64")
    y = run(x)
    run(x, seed=2)
    y.backward()
    ahead, behind = (float(run(nd.array(data + h * direction, dtype="float64"))) for h in (1e-6, -1e-6))
    assert np.sum(x.grad.asnumpy() * direction) == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


@pytest.mark.parametrize("runs_backward", [True, False])
def test_a_tape_of_100000_steps(runs_backward):
    y = x = variable([1])
    before = used_megabytes()
    with autograd.record():
        for _ in range(100_000):
            y = nd.abs(y)
    if runs_backward:
        assert float(autograd.grad(y, x)) == 1
    del y
    assert used_megabytes() - before < 0.01


# MXNet 1.9.1 gets the rest wrong, or refuses them.


def test_gradient_of_a_product_with_a_zero():
    x = variable([3, 0, 5])
    with autograd.record():
        y = x.prod()
    assert_array_equal(autograd.grad(y, x), [0, 15, 0])


def test_svm_output_adds_its_gradient():
    x = variable([[0.2, -0.3, 0.5]], "add")
    totals = []
    for _ in range(2):
        with autograd.record():
            y = nd.SVMOutput(x, nd.array([1]))
        y.backward()
        totals.append(x.grad.asnumpy())
    assert_allclose(totals, np.array([[[2.4, -2.6, 3]], [[4.8, -5.2, 6]]]), rtol=1e-6)


def test_second_order_through_two_dense_layers():
    x, w, v = variable([[1]]), variable([[2]]), variable([[3]])
    with autograd.record():
        y = nd.FullyConnected(
            nd.FullyConnected(x, w, num_hidden=1, no_bias=True), v, num_hidden=1, no_bias=True
        )
        slope = autograd.grad(y, x, create_graph=True)
    slope.backward()
    assert [float(array.grad) for array in (x, w, v)] == [0, 3, 2]


def test_second_order_through_common_layers():
    def penalty_and_gradient(values):
        x = variable(values, dtype="float64")
        with autograd.record():
            y = nd.Convolution(x, x[:, :, :2, :2], kernel=(2, 2), num_filter=2, no_bias=True)
            y = nd.Pooling(nd.Activation(y, act_type="tanh"), kernel=(2, 2), pool_type="max").reshape(2, -1)
            y = nd.softmax(nd.broadcast_add(nd.dot(y, y.T), y[:1, :2]))[:, 0]
            penalty = (autograd.grad(y, x, create_graph=True) ** 2).sum()
        return float(penalty), autograd.grad(penalty, x).asnumpy()

    values, direction = np.random.default_rng(0).normal(0, 0.5, (2, 2, 1, 4, 4))
    ahead, behind = (penalty_and_gradient(values + h * direction)[0] for h in (1e-6, -1e-6))
    assert np.sum(penalty_and_gradient(values)[1] * direction) == pytest.approx(
        (ahead - behind) / 2e-6, rel=1e-5
    )


def test_input_gradient_of_resnet_in_predict_mode():
    networks = runpy.run_path(str(Path(__file__).parents[3] / "examples/benchmarks/networks.py"))
    symbol = networks["resnet"](mx, 18, classes=3)
    arguments, _, states = symbol.infer_shape(data=(1, 3, 32, 32))
    shapes = dict(
        zip(symbol.list_arguments() + symbol.list_auxiliary_states(), arguments + states, strict=True)
    )
    mx.random.seed(0)

    def draw(name):
        if name.endswith(("gamma", "var")):
            return nd.random.uniform(0.5, 1.5, shapes[name], dtype="float64")
        return nd.random.uniform(-0.05, 0.05, shapes[name], dtype="float64")

    image, *parameters = map(draw, symbol.list_inputs())
    network, direction = nd.CachedOp(symbol), draw("data")
    image.attach_grad()
    with autograd.record(train_mode=False):
        scores = network(image, *parameters)
    scores.backward(train_mode=False)
    ahead, behind = (float(network(image + h * direction, *parameters).sum()) for h in (1e-5, -1e-5))
    assert float((image.grad * direction).sum()) == pytest.approx((ahead - behind) / 2e-5, rel=1e-4)


def test_a_head_gradient_may_lack_axes_of_one():
    x = mx.nd.ones((2, 1))
    x.attach_grad()
    with mx.autograd.record():
        y = x * 3
    y.backward(mx.nd.array([1, 2]))
    assert x.grad.asnumpy().tolist() == [[3], [6]]


@pytest.mark.parametrize("function", [mx.nd.square, mx.nd.CachedOp(mx.sym.square(mx.sym.var("x")))])
def test_a_write_through_numpy_before_backward_is_noticed(function):
    values = np.ones(2, "float32")
    x = mx.nd.from_dlpack(values)
    x.attach_grad()
    with mx.autograd.record():
        y = function(x)
    y.backward(retain_graph=True)
    assert x.grad.asnumpy().tolist() == [2, 2]
    values[1] = 5
    with pytest.raises(mx.MXNetError, match="overwritten after it was recorded"):
        y.backward()


def test_a_write_through_an_export_that_has_ended_is_noticed():
    x = mx.nd.ones(2)
    x.attach_grad()
    values = np.from_dlpack(x)
    with mx.autograd.record():
        y = mx.nd.square(x)
    values[1] = 5
    del values
    with pytest.raises(mx.MXNetError, match="overwritten after it was recorded"):
        y.backward()


@pytest.mark.parametrize("is_exported_first", [False, True])
@pytest.mark.parametrize("function", [mx.nd.square, mx.nd.CachedOp(mx.sym.square(mx.sym.var("x")))])
def test_an_export_that_is_only_read_leaves_the_tape_valid(function, is_exported_first):
    x = mx.nd.ones(2)
    x.attach_grad()
    capsules = [x.to_dlpack_for_read()] if is_exported_first else []
    with mx.autograd.record():
        y = function(x)
    capsules.append(x.to_dlpack_for_read())
    capsules.clear()
    y.backward()
    assert x.grad.asnumpy().tolist() == [2, 2]


def test_a_pull_that_changes_nothing_leaves_the_tape_valid():
    store, weight = mx.kv.create(), mx.nd.array([3])
    store.init(0, weight)
    weight.attach_grad()
    with mx.autograd.record():
        y = weight * weight
        store.pull(0, weight)
    y.backward(retain_graph=True)
    assert float(weight.grad) == 6
    store.push(0, mx.nd.array([4]))
    store.pull(0, weight)
    assert float(weight) == 4
    with pytest.raises(mx.MXNetError, match="overwritten after it was recorded"):
        y.backward()
