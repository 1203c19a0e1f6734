import logging
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import mx

RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 6)).astype("f")
Y = (X @ RNG.normal(size=(6, 3))).argmax(axis=1).astype("f")


def network(dropout=0):
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=8, name="hidden")
    net = mx.sym.Dropout(mx.sym.relu(mx.sym.BatchNorm(net, fix_gamma=False, name="norm")), p=dropout)
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=3, name="scores"), name="softmax")


def batches(size=10, **settings):
    return mx.io.NDArrayIter(X, Y, size, **settings)


def values_of(module):
    return {name: array.tolist() for group in module.get_params() for name, array in group.items()}


def fitted(module=None, **settings):
    mx.random.seed(0)
    module = module or mx.mod.Module(network())
    module.fit(batches(), **({"num_epoch": 2} | settings))
    return module


def fit_and_report(mx, graph, x, y, optimizer, settings, store, frozen):
    rng = np.random.RandomState(1)
    shapes = {"hidden_weight": (8, 6), "scores_weight": (3, 8)}
    module = mx.mod.Module(mx.sym.load_json(graph), fixed_param_names=frozen)
    seen = []

    def note(param):
        seen.append([param.epoch, param.nbatch, *param.eval_metric.get()[1]])

    module.fit(
        mx.io.NDArrayIter(x, y, 16),
        mx.io.NDArrayIter(x, y, 25),
        eval_metric=["acc", "ce"],
        num_epoch=3,
        kvstore=mx.kv.create("local") if store else "local",
        optimizer=optimizer,
        optimizer_params={**settings, "lr_scheduler": mx.lr_scheduler.FactorScheduler(5, 0.5)},
        arg_params={name: mx.nd.array(rng.randn(*shape)) for name, shape in shapes.items()},
        allow_missing=True,
        # MXNet's metric counts the padding too.
        batch_end_callback=lambda param: param.locals["data_batch"].pad or note(param),
        eval_end_callback=note,
    )
    report = {name: array.asnumpy() for group in module.get_params() for name, array in group.items()}
    return {**report, "seen": np.array(seen), "out": module.predict(mx.io.NDArrayIter(x, y, 16)).asnumpy()}


@pytest.mark.parametrize(
    "case",
    [
        ("sgd", {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.05}, False, None),
        ("nag", {"learning_rate": 0.1, "momentum": 0.5}, True, None),
        ("adam", {"learning_rate": 0.01, "wd": 0.05}, False, ["hidden_weight", "hidden_bias"]),
    ],
    ids=["sgd", "store", "frozen"],
)
def test_a_run_is_mxnets(case, mxnet):
    arguments = (network().tojson(), X, Y, *case)
    ours, expected = fit_and_report(mx, *arguments), mxnet(fit_and_report, *arguments)
    assert ours.keys() == expected.keys()
    for name, values in ours.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-4, atol=1e-5, err_msg=name)


def test_a_float16_network_trains_on_float32_batches():
    net = mx.sym.FullyConnected(mx.sym.var("data", dtype="float16"), num_hidden=3, name="scores")
    settings = {"learning_rate": 0.3, "momentum": 0.9, "multi_precision": True}
    module = fitted(
        mx.mod.Module(mx.sym.SoftmaxOutput(net, name="softmax")), optimizer_params=settings, num_epoch=5
    )
    assert module.get_params()[0]["scores_weight"].dtype == np.float16
    assert module.score(batches(), "acc")[0][1] > 0.9


def test_frozen_layers_stay():
    start = values_of(fitted(num_epoch=0))
    end = values_of(fitted(mx.mod.Module(network(), fixed_param_names=["hidden_weight"])))
    assert end["hidden_weight"] == start["hidden_weight"]
    assert end["scores_weight"] != start["scores_weight"]


def test_padding_does_not_count_and_any_batch_size_runs():
    module = fitted()
    whole = module.predict(X).asnumpy()
    entropy = -np.log(whole[np.arange(50), Y.astype(int)]).mean()
    for size in (7, 49, 64):
        np.testing.assert_allclose(module.predict(batches(size)).asnumpy(), whole, rtol=1e-5)
        assert module.score(batches(size), "ce")[0][1] == pytest.approx(entropy, rel=1e-5)
    assert [len(part) for (part,) in module.predict(batches(20), merge_batches=False)] == [20, 20, 10]
    assert len(module.predict(batches(20), num_batch=2)) == 40


