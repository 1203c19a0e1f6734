"""A result that was never written fails until it is overwritten; what was being updated survives."""

import pickle

import numpy as np
import pytest

import mx
from mx import autograd, nd, sym

sizes = pytest.mark.parametrize("size", [2, 2_000_000], ids=["at once", "queued"])


@pytest.fixture(autouse=True)
def every_failure_was_raised():
    yield
    nd.waitall()


def failed_result(size=2, out=None):
    return nd.take(nd.ones(3), nd.full(size, 9), mode="raise", out=out)


def fails():
    return pytest.raises(mx.MXNetError, match="index 9 is out of range")


READS = {
    "asnumpy": nd.NDArray.asnumpy,
    "wait": nd.NDArray.wait_to_read,
    "operator": lambda x: (x * 2).asnumpy(),
    "view": lambda x: x[1:].asnumpy(),
    "copy": lambda x: x.copyto(nd.zeros(x.shape)).asnumpy(),
    "sparse": lambda x: x.tostype("row_sparse").data.asnumpy(),
    "dlpack": np.from_dlpack,
    "pickle": pickle.dumps,
    "params": lambda x: nd.save("x.params", x),
    "npz": lambda x: nd.save("x.npz", x),
    "safetensors": lambda x: nd.save("x.safetensors", x),
}


@sizes
@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_every_read_fails_until_it_is_overwritten(read, size, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = failed_result(size) + 1
    with fails():
        nd.waitall()
    for _ in range(2):
        with fails():
            read(result)
    assert not list(tmp_path.iterdir())
    result[:] = 1
    read(result)


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda x: x.__setitem__(..., np.ones(2)),
        lambda x: nd.ones(2).copyto(x),
        lambda x: nd.abs(-nd.ones(2), out=x),
        lambda x: [x.__setitem__(index, 1) for index in (1, 0)],
    ],
)
def test_any_write_of_all_elements_ends_the_failure(overwrite):
    result = failed_result()
    with fails():
        result.asnumpy()
    overwrite(result)
    assert result.asnumpy().tolist() == [1, 1]


def test_a_write_of_some_elements_does_not():
    result = failed_result()
    result[0] = 1
    for _ in range(2):
        with fails():
            result.asnumpy()


def test_a_failed_row_can_be_written_again():
    table = nd.zeros((3, 2))
    failed_result(out=table[1])
    for _ in range(2):
        with fails():
            table.asnumpy()
    table[1] = 1
    assert table.asnumpy().tolist() == [[0, 0], [1, 1], [0, 0]]


def test_an_array_that_was_to_take_the_result_fails_too():
    outputs = [nd.zeros(2) for _ in range(3)]
    failed_result(out=outputs[0])
    nd.relu(outputs[0], out=outputs[1])
    outputs[2][:] = outputs[1]
    for output in outputs * 2:
        with fails():
            output.asnumpy()


UPDATES = {
    "in place": lambda weight, gradient: weight.__isub__(gradient),
    "assigned": lambda weight, gradient: weight.__setitem__(..., weight * 0.9 - gradient),
    "optimizer": lambda weight, gradient: nd.sgd_update(weight, gradient, lr=0.1, out=weight),
}


@sizes
@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_a_skipped_update_is_reported_each_time_and_keeps_the_old_values(update, size):
    weight, gradient = nd.full(size, 7), failed_result(size)
    for _ in range(2):
        update(weight, gradient)
        with fails():
            weight.asnumpy()
        assert (weight.asnumpy() == 7).all()


def lookup():
    return sym.take(sym.var("table"), sym.var("index"), mode="raise") * 2


