"""Symbols called as functions, and the size of the engine's tasks."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mx
from mx import autograd, nd, sym
from pool import used_bytes

NAMES = ("data", "kernel", "gamma", "beta", "mean", "var", "weight")


def network(F, data, kernel, gamma, beta, mean, var, weight):
    x = F.Convolution(data, kernel, kernel=(3, 3), num_filter=4, no_bias=True)
    x = F.tanh(F.BatchNorm(x, gamma, beta, mean, var, fix_gamma=False))
    x = F.Pooling(x, global_pool=True, pool_type="avg")
    return F.FullyConnected(x, weight, num_hidden=3, no_bias=True)


def eager(*inputs):
    return network(nd, *inputs)


SYMBOL = network(sym, *map(sym.var, NAMES))
X, Y = sym.var("x"), sym.var("y")


def draw(batch=2, side=5, dtype="float32"):
    random = np.random.default_rng(batch)
    shapes = [(batch, 2, side, side), (4, 2, 3, 3), 4, 4, 4, 4, (3, 4)]
    arrays = [nd.array(random.uniform(-1, 1, shape), dtype=dtype) for shape in shapes]
    arrays[NAMES.index("var")] += 2
    return arrays


def trainable(arrays):
    chosen = [array for name, array in zip(NAMES, arrays, strict=True) if name not in ("mean", "var")]
    for array in chosen:
        array.attach_grad()
    return chosen


def assert_all_close(actual, expected):
    for got, want in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert_allclose(got, want, rtol=1e-3, atol=2e-5)


def test_equals_eager_and_the_executor_as_shapes_and_dtypes_change():
    function = nd.CachedOp(SYMBOL)
    for signature in [(2, 5, "float32"), (1, 8, "float32"), (2, 5, "float64"), (2, 5, "float32")]:
        inputs = draw(*signature)
        by_name = dict(zip(NAMES, inputs, strict=True))
        executor = mx.bind(SYMBOL, args=by_name, aux_states=by_name)
        assert_all_close([function(*inputs)] * 2, [eager(*inputs), *executor.forward()])


def test_results_belong_to_the_caller():
    function, x = nd.CachedOp(sym.Group([X, *[X * 2] * 2, X.reshape((1, 1))])), nd.ones(1)
    first, second = function(x), function(x + 1)
    for index, result in enumerate(first):
        result += 10 * index + 10
    assert list(map(float, [x, *first, *second])) == [1, 11, 22, 32, 41, 2, 4, 4, 2]


def test_memory_levels_off_as_shapes_keep_changing():
    function = nd.CachedOp(sym.dot(sym.exp(X), sym.sin(X), transpose_a=True))
    before = used_bytes()
    for rows in range(4096, 4096 + 300):
        function(nd.ones((rows, 4)))
    assert used_bytes() - before < 40 * 2 * 4400 * 4 * 4
    del function
    assert used_bytes() <= before


@pytest.mark.parametrize("is_training", [True, False])
@pytest.mark.parametrize("order", [1, 2])
def test_several_recorded_calls_give_the_eager_gradients_and_statistics(is_training, order):
    def run(function):
        inputs = draw()
        variables = trainable(inputs)
        with autograd.record(is_training):
            batches = [inputs[0], inputs[0] ** 2, inputs[0][:, :, 1:]]
            loss = sum((function(batch, *inputs[1:]) ** 2).sum() for batch in batches)
            if order == 2:
                loss = (autograd.grad(loss, inputs[0], create_graph=True) ** 2).sum()
        function(*draw())
        first = autograd.grad(loss, variables, retain_graph=True)
        loss.backward()
        return [loss, *inputs, *first, *(variable.grad for variable in variables)]

    assert_all_close(run(nd.CachedOp(SYMBOL)), run(eager))


def test_gradients_with_unused_outputs_and_a_repeated_input():
    function, x = nd.CachedOp(sym.Group([X * Y, X + 1, Y])), nd.array([3])
    x.attach_grad()
    with autograd.record():
        outputs = function(x, x)
    assert [float(autograd.grad(output, x, retain_graph=True)) for output in outputs] == [6, 1, 1]


def steep_heads(F, x, y):
    """Where x is 0, each output but the first two has an infinite or undefined slope."""
    shared = F.tanh(x) * y
    halves = F.split(F.concat(shared, x, dim=1), num_outputs=2)
    return [2 * shared, halves[0] + 1, F.sqrt(shared), F.log(halves[1]) * 0 + x, F.sqrt(x * y), y / x]


@pytest.mark.parametrize("rows", [1, 200_000])
@pytest.mark.parametrize("used", [[0], [1], [0, 1], [0, 2], [5], [1, 3, 4]])
def test_an_unused_output_stays_out_of_the_gradient(rows, used):
    def gradients(function):
        x, y = nd.tile(nd.array([[0, 1]]), (rows, 1)), nd.full((rows, 2), 3)
        x.attach_grad()
        y.attach_grad()
        with autograd.record():
            outputs = function(x, y)
        autograd.backward([outputs[index] for index in used])
        return np.stack([x.grad.asnumpy(), y.grad.asnumpy()])

    compiled = gradients(nd.CachedOp(sym.Group(steep_heads(sym, X, Y))))
    assert_allclose(compiled, gradients(lambda x, y: steep_heads(nd, x, y)), rtol=1e-5)
    assert np.isfinite(compiled).all() == (max(used) < 2)


def test_a_loss_layer_counts_beside_unused_outputs():
    function = nd.CachedOp(sym.Group([X * 5, sym.sqrt(X), sym.MakeLoss(X * 2), sym.sqrt(Y)]))
    x, y = nd.zeros(1), nd.zeros(1)
    x.attach_grad()
    y.attach_grad()
    with autograd.record():
        outputs = function(x, y)
    outputs[0].backward()
    assert [float(x.grad), float(y.grad)] == [7, 0]


def test_a_loss_layer_starts_its_own_gradient():
    function, x = nd.CachedOp(sym.LinearRegressionOutput(X, Y)), nd.array([[3]])
    x.attach_grad()
    with autograd.record():
        y = function(x, nd.array([[1]]))
    assert float(autograd.grad(y, x)) == 2


def test_dropout_follows_the_mode_and_each_call_keeps_its_mask():
    function, x = nd.CachedOp(sym.Dropout(X, p=0.5)), nd.ones(200)
    assert_array_equal(function(x), x)
    x.attach_grad()
    with autograd.record():
        first, second = function(x), function(x)
    assert (first != second).sum() > 50
    for y in (first, second):
        assert_array_equal(autograd.grad(y, x, retain_graph=True), y)
    with pytest.raises(mx.MXNetError, match="is random"):
        autograd.grad(first, x, create_graph=True)


def test_weights_may_change_between_calls():
    function, inputs = nd.CachedOp(SYMBOL), draw()
    for index in range(len(inputs)):
        function(*inputs)
        inputs[index][:1] *= 2
        assert_all_close([function(*inputs)], [eager(*inputs)])
        inputs[index] = inputs[index] + 1
        assert_all_close([function(*inputs)], [eager(*inputs)])


def test_a_weight_that_changes_before_backward_is_noticed():
    function, x, y = nd.CachedOp(X * Y), nd.ones(2), nd.ones(2)
    x.attach_grad()
    with autograd.record():
        product = function(x, y)
        with pytest.raises(mx.MXNetError, match="while recording"):
            y += 1
    y += 1
    with pytest.raises(mx.MXNetError, match="overwritten"):
        product.backward()


def test_out_may_be_the_inputs_and_passes_gradients():
    function, x, y = nd.CachedOp(sym.Group([X + Y, X - Y])), nd.array([5]), nd.array([2])
    function(x, y, out=[x, y])
    assert (float(x), float(y)) == (7, 3)
    y.attach_grad()
    targets = [nd.zeros(1), nd.zeros(1)]
    with autograd.record():
        assert function(x, y, out=targets) is targets
    assert float(autograd.grad(targets[1], y)) == -1


def test_many_threads_call_one_function():
    def run(function, batch):
        inputs = draw(batch)
        variables = trainable(inputs)
        with autograd.record():
            y = function(*inputs) ** 2
        return [function(*inputs), *autograd.grad(y, variables)]

    function, batches = nd.CachedOp(SYMBOL), [2, 3, 4] * 20
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(run, [function] * len(batches), batches))
    for batch, result in zip(batches, results, strict=True):
        assert_all_close(result, run(eager, batch))


def test_flags_are_hints():
    flags = {"static_alloc": True, "static_shape": True, "inline_limit": 2, "data_indices": [0]}
    assert_all_close([nd.CachedOp(SYMBOL, flags)(*draw())], [eager(*draw())])
    with pytest.raises(mx.MXNetError, match="static_aloc"):
        nd.CachedOp(SYMBOL, {"static_aloc": True})


def test_bad_calls_are_explained_and_do_no_harm():
    function, x = nd.CachedOp(sym.elemwise_add(X, Y, name="total")), nd.ones(2)
    for inputs, out, message in [
        ([x], None, r"takes 2 inputs \(x, y\), but got 1"),
        ([x, nd.ones(3)], None, "total"),
        ([x, x.astype("int32")], None, "total"),
        ([x, None], None, "inputs"),
        ([x, x], [x, x], "1 outputs, but got 2"),
        ([x, x], nd.ones(3), "shape"),
    ]:
        with pytest.raises(mx.MXNetError, match=message):
            function(*inputs, out=out)
    assert_array_equal(function(x, x), [2, 2])


def train_once():
    """The results of an executor and of a CachedOp, and the executor's steps and tasks in each pass."""
    by_name = dict(zip(NAMES, draw(), strict=True))
    gradients = {name: nd.zeros_like(array) for name, array in by_name.items()}
    executor = mx.bind(SYMBOL, args=by_name, args_grad=gradients, aux_states=by_name)
    executor.forward(is_train=True)
    executor.backward(nd.ones((2, 3)))
    inputs = draw()
    variables = trainable(inputs)
    with autograd.record():
        y = nd.CachedOp(SYMBOL)(*inputs)
    plan = executor.debug_str()
    steps = [part.count(" -> ") for part in plan.split("Backward plan:")]
    tasks = list(map(int, re.search(r"Engine tasks: (\d+) forward, (\d+) backward", plan).groups()))
    return [*executor.outputs, *executor.grad_arrays, y, *autograd.grad(y, variables)], steps, tasks