def test_a_short_batch_trains_the_same_weights():
    line = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="line")
    module = mx.mod.Module(mx.sym.LinearRegressionOutput(line, name="y"), label_names=["y_label"])
    module.bind([("data", (4, 6))], [("y_label", (4,))], inputs_need_grad=True)
    module.init_params(mx.init.Zero())
    module.init_optimizer(optimizer_params={"learning_rate": 0.1})
    weight = np.zeros(6)
    for size in (4, 3, 4, 2, 1, 4):
        module.forward_backward(mx.io.DataBatch([mx.nd.array(X[:size])], [mx.nd.array(Y[:size])]))
        module.update()
        error = X[:size] @ weight - Y[:size]
        np.testing.assert_allclose(module.get_input_grads()[0].asnumpy(), np.outer(error, weight), atol=1e-6)
        weight -= 0.1 * error @ X[:size] / 4
    np.testing.assert_allclose(module.get_params()[0]["line_weight"].asnumpy()[0], weight, rtol=1e-5)


def rows_from_a_file(folder):
    np.savetxt(folder / "x.csv", X)
    np.savetxt(folder / "y.csv", Y)
    files = {"data_csv": str(folder / "x.csv"), "label_csv": str(folder / "y.csv")}
    return mx.io.CSVIter(
        **files, data_shape=(6,), batch_size=12, shuffle=True, round_batch=False, label_name="softmax_label"
    )


@pytest.mark.parametrize(
    "source", [lambda _: batches(12, shuffle=True), rows_from_a_file], ids=["arrays", "file"]
)
def test_a_resumed_run_equals_an_unbroken_one(source, tmp_path):
    def run(prefix, stop_in_epoch=None):
        def interrupt(param):
            if (param.epoch, param.nbatch) == (stop_in_epoch, 2):
                raise KeyboardInterrupt

        mx.random.seed(1)
        np.random.seed(1)
        module = mx.mod.Module(network(dropout=0.3))
        settings = {"lr_scheduler": mx.lr_scheduler.CosineScheduler(25, 0.05, warmup_steps=3)}
        data = (source(tmp_path), batches(shuffle=True))
        saving = {"checkpoint": tmp_path / prefix, "resume": True, "batch_end_callback": interrupt}
        module.fit(*data, num_epoch=5, optimizer="adam", optimizer_params=settings, **saving)
        return values_of(module)

    with pytest.raises(KeyboardInterrupt):
        run("broken", stop_in_epoch=2)
    unbroken = run("unbroken")
    assert run("broken", stop_in_epoch=1) == unbroken
    assert run("broken", stop_in_epoch=4) == unbroken  # nothing is left to do


def test_resuming_as_in_mxnet(tmp_path):
    settings = {"optimizer": "adam", "num_epoch": 4}
    module = mx.mod.Module(network())
    save = mx.callback.module_checkpoint(module, tmp_path / "net", period=2, save_optimizer_states=True)
    fitted(module, epoch_end_callback=[save, mx.callback.do_checkpoint(tmp_path / "plain", 3)], **settings)
    assert sorted(path.name for path in tmp_path.glob("*.params")) == [
        "net-0002.params",
        "net-0004.params",
        "plain-0003.params",
    ]
    for has_states in (True, False):
        resumed = fitted(mx.mod.Module.load(tmp_path / "net", 2, has_states), begin_epoch=2, **settings)
        assert (values_of(resumed) == values_of(module)) == has_states


def save_on_mxnet(mx, graph, x, y, prefix):
    module = mx.mod.Module(mx.sym.load_json(graph))
    module.fit(mx.io.NDArrayIter(x, y, 10), num_epoch=1, optimizer="adam")
    module.save_checkpoint(prefix, 1, save_optimizer_states=True)
    return module.predict(mx.io.NDArrayIter(x, y, 10)).asnumpy()


def test_mxnets_checkpoint_loads_but_its_pickled_states_do_not(mxnet, tmp_path):
    expected = mxnet(save_on_mxnet, network().tojson(), X, Y, str(tmp_path / "net"))
    module = mx.mod.Module.load(tmp_path / "net", 1, load_optimizer_states=True, label_names=None)
    module.bind([("data", (1, 6))], for_training=False)
    np.testing.assert_allclose(module.predict(batches()).asnumpy(), expected, rtol=1e-5)
    with pytest.raises(mx.MXNetError, match=r"net-0001.states is a Python pickle"):
        module.fit(batches(), num_epoch=2, optimizer="adam")


def test_binding_again_keeps_the_parameters_and_the_optimizer():
    settings = {"optimizer_params": {"momentum": 0.9}}
    module = fitted(**settings)
    module.bind([("data", (3, 6))], for_training=False, force_rebind=True)
    assert module.output_shapes == [("softmax_output", (3, 3))]
    assert values_of(fitted(module, **settings)) == values_of(fitted(num_epoch=4, **settings))


def test_a_module_can_share_anothers_parameters():
    first, second = fitted(), mx.mod.Module(network())
    second.bind([("data", (5, 6))], for_training=False, shared_module=first)
    fitted(first)
    assert values_of(second) == values_of(first)


