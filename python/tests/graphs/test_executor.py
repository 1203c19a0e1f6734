"""Binding symbols to arrays, and running them."""

import gc
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mx
import scripts

a, b, data = map(mx.sym.var, ["a", "b", "data"])
product = mx.sym.elemwise_mul(a, b, name="product")
dense = mx.sym.FullyConnected(data, num_hidden=3, name="fc")
normalized = mx.sym.BatchNorm(dense, momentum=0.5, name="bn")
classifier = mx.sym.SoftmaxOutput(normalized, name="softmax")


def arrays(*rows):
    return [mx.nd.array(row) for row in rows]


def lists(arrays):
    return [None if array is None else array.asnumpy().tolist() for array in arrays]


def bound_product(**options):
    return mx.bind(product, args=arrays([1, 2], [3, 4]), args_grad=arrays([9, 9], [9, 9]), **options)


def randomized(executor):
    random = np.random.default_rng(0)
    executor.copy_params_from({name: random.random(array.shape) for name, array in executor.arg_dict.items()})
    return executor


def test_bind_uses_the_callers_arrays():
    (x, y), gradient = arrays([1, 2], [3, 4]), mx.nd.zeros(2)
    executor = mx.bind(product, mx.cpu(), {"b": y, "a": x, "unused": x}, args_grad={"b": gradient})
    assert executor.handle
    assert executor.symbol is product
    assert executor.arg_arrays[0] is executor.arg_dict["a"] is x
    assert executor.grad_arrays[0] is executor.grad_dict["a"] is None
    assert executor.grad_arrays[1] is executor.grad_dict["b"] is gradient
    assert (executor.aux_arrays, executor.aux_dict) == ([], {})
    (output,) = executor.outputs
    assert output.shape == (2,)
    x += 1
    assert executor.forward(is_train=True)[0] is output is executor.output_dict["product_output"]
    executor.backward(mx.nd.ones(2))
    del executor
    assert lists([output, gradient]) == [[6, 12], [2, 3]]


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ("write", [[3, 4], [1, 2]]),
        (mx.GradReq.ADD, [[15, 17], [11, 13]]),
        ("null", [[9, 9], [9, 9]]),
        (["add", mx.GradReq.WRITE], [[15, 17], [1, 2]]),
        ({"b": "add"}, [[9, 9], [11, 13]]),
    ],
)
def test_gradient_requests(request_, expected):
    executor = bound_product(grad_req=request_)
    for _ in range(2):
        executor.forward(is_train=True)
        executor.backward(mx.nd.ones(2))
    assert lists(executor.grad_arrays) == expected


def test_only_the_method_simple_bind_gives_inputs_a_gradient():
    def with_gradient(executor):
        return [name for name, gradient in executor.grad_dict.items() if gradient is not None]

    assert with_gradient(mx.simple_bind(dense, data=(2, 4))) == ["fc_weight", "fc_bias"]
    assert with_gradient(mx.simple_bind(dense, grad_req=["add", "add", "null"], data=(2, 4))) == ["fc_weight"]
    assert with_gradient(mx.simple_bind(dense, grad_req={"data": "write"}, data=(2, 4))) == ["data"]
    assert with_gradient(dense.simple_bind(mx.cpu(), data=(2, 4))) == ["data", "fc_weight", "fc_bias"]
    assert with_gradient(dense.simple_bind(mx.cpu(), "null", data=(2, 4))) == []


def test_simple_bind_allocates_zeros():
    executor = dense.simple_bind(mx.cpu(1), type_dict={"data": "float64"}, data=(2, 4))
    allocated = executor.arg_arrays + executor.grad_arrays + executor.outputs
    for array, shape in zip(allocated, [(2, 4), (3, 4), (3,)] * 2 + [(2, 3)], strict=True):
        assert_array_equal(array.asnumpy(), np.zeros(shape), strict=True)
        assert array.context == mx.cpu(1)


def test_the_methods_take_their_arguments_in_mxnets_order(mxnet):
    def parameters(mx):
        import inspect

        symbol, executor = mx.sym.Symbol, mx.executor.Executor
        methods = [symbol.bind, symbol.simple_bind, symbol.eval, executor.forward, executor.backward]
        methods += [executor.copy_params_from, executor.reshape, executor.set_monitor_callback]
        return [inspect.getfullargspec(method).args for method in methods]

    assert parameters(mx) == mxnet(parameters)


