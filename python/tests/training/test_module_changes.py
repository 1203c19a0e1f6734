"""A module whose shapes, arrays or partners change after it is bound."""

import numpy as np
import pytest

import mx

SHAPES = [("data", (4, 2))], [("softmax_label", (4,))]


def network():
    return mx.sym.SoftmaxOutput(
        mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="fc"), name="softmax"
    )


def batches(label=2):
    return mx.io.NDArrayIter(np.ones((4, 2)), np.full(4, label), 4)


def ready(symbol=None, shared_module=None, **settings):
    module = mx.mod.Module(network() if symbol is None else symbol, **settings)
    module.bind(*SHAPES, shared_module=shared_module)
    if shared_module is None:
        module.init_params(mx.init.Constant(7))
        module.init_optimizer(optimizer_params={"learning_rate": 1})
    return module


def step(module):
    """The names of the parameters that one step changes."""
    before = module.get_params()[0]
    module.forward_backward(batches().next())
    module.update()
    return {name for name, array in module.get_params()[0].items() if array.tolist() != before[name].tolist()}


def test_training_gets_its_labels_after_a_reshape_without_them():
    module = ready()
    module.reshape([("data", (1, 2))])
    module.fit(batches(label=2), num_epoch=3)
    assert module.predict(batches()).argmax(axis=1).tolist() == [2] * 4


def test_the_gradient_is_averaged_over_the_reshaped_batch():
    module = ready()
    module.reshape([("data", (32, 2))], [("softmax_label", (32,))])
    module.init_optimizer(optimizer_params={"learning_rate": 1}, force_init=True)
    module.forward_backward(mx.io.DataBatch([mx.nd.ones((32, 2))], [mx.nd.zeros(32)]))
    module.update()
    np.testing.assert_allclose(module.get_params()[0]["fc_weight"][0].asnumpy(), 7 + 2 / 3, rtol=1e-6)


@pytest.mark.parametrize("predicts", [True, False])
def test_a_reshape_for_prediction_leaves_the_rate_of_training(predicts):
    module = mx.mod.Module(network())
    module.bind(*SHAPES)
    module.init_params(mx.init.Constant(7))
    module.reshape([("data", (1, 2))], [("softmax_label", (1,))])
    if predicts:
        module.predict(np.ones((1, 2)))
        module.init_optimizer(optimizer_params={"learning_rate": 1})
        module.fit(batches(label=0), num_epoch=1)
    else:
        module.fit(batches(label=0), num_epoch=1, optimizer_params={"learning_rate": 1})
    np.testing.assert_allclose(module.get_params()[0]["fc_weight"][0].asnumpy(), 7 + 2 / 3, rtol=1e-6)


def test_a_checkpoint_that_lacks_a_parameter_can_be_completed(tmp_path):
    saved = {"fc_weight": mx.nd.ones((3, 2))}
    mx.model.save_checkpoint(tmp_path / "net", 1, network(), saved, {})
    module = mx.mod.Module.load(tmp_path / "net", 1)
    with pytest.raises(mx.MXNetError, match="no values for fc_bias"):
        module.bind(*SHAPES)
    module.init_params(arg_params=saved, allow_missing=True)
    assert module.get_params()[0]["fc_weight"].tolist() == [[1, 1]] * 3


def test_a_bind_that_fails_loses_no_parameters():
    module = ready()
    with pytest.raises(mx.MXNetError, match="fc_weight"):
        module.bind([("data", (4, 5))], SHAPES[1], force_rebind=True)
    module.bind(*SHAPES)
    assert module.get_params()[0]["fc_weight"].tolist() == [[7, 7]] * 3


def test_modules_that_share_an_optimizer_update_their_own_parameters():
    first = ready()
    frozen = ready(shared_module=first, fixed_param_names=["fc_weight"])
    apart = ready()
    apart.borrow_optimizer(first)
    for _ in range(2):
        assert step(first) == step(apart) == {"fc_weight", "fc_bias"}
        assert step(frozen) == {"fc_bias"}


@pytest.mark.parametrize("batch_size", [4, 3])
def test_a_flattened_label_is_not_needed_for_prediction(batch_size):
    scores = mx.sym.Embedding(mx.sym.var("data"), input_dim=2, output_dim=5).reshape((-1, 5))
    module = mx.mod.Module(mx.sym.SoftmaxOutput(scores, mx.sym.var("softmax_label").reshape(-1)))
    module.bind([("data", (4, 2))], [("softmax_label", (4, 2))])
    module.init_params()
    assert module.predict(np.ones((batch_size, 2))).shape == (2 * batch_size, 5)