def test_states_last_from_batch_to_batch():
    module = mx.mod.Module(mx.sym.var("data") + mx.sym.var("total"), label_names=None, state_names=["total"])
    module.bind([("data", (1, 2))], for_training=False)
    module.init_params()
    module.set_states(value=10)
    for _ in range(3):
        module.forward(mx.io.DataBatch([mx.nd.ones((1, 2))]))
        module.set_states(module.get_outputs(merge_multi_context=False))
    assert module.get_states()[0].tolist() == [[13, 13]]


def train_buckets(mx):
    def sym_gen(length):
        words = mx.sym.Embedding(mx.sym.var("data"), input_dim=5, output_dim=3, name="embedding")
        scores = mx.sym.FullyConnected(mx.sym.sum(words, axis=1) / length, num_hidden=2)
        return mx.sym.SoftmaxOutput(scores, name="softmax"), ["data"], ["softmax_label"]

    rng = np.random.RandomState(0)
    module = mx.mod.BucketingModule(sym_gen, default_bucket_key=6)
    module.bind([("data", (4, 6))], [("softmax_label", (4,))])
    module.init_params(
        arg_params={"embedding_weight": mx.nd.array(rng.randn(5, 3))},
        allow_missing=True,
        initializer=mx.init.One(),
    )
    module.init_optimizer(optimizer_params={"learning_rate": 0.5, "momentum": 0.9})
    for length in (3, 6, 2, 3, 4, 6):
        data, label = mx.nd.array(rng.randint(5, size=(4, length))), mx.nd.array(rng.randint(2, size=4))
        shapes = {"provide_data": [("data", data.shape)], "provide_label": [("softmax_label", (4,))]}
        module.forward_backward(mx.io.DataBatch([data], [label], bucket_key=length, **shapes))
        module.update()
    return {name: array.asnumpy() for name, array in module.get_params()[0].items()}


def test_bucketing_is_mxnets(mxnet):
    ours, expected = train_buckets(mx), mxnet(train_buckets)
    assert ours.keys() == expected.keys()
    for name, values in ours.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-4, atol=1e-6)


def test_a_notebook_shows_the_bar_unless_told_not_to(capsys, monkeypatch):
    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    fitted()
    assert "Epoch 2/2" in capsys.readouterr().out
    fitted(progress=False)
    shell = None  # IPython is only imported
    fitted()
    assert capsys.readouterr() == ("", "")


def test_reports(capsys, caplog):
    fitted()
    assert capsys.readouterr().err == ""
    callbacks = [
        mx.callback.Speedometer(10, 2),
        mx.callback.log_train_metric(3),
        mx.callback.ProgressBar(5, 5),
    ]
    with caplog.at_level(logging.INFO):
        fitted(eval_data=batches(), batch_end_callback=callbacks, progress=True)
    bar = capsys.readouterr().err
    assert all(part in bar for part in ("Epoch 2/2", "5/5", "accuracy"))
    for line in (
        "Epoch[1] Batch [2-4]\tSpeed",
        "Iter[1] Batch[3] Train-accuracy",
        "[===--] 60%",
        "Validation-accuracy",
    ):
        assert line in caplog.text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda module: mx.mod.Module(network(), ["image"]), "data_names has 'image'"),
        (lambda module: mx.mod.Module(network(), fixed_param_names=["hidden"]), "fixed_param_names has"),
        (
            lambda module: mx.mod.Module(network(), context=mx.gpu()).bind([("data", (1, 6))], None, False),
            "CPU",
        ),
        (lambda module: module.predict(X), "not bound"),
        (lambda module: module.fit(batches()), "needs num_epoch"),
        (lambda module: module.fit(batches(label_name="y"), num_epoch=1), "needs labels for softmax_label"),
        (lambda module: module.fit(batches(data_name="x"), num_epoch=1), r"data is named \['x'\]"),
        (lambda module: module.fit(batches(60, last_batch_handle="discard"), num_epoch=1), "gave no batches"),
        (lambda module: fitted(module, resume=True), "resume needs the prefix"),
        (lambda module: fitted(module, checkpoint="/no/such/net"), "/no/such is not a folder"),
        (lambda module: fitted(module, arg_params={"hidden_bias": X[0]}), "no values for hidden_weight"),
        (
            lambda module: fitted(module).set_params({"hidden_bias": X[0]}, {}, True),
            r"bound with shape \(8,\)",
        ),
        (lambda module: fitted(module).set_params({"hiden_bias": X[0]}, {}, True), "has no hiden_bias"),
        (lambda module: fitted(module).predict(X[:, :5]), "hidden_weight"),
        (lambda module: fitted(module).forward_backward(mx.io.DataBatch([mx.nd.array(X)])), "has no labels"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call(mx.mod.Module(network()))


def test_parameters_load_from_a_file_without_prefixes(tmp_path):
    trained, other = fitted(), fitted(num_epoch=1)
    arguments, states = trained.get_params()
    mx.nd.save(tmp_path / "a.safetensors", arguments | states)
    other.load_params(tmp_path / "a.safetensors")
    assert values_of(other) == values_of(trained)
