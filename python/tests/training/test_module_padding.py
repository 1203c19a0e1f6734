"""Scores and predictions cover the real examples, wherever an output has them."""

import numpy as np
import pytest

import mx

TIME, CLASSES = 3, 5
DATA, LABEL = mx.sym.var("data"), mx.sym.var("softmax_label")


def sequences(count=6, time=TIME):
    return np.random.default_rng(0).integers(CLASSES, size=(count, time))


def module_for(symbol, batches, **settings):
    has_label = "softmax_label" in symbol.list_arguments()
    module = mx.mod.Module(symbol, label_names=["softmax_label"] * has_label, **settings)
    module.bind(batches.provide_data, batches.provide_label if has_label else None, for_training=False)
    module.init_params(mx.init.One())
    return module


class TimeMajor(mx.io.DataIter):
    def __init__(self, values, layout="TN", label_layout="TN"):
        super().__init__(4)
        self._rows = mx.io.NDArrayIter(values, values, 4)
        self.provide_data = [mx.io.DataDesc("data", (values.shape[1], 4), layout=layout)]
        self.provide_label = [mx.io.DataDesc("softmax_label", (values.shape[1], 4), layout=label_layout)]
        self.reset = self._rows.reset

    def next(self):
        batch = self._rows.next()
        return mx.io.DataBatch([batch.data[0].T], [batch.label[0].T], batch.pad)


@pytest.mark.parametrize("count", [5, 6, 8])
@pytest.mark.parametrize("time", [3, 4, 8])
@pytest.mark.parametrize("built_in", [None, (4, -1), (4, 0)])
def test_time_major_outputs_keep_all_examples(count, time, built_in):
    values = sequences(count, time)
    batches = mx.io.NDArrayIter(values, batch_size=4)
    rows = DATA if built_in is None else DATA.reshape(built_in)
    scores = mx.sym.one_hot(rows.transpose(), CLASSES)
    by_time, by_example = module_for(mx.sym.Group([scores, rows * 2]), batches).predict(batches)
    assert by_time.tolist() == np.eye(CLASSES)[values.T].tolist()
    assert by_example.tolist() == (2 * values).tolist()


@pytest.mark.parametrize("shape", [(-1, CLASSES), (4 * TIME, CLASSES)], ids=["any size", "built in"])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)], ids=["batch first", "time first"])
def test_rows_of_time_and_batch(shape, order):
    values = sequences()
    batches = mx.io.NDArrayIter(values, values, 4)
    scores = mx.sym.one_hot(DATA.transpose(order), CLASSES).reshape(shape)
    module = module_for(mx.sym.SoftmaxOutput(scores, LABEL.transpose(order).reshape(-1)), batches)
    expected = [part.transpose(order).ravel().tolist() for part in (values[:4], values[4:])]
    assert [outputs[0].argmax(axis=1).tolist() for outputs, _, _ in module.iter_predict(batches)] == expected
    metric = mx.metric.np(
        lambda label, pred: ((label.transpose(order).ravel() == pred.argmax(1)).sum(), label.size)
    )
    assert module.score(batches, metric)[0][1] == 1
    assert metric.num_inst == values.size


@pytest.mark.parametrize("time", [3, 4])
@pytest.mark.parametrize("label_layout", ["TN", "NCHW"])
@pytest.mark.parametrize("wrap", [lambda batches: batches, mx.io.PrefetchingIter])
def test_time_major_inputs(time, label_layout, wrap):
    values = sequences(time=time)
    batches = wrap(TimeMajor(values, label_layout=label_layout))
    module, metric = module_for(mx.sym.one_hot(DATA, CLASSES), batches), mx.metric.Accuracy(axis=2)
    assert module.predict(batches).argmax(axis=2).tolist() == values.T.tolist()
    assert (module.score(batches, metric)[0][1], metric.num_inst) == (1, values.size)


def test_time_major_inputs_need_their_layout():
    batches = TimeMajor(sequences(), layout="NCHW", label_layout="NCHW")
    with pytest.raises(mx.MXNetError, match="give its DataDesc a layout"):
        module_for(DATA * 1, batches).predict(batches)


def test_an_output_over_the_whole_batch_ignores_the_padding():
    batches = mx.io.NDArrayIter(np.arange(24).reshape(6, 4), batch_size=4)
    means = module_for(DATA.mean(axis=0), batches).predict(batches, merge_batches=False)
    assert means[1][0].tolist() == [18, 19, 20, 21]
    with pytest.raises(mx.MXNetError, match="takes only batches of 4"):
        module_for(DATA.reshape((4, 4)).mean(axis=0), batches).predict(batches)


def test_an_output_without_examples_stays_whole():
    batches = mx.io.NDArrayIter(np.ones((6, 4)), batch_size=4)
    module = module_for(mx.sym.Group([DATA.reshape((-1, 4)), mx.sym.arange(4)]), batches)
    rows, constant = module.predict(batches, merge_batches=False)[1]
    assert (rows.shape, constant.tolist()) == ((2, 4), [0, 1, 2, 3])