@pytest.mark.parametrize("steps_per_task", [0, 1])
@pytest.mark.parametrize("is_compiled", [True, False])
def test_a_failed_pass_does_not_show_the_results_of_the_one_before(is_compiled, steps_per_task):
    symbol = lookup()
    if not is_compiled:
        symbol = sym.contrib.cond(symbol > 0, lambda: symbol, lambda: symbol)
    arguments = {"table": nd.array([5, 6]), "index": nd.array([0])}
    executor = mx.bind(symbol, args=arguments, args_grad={"table": nd.zeros(2)})
    (output,), gradient = executor.outputs, executor.grad_dict["table"]

    def step(index):
        with mx.engine.bulk(steps_per_task):
            executor.forward(is_train=True, index=[index])
            executor.backward(nd.ones(1))
        return (output + 0).asnumpy().tolist(), (gradient + 0).asnumpy().tolist()

    assert step(0) == ([10], [2, 0])
    with fails():
        step(9)
    for result in [output, output, *([gradient] if is_compiled else [])]:
        with fails():
            result.asnumpy()
    assert step(1) == ([12], [0, 2])


def test_a_backward_pass_that_failed_can_be_repeated():
    executor = mx.bind(sym.square(sym.var("x") + 1), args=[nd.ones(2)], args_grad=[nd.zeros(2)])
    executor.forward(is_train=True)
    executor.backward(failed_result())
    with fails():
        executor.grad_arrays[0].asnumpy()
    executor.backward(nd.ones(2))
    assert executor.grad_arrays[0].asnumpy().tolist() == [4, 4]


@pytest.mark.parametrize("uses_store", [False, True])
def test_training_goes_on_after_a_bad_batch(uses_store):
    weight, store = nd.array([5, 6]), mx.kv.create()
    weight.attach_grad()
    store.init(0, weight)
    store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5, momentum=0.5))
    update = mx.optimizer.get_updater(mx.optimizer.SGD(learning_rate=0.5, momentum=0.5))

    def step(index):
        with autograd.record():
            loss = nd.take(weight, nd.array([index]), mode="raise") ** 2
        loss.backward()
        store.pushpull(0, weight.grad, out=weight) if uses_store else update(0, weight.grad, weight)
        return weight.asnumpy().tolist()

    assert step(0) == [0, 6]
    for read in (lambda: step(9), weight.grad.asnumpy):
        with fails():
            read()
    assert step(1) == [-2.5, 0]


def test_a_pulled_weight_survives_a_failed_pull():
    store, weight, fresh = mx.kv.create(), nd.empty(2), nd.empty(2)
    store.init(0, nd.ones(2))
    store.pull(0, weight)
    store.pushpull(0, failed_result(), out=[weight, fresh])
    for result in (weight, fresh, fresh):
        with fails():
            result.asnumpy()
    assert weight.asnumpy().tolist() == [1, 1]


def test_rows_may_fail_and_be_overwritten_in_any_order():
    table = nd.zeros((5, 2))
    for row in (3, 0, 1):
        failed_result(out=table[row])
    for row in (0, 3, 1):
        with fails():
            table.asnumpy()
        table[row] = row
    assert table[:, 0].tolist() == [0, 1, 0, 3, 0]
    with fails():
        nd.waitall()  # reads have raised only the last of the three
    table = failed_result(3)
    with fails():
        table.asnumpy()
    for row in (1, 0, 2):
        table[row] = row
    assert table.tolist() == [0, 1, 2]


def test_a_row_that_never_had_values_has_none_to_keep():
    states = nd.empty((2, 2))
    states[0] = 1
    states[1] = states[0] + failed_result()
    for _ in range(2):
        with fails():
            states[1].asnumpy()


@pytest.mark.parametrize("update", [lambda x: x.__imul__(1.5), lambda x: nd.exp(x, out=x)])
def test_an_update_that_fails_at_its_last_element_changes_none(update):
    values = np.full(100_000, 2, "uint8")
    values[-1] = 250
    array = nd.array(values, dtype="uint8")
    update(array)
    with pytest.raises(mx.MXNetError, match="uint8 cannot hold"):
        array.asnumpy()
    assert (array.asnumpy() == values).all()