def after_forward(executor):
    executor.forward(is_train=True)
    return executor


TWINS = mx.sym.BatchNorm(a, a, a, mx.sym.var("m"), mx.sym.var("m"))
TWO = mx.nd.ones(2)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: mx.bind(product, args={"a": TWO}), "args is missing b"),
        (lambda: mx.bind(product, args=[TWO]), "needs 2: a, b"),
        (lambda: mx.bind(product, args=[TWO, None]), "args is missing b"),
        (lambda: mx.bind(normalized, args=[TWO] * 5), "missing bn_moving_mean, bn_moving_var"),
        (lambda: mx.bind(product, args=[TWO, mx.nd.ones(3)]), r"product.*\(3,\).*\(2,\)"),
        (lambda: mx.bind(product, args=[TWO, TWO.astype("int32")]), "product.*int32"),
        (lambda: mx.bind(product, args=[TWO] * 2, args_grad={"b": mx.nd.ones(3)}), r"gradient of b.*\(3,\)"),
        (lambda: mx.bind(product, mx.gpu(), [TWO] * 2), r"gpu\(0\)"),
        (lambda: mx.bind(a + mx.sym.var("a"), args=[TWO] * 2), "duplicate argument names: a"),
        (lambda: mx.simple_bind(TWINS, a=(2,)), "duplicate auxiliary state names: m"),
        (lambda: bound_product(grad_req="overwrite"), "overwrite"),
        (lambda: bound_product(grad_req=["write"]), "arguments are a, b"),
        (lambda: mx.simple_bind(dense), "data, fc_weight"),
        (lambda: mx.simple_bind(dense, date=(2, 4)), "date.*data"),
        (lambda: bound_product().forward(c=TWO), "no argument 'c'.*a, b"),
        (lambda: bound_product().forward(a=np.ones(1)), r"a was bound with shape \(2,\), but got \(1,\)"),
        (lambda: after_forward(bound_product()).backward(), "head gradient for product_output"),
        (lambda: after_forward(bound_product()).backward(mx.nd.ones(1)), r"\(1,\).*\(2,\)"),
        (lambda: mx.simple_bind(dense, data=(2, 4)).reshape(data=(3, 4)), "data.*allow_up_sizing"),
        (lambda: mx.simple_bind(dense, data=(2, 4)).reshape(data=(2, 3)), "fc_weight.*partial_shaping"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(mx.MXNetError, match=message):
        misuse()


def test_forward_copies_its_inputs_in():
    executor, source = bound_product(), mx.nd.array([5, 6], dtype="int32")
    outputs = executor.forward(a=source, b=np.arange(4)[::2])
    source += 1
    assert lists(outputs + executor.arg_arrays) == [[0, 12], [5, 6], [0, 2]]
    assert lists(executor.forward(a=outputs[0])) == [[0, 24]]
    assert lists(product.eval(a=TWO, b=TWO * 3)) == [[3, 3]]


@pytest.mark.parametrize("first", [lambda x: x, lambda x: x[:], np.array], ids=["itself", "view", "numpy"])
@pytest.mark.parametrize("second", [lambda x: x, lambda x: x[:]], ids=["itself", "view"])
def test_inputs_may_be_swapped(first, second):
    executor = mx.bind(a - b, args=arrays([5], [2]))
    bound = executor.arg_dict
    assert lists(executor.forward(a=first(bound["b"]), b=second(bound["a"]))) == [[-3]]


@pytest.mark.parametrize(("grad_req", "expected"), [("write", [[30], [20]]), ("add", [[32], [23]])])
def test_an_argument_may_hold_its_own_gradient(grad_req, expected):
    bound = arrays([2], [3])
    executor = mx.bind(a * b, args=bound, args_grad=bound, grad_req=grad_req)
    executor.forward(is_train=True)
    executor.backward(arrays([10]))
    assert lists(bound) == expected


def test_backward_takes_a_gradient_for_each_output_that_is_no_loss():
    group = mx.sym.Group([mx.sym.MakeLoss(a * a), product, a, product])
    executor = mx.bind(group, args=arrays([1], [3]), args_grad=arrays([0], [0]))
    assert lists(executor.forward(is_train=True)) == [[1], [3], [1], [3]]
    for _ in range(2):
        executor.backward([None, *arrays([10], [100], [1000])])
        assert lists(executor.grad_arrays) == [[2 + 30 + 100 + 3000], [1010]]


def test_arguments_may_add_to_one_gradient():
    (x, total) = arrays([3], [1])
    executor = after_forward(mx.bind(product, args=[x, x], args_grad=[total, total], grad_req="add"))
    executor.backward(mx.nd.ones(1))
    assert lists([total]) == [[7]]


def test_backward_may_be_repeated_after_one_forward_pass():
    network = mx.sym.tanh(mx.sym.FullyConnected(mx.sym.relu(normalized), num_hidden=3))
    executor = after_forward(randomized(network.simple_bind(data=(4, 2))))
    executor.backward(mx.nd.ones((4, 3)))
    first = lists(executor.grad_arrays)
    executor.backward(mx.nd.ones((4, 3)))
    assert lists(executor.grad_arrays) == first


def test_training_steps_agree_with_mxnet(mxnet):
    def train(mx, text):
        executor = mx.sym.load_json(text).simple_bind(mx.cpu(), data=(4, 2))
        random, seen = np.random.RandomState(0), []
        for array in executor.arg_arrays + executor.aux_arrays:
            array[:] = random.rand(*array.shape)
        for is_train in (True, False, True):
            executor.forward(is_train, data=random.rand(4, 2), softmax_label=np.array([0, 1, 2, 1]))
            if is_train:
                executor.backward()
            seen += [
                array.asnumpy() for array in executor.outputs + executor.grad_arrays + executor.aux_arrays
            ]
        return seen

    for ours, theirs in zip(train(mx, classifier.tojson()), mxnet(train, classifier.tojson()), strict=True):
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def test_backward_after_inference_treats_the_states_as_constants():
    network = mx.sym.Dropout(mx.sym.BatchNorm(data, eps=1, name="bn"))
    executor = network.simple_bind(data=(2, 1))
    executor.copy_params_from({}, {"bn_moving_var": [3]})
    assert lists(executor.forward(data=[[2], [4]])) == [[[1], [2]]]
    executor.backward(mx.nd.ones((2, 1)))
    assert lists([executor.grad_dict["data"], *executor.aux_arrays]) == [[[0.5], [0.5]], [0], [3]]


def test_copy_params_from_copies_all_or_nothing():
    executor = mx.simple_bind(normalized, data=(2, 4))
    bias, extra = {"fc_bias": mx.nd.ones(3)}, {"other": TWO}
    for arguments, states in [(bias | extra, None), (bias, extra), (bias, {"bn_moving_var": TWO})]:
        with pytest.raises(mx.MXNetError, match=r"other|bn_moving_var"):
            executor.copy_params_from(arguments, states)
    assert lists([executor.arg_dict["fc_bias"]]) == [[0, 0, 0]]
    executor.copy_params_from(bias | extra, {"bn_moving_var": [1, 2, 3]} | extra, allow_extra_params=True)
    assert lists([executor.arg_dict["fc_bias"], executor.aux_dict["bn_moving_var"]]) == [[1, 1, 1], [1, 2, 3]]


def test_new_weights_are_used_by_the_next_pass():
    network = mx.sym.Convolution(data, kernel=(1, 1), num_filter=16, name="c")
    executor = network.simple_bind(grad_req="null", data=(1, 16, 8, 8))
    for weight in (1, 2):
        executor.arg_dict["c_weight"][:] = weight
        assert_array_equal(executor.forward(data=np.ones((1, 16, 8, 8)))[0].asnumpy(), 16 * weight)


def test_printing_shows_the_plan_and_its_memory(capsys):
    executor = mx.simple_bind(mx.sym.sum(mx.sym.dot(a, a, name="square")), a=(1024, 1024))
    print(executor)
    assert capsys.readouterr().out == executor.debug_str() + "\n"
    assert "Op:dot, Name=square" in executor.debug_str()
    assert re.findall(r"Total (\d+) MB allocated", executor.debug_str()) == ["4"]


def test_reshape_shares_the_arrays_that_fit():
    executor = randomized(classifier.simple_bind(data=(4, 2)))
    expected = executor.forward()[0].asnumpy()
    smaller = executor.reshape(data=(2, 2), softmax_label=(2,))
    larger = executor.reshape(partial_shaping=True, allow_up_sizing=True, data=(8, 2))
    assert_allclose(smaller.forward()[0].asnumpy(), expected[:2], atol=1e-6)
    doubled = np.tile(executor.arg_dict["data"].asnumpy(), (2, 1))
    assert_allclose(larger.forward(data=doubled)[0].asnumpy(), np.tile(expected, (2, 1)), atol=1e-6)
    after_forward(larger).backward()
    for kind, name in [("grad_dict", "fc_weight"), ("aux_dict", "bn_moving_mean")]:
        assert getattr(executor, kind)[name].asnumpy().any()


def test_reshape_keeps_the_array_objects_that_are_still_bound():
    executor = classifier.simple_bind(data=(4, 2))
    weight, bias = executor.arg_arrays[1:3]
    executor.arg_arrays[2] = mx.nd.ones(bias.shape)  # which binds nothing
    smaller = executor.reshape(data=(2, 2), softmax_label=(2,))
    assert smaller.arg_dict["fc_weight"] is weight
    smaller.arg_dict["fc_bias"][:] = 7
    assert set(bias.tolist()) == {7}


def test_buckets_train_the_same_parameters():
    buffers, parameters = {}, ["fc_weight", "fc_bias", "bn_gamma", "bn_beta"]
    sharing = {"shared_arg_names": parameters, "shared_buffer": buffers}
    first = randomized(classifier.simple_bind(data=(4, 2), **sharing))
    second = classifier.simple_bind(data=(3, 2), shared_exec=first, **sharing)
    after_forward(second).backward()
    assert first.grad_dict["fc_weight"].asnumpy().any()
    for kind in ("arg_arrays", "grad_arrays"):
        assert lists(getattr(first, kind)[1:5]) == lists(getattr(second, kind)[1:5])
    assert lists(first.aux_arrays) == lists(second.aux_arrays)
    assert lists([buffers["data"][:3]]) == lists([second.arg_dict["data"]])
    classifier.simple_bind(data=(9, 2), shared_exec=first, **sharing)
    assert buffers["data"].shape == (9, 2)
    with pytest.raises(mx.MXNetError, match=r"fc_weight.*\(3, 5\).*\(3, 2\)"):
        classifier.simple_bind(data=(4, 5), shared_exec=first, **sharing)


@pytest.mark.parametrize("monitor_all", [False, True])
def test_the_monitor_sees_mxnets_names(mxnet, monitor_all):
    def names(mx, monitor_all):
        net = mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=4, name="fc")
        net = mx.sym.split(mx.sym.LeakyReLU(net, name="act"), num_outputs=2, name="halves")
        first = mx.sym.Dropout(mx.sym.Activation(net[0], act_type="relu", name="relu"), name="drop")
        net = first, mx.sym.BatchNorm(mx.sym.sqrt(net[1], name="root"), name="bn")
        net = mx.sym.SoftmaxOutput(mx.sym.elemwise_add(*net, name="sum"), name="softmax")
        executor, seen = net.simple_bind(mx.cpu(), x=(2, 3)), []
        executor.set_monitor_callback(lambda name, _: seen.append(name), monitor_all)
        executor.forward()[0].wait_to_read()
        return [name if isinstance(name, str) else name.decode() for name in seen]

    assert names(mx, monitor_all) == mxnet(names, monitor_all)