def test_each_bucket_loses_its_padding():
    def sym_gen(length):
        return DATA.transpose() * length, ["data"], None

    class Buckets(mx.io.DataIter):
        provide_data, provide_label = (("data", (4, 2)),), ()

        def reset(self):
            self._rest = iter([(2, 0), (3, 1)])

        def next(self):
            key, pad = next(self._rest)
            return mx.io.DataBatch([mx.nd.arange(8).reshape(4, 2)], pad=pad, bucket_key=key)

    module, batches = mx.mod.BucketingModule(sym_gen, 2), Buckets(4)
    module.bind(batches.provide_data, for_training=False)
    module.init_params()
    batches.reset()
    for source in (batches, mx.io.PrefetchingIter(batches)):
        assert module.predict(source).tolist() == [[0, 4, 8, 12, 0, 6, 12], [2, 6, 10, 14, 3, 9, 15]]


def test_the_last_batch_takes_the_states_of_its_own_rows():
    batches = mx.io.NDArrayIter(np.zeros((6, 1)), batch_size=4)
    module = module_for(DATA + mx.sym.var("total"), batches, state_names=["total"])
    module.set_states([mx.nd.arange(4).reshape(4, 1)])
    for _ in range(2):
        assert module.predict(batches).reshape(-1).tolist() == [0, 1, 2, 3, 0, 1]


@pytest.mark.parametrize(
    "wrap", [lambda rows: rows, mx.io.PrefetchingIter, lambda rows: mx.io.ResizeIter(rows, 2)]
)
def test_every_prediction_has_all_rows(wrap):
    batches = wrap(mx.io.NDArrayIter(np.arange(5), batch_size=4))
    module = module_for(DATA * 1, batches)
    assert [module.predict(batches).tolist() for _ in range(3)] == [[0, 1, 2, 3, 4]] * 3


def test_examples_that_rolled_over_are_no_padding():
    batches = mx.io.ResizeIter(mx.io.NDArrayIter(np.arange(5), None, 4, last_batch_handle="roll_over"), 2)
    assert module_for(DATA * 1, batches).predict(batches).tolist() == [0, 1, 2, 3, 4, 0, 1, 2]


@pytest.mark.parametrize("shape", [(-1, CLASSES), (4 * TIME, CLASSES)], ids=["any size", "built in"])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)], ids=["batch first", "time first"])
def test_the_training_metric_counts_each_example_once(shape, order):
    values, seen = sequences(), []
    scores = mx.sym.Embedding(DATA.transpose(order), input_dim=CLASSES, output_dim=CLASSES, name="table")
    network = mx.sym.SoftmaxOutput(scores.reshape(shape), LABEL.transpose(order).reshape(-1))

    def note(label, pred):
        assert pred.argmax(1).tolist() == label.transpose(order).ravel().tolist()
        seen.extend(label.tolist())
        return 0

    batches, perfect = mx.io.NDArrayIter(values, values, 4), {"table_weight": np.eye(CLASSES)}
    mx.mod.Module(network).fit(batches, eval_metric=mx.metric.np(note), num_epoch=1, arg_params=perfect)
    assert seen == values.tolist()


def test_an_output_of_the_labels_alone_loses_its_padding_too():
    loss = mx.sym.MakeLoss(mx.sym.FullyConnected(DATA, num_hidden=1))
    module = mx.mod.Module(mx.sym.Group([loss, mx.sym.BlockGrad(LABEL, name="target")]))
    mean = mx.metric.Loss(output_names=["target_output"])
    module.fit(mx.io.NDArrayIter(np.ones((5, 2)), np.arange(5), 4), eval_metric=mean, num_epoch=1)
    assert (mean.get()[1], mean.num_inst) == (2, 5)


@pytest.mark.parametrize("round_batch", [False, True])
@pytest.mark.parametrize("rows", [DATA, DATA.reshape((4, 1))], ids=["any size", "built in"])
def test_training_learns_nothing_from_padding(tmp_path, rows, round_batch):
    np.savetxt(tmp_path / "ones.csv", np.ones(5))
    files = {"data_csv": tmp_path / "ones.csv", "label_csv": tmp_path / "ones.csv"}
    batches = mx.io.CSVIter(**files, data_shape=(1,), batch_size=4, round_batch=round_batch)
    line = mx.sym.LinearRegressionOutput(mx.sym.FullyConnected(rows, num_hidden=1, name="fc"), LABEL)
    module, error = mx.mod.Module(line), mx.metric.MAE()
    perfect = {"fc_weight": np.zeros((1, 1)), "fc_bias": np.ones(1)}
    module.fit(batches, eval_metric=error, num_epoch=2, arg_params=perfect)
    assert (error.get()[1], error.num_inst) == (0, 5)
    assert [module.predict(batches).tolist() for _ in range(2)] == [[[1]] * 5] * 2