@pytest.mark.parametrize(
    ("bulk_size", "environment", "bound"),
    [
        (1, {}, 1),
        (3, {"MXNET_EXEC_BULK_EXEC_MAX_NODE_TRAIN": "2"}, 3),
        (0, {"MXNET_EXEC_BULK_EXEC_MAX_NODE_TRAIN": "2"}, 2),
        (0, {"MXNET_EXEC_BULK_EXEC_TRAIN": "0"}, 1),
    ],
)
def test_bulk_sizes_bound_the_tasks_and_change_no_result(bulk_size, environment, bound, monkeypatch):
    expected, _, tasks = train_once()
    assert tasks == [1, 1]
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with mx.engine.bulk(bulk_size):
        results, steps, tasks = train_once()
    assert tasks == [-(-count // bound) for count in steps]
    for got, want in zip(results, expected, strict=True):
        assert_array_equal(got, want)


def test_bulk_sizes_change_no_random_number():
    function, x = nd.CachedOp(sym.Dropout(sym.Dropout(X) + 1)), nd.ones(100)
    results = []
    for size in (0, 1):
        mx.random.seed(3)
        with mx.engine.bulk(size), autograd.train_mode():
            results.append([function(x).asnumpy(), function(x).asnumpy()])
    assert_array_equal(*results)


def test_the_bulk_size_is_per_thread_and_not_negative():
    with mx.engine.bulk(4), ThreadPoolExecutor(1) as pool:
        assert pool.submit(mx.engine.set_bulk_size, 2).result() == 0
        assert mx.engine.set_bulk_size(5) == 4
    with pytest.raises(mx.MXNetError, match="negative"):
        mx.engine.set_bulk_size(-1)
    assert mx.engine.set_bulk_size(0) == 0