def test_an_iterators_arrays_go_by_their_names():
    module = mx.mod.Module(mx.sym.var("user") - mx.sym.var("item"), ["user", "item"], None)
    module.bind([("user", (1,)), ("item", (1,))], for_training=False)
    module.init_params()
    assert module.predict(mx.io.NDArrayIter({"user": np.array([5.0]), "item": np.array([1.0])})).item() == 4


def test_a_batch_with_names_leaves_the_order_of_those_without():
    module = mx.mod.Module(mx.sym.var("user") - mx.sym.var("item"), ["user", "item"], None)
    module.bind([("user", (1,)), ("item", (1,))], for_training=False)
    module.init_params()
    pairs = mx.io.NDArrayIter({"user": np.array([5.0]), "item": np.array([1.0])})
    assert module.predict(mx.io.PrefetchingIter(pairs)).item() == 4
    assert module.predict([mx.io.DataBatch([mx.nd.array([5]), mx.nd.array([1])])]).item() == 4


@pytest.mark.parametrize("label_shapes", [None, [("b_label", (2, 1)), ("a_label", (2, 1))]])
@pytest.mark.parametrize("wrap", [lambda rows: rows, mx.io.PrefetchingIter])
def test_a_metric_gets_the_label_that_it_names(label_shapes, wrap):
    x, ones = mx.sym.var("data"), np.ones((3, 1))
    heads = [mx.sym.LinearRegressionOutput(x * 10, name="b"), mx.sym.LinearRegressionOutput(x, name="a")]
    module = mx.mod.Module(mx.sym.Group(heads), label_names=["b_label", "a_label"])
    module.bind([("data", (2, 1))], label_shapes, for_training=False)
    module.init_params()
    error = mx.metric.MAE(output_names=["b_output"], label_names=["b_label"])
    module.score(wrap(mx.io.NDArrayIter(ones, {"a_label": ones, "b_label": 10 * ones}, 2)), error)
    a, b = mx.nd.ones((2, 1)), mx.nd.full((2, 1), 10)
    for labels, described in (([a, b], [("a_label", a.shape), ("b_label", b.shape)]), ([b, a], None)):
        module.forward(mx.io.DataBatch([a], labels, provide_label=described))
        module.update_metric(error, labels)
    assert (error.get()[1], error.num_inst) == (0, 7)


def test_a_metric_gets_the_labels_in_the_iterators_order():
    x, ones = mx.sym.var("data"), np.ones((2, 1))
    heads = [mx.sym.LinearRegressionOutput(x, name="a"), mx.sym.LinearRegressionOutput(x * 10, name="b")]
    module = mx.mod.Module(mx.sym.Group(heads), label_names=["a_label", "b_label"])
    module.bind([("data", (2, 1))], [("b_label", (2, 1)), ("a_label", (2, 1))])
    data = mx.io.NDArrayIter(ones, {"a_label": ones, "b_label": 10 * ones}, 2)
    for error in (mx.metric.MAE(), mx.metric.MAE(output_names=["b_output"], label_names=["b_label"])):
        module.fit(data, eval_metric=error, num_epoch=1)
        assert error.get()[1] == module.score(data, error)[0][1] == 0


def in_float16():
    dense = mx.sym.FullyConnected(mx.sym.var("data").astype("float16"), num_hidden=3, no_bias=True, name="fc")
    return mx.mod.Module(mx.sym.SoftmaxOutput(dense.astype("float32"), name="softmax"))


def test_new_parameters_leave_a_users_own_states():
    class CopyLast(mx.optimizer.Optimizer):
        def create_state_multi_precision(self, index, weight):
            return momentum, weight.astype("float32")

        def update_multi_precision(self, index, weight, grad, state):
            pass

    module, momentum = in_float16(), mx.nd.zeros((3, 2))
    module.fit(batches(), num_epoch=1, optimizer=CopyLast(multi_precision=True))
    module.set_params(*module.get_params())
    assert not momentum.asnumpy().any()


def test_new_parameters_replace_the_float32_copies():
    module = in_float16()
    module.fit(batches(), num_epoch=1, optimizer_params={"learning_rate": 0, "multi_precision": True})
    module.set_params({"fc_weight": mx.nd.full((3, 2), 5, dtype="float16")}, {})
    assert step(module) == set()


