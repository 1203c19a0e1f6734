import numpy as np
import pytest

import mx


def scores(mx, name, settings, classes):
    """A metric's recent and overall scores over equal batches. No classes means regression."""
    rng = np.random.RandomState(0)
    metric = mx.metric.create(name, **settings)
    for batch in range(5):
        if classes:
            label, pred = rng.randint(classes, size=12), rng.dirichlet(np.ones(classes), size=12)
        else:
            label, pred = rng.randn(2, 12, 3)
        metric.update([mx.nd.array(label)], [mx.nd.array(pred)])
        if batch == 2:
            overall = metric.get_global_name_value()
            metric.reset_local()
    return overall + metric.get_name_value()


@pytest.mark.parametrize(
    ("name", "settings", "classes"),
    [
        ("acc", {}, 4),
        ("top_k_acc", {"top_k": 2}, 4),
        ("ce", {}, 4),
        ("nll_loss", {"eps": 0.1}, 4),
        ("perplexity", {"ignore_label": None}, 4),
        ("perplexity", {"ignore_label": 0}, 4),
        ("f1", {}, 2),
        ("f1", {"average": "micro"}, 2),
        ("mcc", {}, 2),
        ("mcc", {"average": "micro"}, 2),
        ("pcc", {}, 4),
        ("mae", {}, 0),
        ("mse", {}, 0),
        ("pearsonr", {}, 0),
        ("loss", {}, 0),
        (["acc", "ce"], {}, 3),
    ],
    ids=str,
)
def test_scores_are_mxnets(name, settings, classes, mxnet):
    ours, expected = scores(mx, name, settings, classes), mxnet(scores, name, settings, classes)
    assert [name for name, _ in ours] == [name for name, _ in expected]
    np.testing.assert_allclose([value for _, value in ours], [value for _, value in expected], rtol=1e-5)


def test_pooled_scores_do_not_depend_on_the_batches():
    label, pred = 1000 + np.random.default_rng(0).normal(size=(2, 11)).astype("f")
    pearson = mx.metric.PearsonCorrelation(average="micro")
    metric = mx.metric.create(["mae", "mse", "rmse", pearson])
    for part in (slice(0, 10), slice(10, 11)):
        metric.update(mx.nd.array(label[part]), mx.nd.array(pred[part, None]))
        metric.reset_local()
    error = label - pred
    expected = [
        abs(error).mean(),
        (error**2).mean(),
        (error**2).mean() ** 0.5,
        np.corrcoef(label, pred)[0, 1],
    ]
    np.testing.assert_allclose(metric.get_global()[1], expected, rtol=1e-6)
    assert np.isnan(metric.get()[1]).all()


def test_pcc_takes_classes_as_they_come():
    metric = mx.metric.PCC()
    for labels in ([0, 1], [4, 2], [1, 0]):
        metric.update(mx.nd.array(labels), mx.nd.array(labels))
    assert metric.get() == ("pcc", 1)


def test_functions_subclasses_names_and_configs():
    class Largest(mx.metric.EvalMetric):
        def update(self, labels, preds):
            self.sum_metric += preds[0].max().item()
            self.num_inst += 1

    metric = mx.metric.create(
        [
            Largest("largest", output_names=["b"]),
            mx.metric.np(lambda label, pred: ((label == pred).sum(), 4), allow_extra_outputs=True),
            mx.metric.create(mx.metric.TopKAccuracy(2, output_names=["c"]).get_config()),
        ]
    )
    outputs = {"a": [1, 0], "b": [3, 7], "c": [[1, 2, 3], [1, 2, 3]]}
    metric.update_dict(
        {"y": mx.nd.array([1, 2])}, {name: mx.nd.array(each) for name, each in outputs.items()}
    )
    assert metric.get_global_name_value() == [
        ("largest", 7),
        ("custom(<lambda>)", 0.25),
        ("top_k_accuracy_2", 1),
    ]


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("acc", [], "needs a label for each output, but got 0 for 1"),
        ("acc", [[0, 1, 1]], r"labels of shape \(3,\) do not fit predictions of shape \(2, 3\)"),
        ("mse", [[0, 1]], "do not fit"),
        ("ce", [[0, 3]], "a label 3, but the classes are 0 to 2"),
        ("f1", [[0, 2]], "a label 2, but the classes are 0 to 1"),
        ("auc", [], "no evaluation metric 'auc'"),
    ],
)
def test_bad_input(name, labels, message):
    with pytest.raises(ValueError, match=message):
        mx.metric.create(name).update(list(map(mx.nd.array, labels)), [mx.nd.ones((2, 3))])


def test_float16_scores_may_have_more_classes_than_float16_can_count():
    metric = mx.metric.Accuracy()
    metric.update([mx.nd.array([4099])], [mx.nd.array(np.eye(1, 5000, 4099), dtype="float16")])
    assert metric.get() == ("accuracy", 1)


class OwnUpdate(mx.metric.Accuracy):
    def update(self, labels, preds):
        self.sum_metric += 3
        self.num_inst += 1


class OwnScore(mx.metric.MSE):
    def get(self):
        return self.name, 3 * super().get()[1]


class OwnTotals(mx.metric.Accuracy):
    def reset(self):
        self.seen = []

    def update(self, labels, preds):
        self.seen.append(3)

    def get(self):
        return self.name, max(self.seen)


@pytest.mark.parametrize("kind", [OwnUpdate, OwnScore, OwnTotals])
def test_a_subclass_need_not_know_of_global_scores(kind):
    module = mx.mod.Module(mx.sym.LinearRegressionOutput(mx.sym.var("data"), name="softmax"))
    batches = mx.io.NDArrayIter(np.ones((4, 1)), np.zeros((4, 1)), 2)
    module.bind(batches.provide_data, batches.provide_label)
    module.init_params()
    assert module.score(batches, kind())[0][1] == 3


@pytest.mark.parametrize("name", ["mae", "mse", "pearsonr"])
def test_values_in_another_layout_are_refused(name):
    metric, values = mx.metric.create(name), mx.nd.arange(6).reshape(2, 3)
    metric.update([values], [values.reshape(6, 1)])
    metric.update([values], [values.reshape(2, 1, 3)])
    with pytest.raises(
        ValueError, match=r"labels of shape \(2, 3\) do not fit predictions of shape \(3, 2\)"
    ):
        metric.update([values], [values.T])