def test_the_monitor_gets_values_that_last_and_may_fail_or_remove_itself():
    executor, seen = mx.bind(mx.sym.relu(product, name="r"), args=arrays([1, -2], [3, 4])), []
    executor.set_monitor_callback(lambda _, array: seen.append(array))
    executor.forward()
    executor.forward(a=[0, 0])
    assert lists(seen) == [[3, -8], [3, 0], [0, 0], [0, 0]]
    executor.set_monitor_callback(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        executor.forward()

    def once(name, _):
        seen.append(name)
        executor.set_monitor_callback(None)
        gc.collect()

    executor.set_monitor_callback(once)
    executor.forward()
    executor.forward()
    assert seen[4:] == ["product_output"]


@pytest.mark.parametrize(
    ("monitor_all", "expected"), [(False, {"r_output"}), (True, {"x", "r_input0", "r_output"})]
)
def test_a_reshaped_executor_keeps_the_monitor(monitor_all, expected):
    executor, seen = mx.simple_bind(mx.sym.relu(mx.sym.var("x"), name="r"), x=(3,)), set()
    executor.set_monitor_callback(lambda name, _: seen.add(name), monitor_all)
    executor.reshape(x=(2,)).forward()
    assert seen == expected


def test_the_monitor_sees_the_gradients_of_each_layer():
    executor = mx.bind(
        mx.sym.relu(product, name="r"), args=arrays([1, -2], [3, 4]), args_grad={"b": mx.nd.zeros(2)}
    )
    seen = []
    executor.set_monitor_callback(lambda name, array: seen.append((name, array.asnumpy().tolist())))
    executor.forward(is_train=True)
    executor.backward(mx.nd.array([5, 7]))
    assert seen[2:] == [
        ("r_backward_output", [5, 0]),
        ("product_backward_output0", [0, 0]),
        ("product_backward_output1", [5, 0]),
    ]
    executor.set_monitor_callback(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        executor.backward(mx.nd.array([5, 7]))


def test_a_monitor_changes_no_result_when_it_comes_or_goes():
    plain, watched = (randomized(classifier.simple_bind(data=(4, 2))) for _ in range(2))
    for scale, monitor in enumerate([None, lambda _, array: array + 1, None], 1):
        watched.set_monitor_callback(monitor, monitor_all=True)
        for executor in (plain, watched):
            executor.forward(
                is_train=True, data=np.arange(8).reshape(4, 2) ** scale, softmax_label=[0, 1, 2, 0]
            )
            executor.backward()
        for kind in ("outputs", "grad_arrays", "aux_arrays"):
            for ours, expected in zip(getattr(watched, kind), getattr(plain, kind), strict=True):
                assert_allclose(ours.asnumpy(), expected.asnumpy(), rtol=1e-5, atol=1e-5)


def test_arrays_are_in_the_context_of_their_group(mxnet):
    def contexts(mx):
        with mx.AttrScope(ctx_group="first"):
            first = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc")
        with mx.AttrScope(ctx_group="second"):
            second = mx.sym.BatchNorm(first, name="bn")
        net = mx.sym.Group([first, mx.sym.relu(second)])
        groups = {"first": mx.cpu(1), "second": mx.cpu(2)}
        made = net.simple_bind(mx.cpu(), group2ctx=groups, data=(4, 3))
        bound = net.bind(mx.cpu(), made.arg_arrays, made.grad_arrays, "write", made.aux_arrays, groups)
        found = []
        for executor in (made, bound, made.reshape(allow_up_sizing=True, data=(5, 3))):
            executor.backward(executor.forward(is_train=True))
            for kind in ("arg_arrays", "grad_arrays", "aux_arrays", "outputs"):
                found.append([array.context.device_id for array in getattr(executor, kind)])
        return found

    assert contexts(mx)[:4] == [[1, 1, 1, 2, 2], [1, 1, 1, 2, 2], [2, 2], [1, 2]]
    assert contexts(mx) == mxnet(contexts)


def test_a_reshaped_executor_shares_outputs_that_fit_but_not_their_failures():
    rows = mx.sym.take(mx.sym.arange(0, 5), data, mode="raise")
    large = rows.simple_bind(grad_req="null", data=(3,))
    large.forward(data=[1, 2, 3])
    small, larger = large.reshape(data=(2,)), large.reshape(allow_up_sizing=True, data=(4,))
    assert lists(large.outputs) == [[1, 2, 3]]
    small.forward(data=[4, 0])
    larger.forward(data=[1, 1, 1, 1])
    assert lists(large.outputs) == [[4, 0, 3]]
    with pytest.raises(mx.MXNetError, match="index 9"):
        large.forward(data=[0, 0, 9])[0].asnumpy()
    assert lists(small.forward(data=[2, 1])) == [[2, 1]]


def in_a_branch(symbol):
    """The same values, from a program of several segments."""
    return mx.sym.contrib.cond(mx.sym.ones(1), symbol, symbol)


both_ways = pytest.mark.parametrize(
    "build", [lambda make: make(), in_a_branch], ids=["one segment", "several"]
)


@both_ways
@pytest.mark.parametrize("function", [mx.sym.square, lambda x: mx.sym.square(mx.sym.Flatten(x))])
@pytest.mark.parametrize(
    "through", [lambda x: x, lambda x: x[0], np.from_dlpack], ids=["it", "view", "numpy"]
)
def test_backward_refuses_an_input_that_has_changed(build, function, through):
    executor = mx.bind(build(lambda: function(a)), args=arrays([[1, 2]]), args_grad=arrays([[9, 9]]))
    target = through(executor.arg_arrays[0])
    executor.forward(is_train=True)[0].wait_to_read()
    target[:] = 5
    with pytest.raises(mx.MXNetError, match="old value of a, which was overwritten"):
        executor.backward(mx.nd.ones((1, 2)))
    executor.forward(is_train=True)
    executor.backward(mx.nd.ones((1, 2)))
    assert lists(executor.grad_arrays) == [[[10, 10]]]


@both_ways
def test_an_input_that_backward_does_not_read_may_change(build):
    executor = mx.bind(build(lambda: a * a + b), args=arrays([3], [4]), args_grad=arrays([9], [9]))
    executor.forward(is_train=True)
    executor.arg_dict["b"][:] = 0
    executor.backward(mx.nd.ones(1))
    assert lists(executor.grad_arrays) == [[6], [1]]


@both_ways
def test_only_the_bound_rows_of_an_array_must_stay(build):
    rows = mx.nd.array([[3], [4]])
    executor = mx.bind(build(lambda: a * a), args=[rows[0]], args_grad=arrays([9]))
    executor.forward(is_train=True)
    rows[1] = 0
    executor.backward(mx.nd.ones(1))
    assert lists(executor.grad_arrays) == [[6]]
    rows[:] = 0
    with pytest.raises(mx.MXNetError, match="old value of a"):
        executor.backward(mx.nd.ones(1))


def test_backward_refuses_an_output_that_it_needs_and_that_has_changed():
    executor = mx.bind(mx.sym.exp(a, name="power"), args=arrays([0]), args_grad=arrays([9]))
    executor.forward(is_train=True)[0][:] = 5
    with pytest.raises(mx.MXNetError, match="old value of power_output"):
        executor.backward(mx.nd.ones(1))


@both_ways
def test_backward_takes_what_mxnet_takes(build):
    executor = mx.bind(build(lambda: a * a), args=arrays([[1], [2]]), args_grad=arrays([[9], [9]]))
    executor.backward(arrays([1, 10], [7]))  # no forward pass, a flat gradient, and one too many
    assert lists(executor.grad_arrays) == [[[2], [40]]]


@pytest.mark.parametrize("mask", [[1, 0, 0, 0], [1, 1, 1, 1]])
def test_a_bound_output_that_changes_its_shape_is_refused(mask):
    first = mx.bind(
        mx.sym.contrib.boolean_mask(a, b), args=[mx.nd.ones((4, 9000)), mx.nd.array([1, 1, 1, 0])]
    )
    second = mx.bind(a * a, args=first.forward(), args_grad=[mx.nd.zeros((3, 9000))])
    second.forward(is_train=True)
    first.forward(b=mask)
    for run in (second.forward, lambda: second.backward(mx.nd.ones((3, 9000)))):
        with pytest.raises(
            mx.MXNetError, match=rf"a was bound with shape \(3, 9000\).*\({sum(mask)}, 9000\)"
        ):
            run()
    first.forward(b=[0, 1, 1, 1])
    assert second.forward()[0].asnumpy().sum() == 27000


def test_a_forked_child_may_write_a_shared_weight():
    script = """
shared = mx.Context("cpu_shared", 0)
weight, untouched = mx.nd.ones((8, 8, 1, 1), shared), mx.nd.empty(2, shared)
layer = mx.sym.Convolution(mx.sym.var("x"), kernel=(1, 1), num_filter=8, no_bias=True)
executor = mx.bind(layer, args=[mx.nd.ones((1, 8, 4, 4)), weight])
print(executor.forward()[0].asnumpy().max())
if os.fork() == 0:
    weight[:] = untouched[:] = 2
    mx.nd.waitall()
    os._exit(0)
os.wait()
print(executor.forward()[0].asnumpy().max(), untouched.asnumpy())
"""
    assert scripts.run(script) == "8.0\n16.0 [2. 2.]\n"