@pytest.mark.parametrize("writes_by_training", [False, True])
def test_the_float32_copies_follow_a_module_that_shares_the_weights(writes_by_training):
    module, other = in_float16(), in_float16()
    module.bind(*SHAPES)
    module.init_params()
    other.bind(*SHAPES, shared_module=module)
    module.fit(batches(), num_epoch=1, optimizer_params={"learning_rate": 0, "multi_precision": True})
    if writes_by_training:
        other.init_optimizer()
        assert step(other) == {"fc_weight"}
    else:
        other.set_params({"fc_weight": mx.nd.full((3, 2), 5, dtype="float16")}, {})
    assert step(module) == set()


def test_a_monitor_sees_batches_of_any_shape():
    class Monitor:
        def install(self, executor):
            executor.set_monitor_callback(lambda name, value: seen.append((name, value.shape)))

    module, seen = ready(), []
    module.install_monitor(Monitor())
    module.predict(np.ones((1, 2)))
    assert seen == [("fc_output", (1, 3)), ("softmax_output", (1, 3))]


def test_resuming_passes_over_the_checkpoints_of_an_earlier_run(tmp_path, caplog):
    def epochs_of(count, **settings):
        seen = []
        saving = {"checkpoint": tmp_path / "net", "epoch_end_callback": lambda epoch, *_: seen.append(epoch)}
        ready().fit(batches(), num_epoch=count, **saving, **settings)
        return seen

    epochs_of(3)
    epochs_of(1)
    assert "epoch 3 of an earlier run" in caplog.text
    assert epochs_of(4, resume=True) == [1, 2, 3]
    assert epochs_of(5, resume=True) == [4]


def test_a_later_fit_obeys_its_optimizer_settings():
    def bias_after(*rates):
        module = mx.mod.Module(network())
        for rate in rates:
            settings = {"learning_rate": rate, "momentum": 0.5}
            module.fit(batches(), num_epoch=1, initializer=mx.init.Zero(), optimizer_params=settings)
        return module.get_params()[0]["fc_bias"].asnumpy()

    # At a rate of zero, only the momentum moves it.
    np.testing.assert_allclose(bias_after(1, 0), 1.5 * bias_after(1), rtol=1e-6)
    module = ready()
    module.fit(batches(), num_epoch=1, optimizer="adam", optimizer_params={"learning_rate": 0.25})
    np.testing.assert_allclose(module.get_params()[0]["fc_weight"][2].asnumpy(), 7.25, rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda module: module.fit(batches(), num_epoch=1, kvstore="dist_sync"), "without a dist_sync store"),
        (lambda module: module.fit(batches(), num_epoch=1, arg_params={"fc_bias": np.ones(3)}), "force_init"),
        (lambda module: module.bind(*SHAPES, grad_req="add"), "force_rebind"),
    ],
)
def test_what_comes_too_late_is_refused(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call(ready())


def test_values_of_which_none_fits_are_refused():
    values = {"arg:fc_bias": mx.nd.ones(3)}
    with pytest.raises(mx.MXNetError, match=r"none of the given values .* arg:fc_bias, .* fc_weight"):
        mx.mod.Module(network()).fit(batches(), num_epoch=1, arg_params=values, allow_missing=True)


def test_parameters_that_a_shared_module_lacks_must_be_initialised():
    longer = mx.sym.FullyConnected(network().get_children()[0], num_hidden=3, name="more")
    module = ready(mx.sym.SoftmaxOutput(longer, name="softmax"), shared_module=ready())
    with pytest.raises(mx.MXNetError, match="no parameters of its own"):
        module.predict(batches())
    module.init_params(mx.init.Constant(2))
    assert [module.get_params()[0][name][0, 0].item() for name in ("fc_weight", "more_weight")] == [7, 2]


def test_states_outlast_a_change_of_batch_size():
    def run(size):
        return module.predict(np.zeros((size, 1))).reshape(-1).tolist()

    module = mx.mod.Module(mx.sym.var("data") + mx.sym.var("total"), label_names=None, state_names=["total"])
    module.bind([("data", (4, 1))], for_training=False)
    module.init_params()
    module.set_states(value=7)
    assert [run(2), run(4)] == [[7] * 2, [7] * 4]
    module.bind([("data", (3, 1))], for_training=False, force_rebind=True)
    assert run(3) == [7] * 3
    module.set_states([mx.nd.array([[1], [2]])])
    with pytest.raises(mx.MXNetError, match=r"total has shape \(2, 1\) and differs between examples"):
        run(4)
    assert run(2) == [1, 2]


def wide_buckets():
    def sym_gen(length):
        wide = mx.sym.tanh(mx.sym.Embedding(mx.sym.var("data"), input_dim=2, output_dim=512, name="words"))
        return mx.sym.SoftmaxOutput(wide.sum(axis=1), name="softmax"), ["data"], ["softmax_label"]

    module = mx.mod.BucketingModule(sym_gen, 100)
    module.bind([("data", (4, 100))], SHAPES[1])
    module.init_params(mx.init.Constant(0.1))
    return module


def bucket(length):
    return mx.io.DataBatch([mx.nd.ones((4, length))], [mx.nd.zeros(4)], bucket_key=length)


@pytest.mark.parametrize("is_train", [True, False])
def test_buckets_take_turns_with_one_block_of_memory(is_train):
    def used_after(lengths):
        for length in lengths:
            module.forward_backward(bucket(length)) if is_train else module.forward(bucket(length), False)
        mx.nd.waitall()
        return mx.runtime.memory_statistics().used_bytes

    module = wide_buckets()
    one_value = 4 * 100 * 512 * 4
    before = used_after([100])
    assert used_after(range(99, 80, -1)) - before < one_value


@pytest.mark.parametrize("is_train", [True, False])
def test_a_backward_pass_may_follow_other_buckets(is_train):
    gradients = []
    for between in ([], [90, 80]):
        module = wide_buckets()
        for length in (95, *between):
            module.forward(bucket(length), is_train)
        module.switch_bucket(95, [("data", (4, 95))], SHAPES[1])
        module.backward()
        gradients.append(module._executor.grad_dict["words_weight"].tolist())
    assert gradients[0] == gradients[1]


def test_a_random_pass_is_not_repeated():
    dropped = mx.sym.tanh(mx.sym.Dropout(mx.sym.var("x")))
    first, second = (mx.simple_bind(dropped, grad_req={"x": "write"}, x=(size,)) for size in (8, 4))
    first.forward(is_train=True)
    mx._abi.lib.MXExecutorTakeScratch(second, first)
    with pytest.raises(mx.MXNetError, match=r"needs a new forward pass.*Dropout"):
        first.backward(mx.nd.ones(8))


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_shapes_keep_the_dtype_that_was_bound(dtype):
    module = mx.mod.Module(network())
    module.bind([mx.io.DataDesc("data", (4, 2), dtype)], [mx.io.DataDesc("softmax_label", (4,), dtype)])
    module.init_params()
    module.reshape([("data", (3, 2))], [("softmax_label", (3,))])
    module.forward(mx.io.DataBatch([mx.nd.ones((5, 2))], provide_data=[("data", (5, 2))]), is_train=False)
    assert module.get_outputs()[0].dtype == dtype


def test_states_may_change_places():
    module = mx.mod.Module(
        mx.sym.add_n(*map(mx.sym.var, ("data", "a", "b"))), ["data"], None, state_names=["a", "b"]
    )
    module.bind([("data", (1,))])
    module.set_states([mx.nd.array([1]), mx.nd.array([2])])
    module.set_states(module.get_states()[::-1])
    assert [state.item() for state in module.get_states()] == [2, 1]


@pytest.mark.parametrize(("trained", "scored", "expected"), [(1, 2, [0, 1]), (2, 1, [0, 0])])
def test_an_update_is_for_the_bucket_of_the_last_backward_pass(trained, scored, expected):
    def layers(count):
        net = mx.sym.var("data")
        for _ in range(count):
            net = mx.sym.FullyConnected(net, num_hidden=1, no_bias=True)
        return mx.sym.MakeLoss(net), ["data"], None

    module, data = mx.mod.BucketingModule(layers, 2), [mx.nd.ones((1, 1))]
    module.bind([("data", (1, 1))])
    module.init_params(mx.init.One())
    module.init_optimizer(optimizer_params={"learning_rate": 1})
    for key in (2, trained):
        module.forward_backward(mx.io.DataBatch(data, bucket_key=key))
    module.forward(mx.io.DataBatch(data, bucket_key=scored), is_train=False)
    module.update()
    assert [weight.item() for weight in module.get_params()[0].values()] == expected
