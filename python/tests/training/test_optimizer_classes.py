"""`mx.optimizer` and `mx.lr_scheduler`. test_optimizers.py has the update operators."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import mx

FIXTURES = Path(__file__).parents[1] / "fixtures"
RULES = [
    ("sgd", {}),
    ("sgd", {"momentum": 0.9}),
    ("nag", {}),
    ("nag", {"momentum": 0.9}),
    ("signum", {"wd_lh": 0.1}),
    ("signum", {"momentum": 0}),
    ("dcasgd", {"lamda": 2}),
    ("lars", {"eta": 0.5}),
    ("lars", {"momentum": 0.9, "eta": 0.5, "eps": 0.1}),
    ("lbsgd", {"momentum": 0.9, "batch_scale": 2, "updates_per_epoch": 1}),
    ("lbsgd", {"warmup_strategy": "lars"}),
    ("adam", {}),
    ("adamax", {}),
    ("nadam", {}),
    ("ftml", {}),
    ("lamb", {}),
    ("lamb", {"lower_bound": 3.0, "upper_bound": 3.1, "bias_correction": False}),
    ("adagrad", {}),
    ("adadelta", {}),
    ("rmsprop", {}),
    ("rmsprop", {"centered": True, "clip_weights": 1}),
    ("ftrl", {}),
]
rules = pytest.mark.parametrize(("name", "settings"), RULES, ids=[name for name, _ in RULES])


def descend(mx, name, settings, is_tuned, names, dtype="float32"):
    rng = np.random.RandomState(0)
    if is_tuned:
        schedule = mx.lr_scheduler.FactorScheduler(2, 0.5)
        tuning = {"learning_rate": 0.1, "lr_scheduler": schedule, "wd": 0.1, "rescale_grad": 0.5}
        settings = {**tuning, "clip_gradient": 0.6, **settings}
    optimizer = mx.optimizer.create(name, param_idx2name=dict(enumerate(names)), **settings)
    optimizer.set_lr_mult({"b_weight": 0.3})
    updater = mx.optimizer.get_updater(optimizer)
    weights = [mx.nd.array(rng.randn(3, 4), dtype=dtype) for _ in names]
    for _ in range(6):
        grads = [mx.nd.array(rng.randn(3, 4), dtype=dtype) for _ in names]
        updater(list(range(len(names))), grads, weights)
    return np.array([weight.asnumpy() for weight in weights])


@rules
@pytest.mark.parametrize("is_tuned", [False, True], ids=["defaults", "tuned"])
def test_the_steps_are_mxnets(name, settings, is_tuned, mxnet):
    # These step around MXNet's faults, which docs/training.md lists.
    if name == "nag" and settings:
        settings = settings | {"wd": 0}
    if name in ("ftrl", "lbsgd"):
        settings = settings | {"lr_scheduler": None}
    names = ["a_weight"] if name == "nadam" else ["a_weight", "a_bias", "b_weight"]
    arguments = (name, settings, is_tuned, names)
    np.testing.assert_allclose(descend(mx, *arguments), mxnet(descend, *arguments), rtol=1e-5, atol=2e-6)


@rules
def test_weights_do_not_depend_on_each_other_and_gradients_stay(name, settings):
    updater = mx.optimizer.get_updater(mx.optimizer.create(name, wd=0.1, **settings))
    weights, grad = [mx.nd.array([1, -2, 0]), mx.nd.array([1, -2, 0])], mx.nd.array([0.5, 1, 0])
    for _ in range(4):
        updater([0, 1], [grad, grad], weights)
    assert weights[0].tolist() == weights[1].tolist() != [1, -2, 0]
    assert np.isfinite(weights[0].asnumpy()).all()
    assert grad.tolist() == [0.5, 1, 0]


@pytest.mark.parametrize("name", ["sgd", "nag", "adam", "lamb"])
def test_multi_precision_is_mxnets(name, mxnet):
    arguments = (name, {"multi_precision": True}, True, ["a_weight", "a_bias"], "float16")
    np.testing.assert_allclose(descend(mx, *arguments), mxnet(descend, *arguments), rtol=1e-3)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_multi_precision_keeps_steps_too_small_for_the_weight(dtype):
    updater = mx.optimizer.get_updater(mx.optimizer.SGD(learning_rate=2**-13, multi_precision=True))
    weights = [mx.nd.ones(1, dtype=dtype), mx.nd.ones(1)]
    for _ in range(64):
        updater([0, 1], [mx.nd.ones(1, dtype=dtype), mx.nd.ones(1)], weights)
    assert [weight.item() for weight in weights] == [1 - 2**-7] * 2


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_adamw_decays_the_weight_and_not_the_gradient(stype):
    settings = {"learning_rate": 0.1, "wd": 0.3, "epsilon": 0.01, "rescale_grad": 0.5, "clip_gradient": 0.6}
    updater = mx.optimizer.get_updater(mx.optimizer.create("adamw", **settings))
    expected, *grads = np.random.RandomState(0).randn(5, 3, 4)
    weight, mean, square = mx.nd.array(expected), 0, 0
    for count, grad in enumerate(grads, 1):
        updater(0, mx.nd.array(grad).tostype(stype), weight)
        clipped = np.clip(grad * 0.5, -0.6, 0.6)
        mean, square = 0.9 * mean + 0.1 * clipped, 0.999 * square + 0.001 * clipped**2
        step = mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.999**count)) + 0.01)
        expected = expected - 0.1 * (step + 0.3 * expected)
    np.testing.assert_allclose(weight.asnumpy(), expected, rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize("base", [mx.optimizer.SGD, mx.optimizer.LAMB])
def test_an_update_of_ones_own_gets_single_arrays_unless_it_asks_for_lists(base):
    seen = []

    class Watching:
        def update(self, index, weight, grad, state):
            seen.append(index)
            super().update(index, weight, grad, state)

    class Single(Watching, base):
        pass

    class Listed(Single):
        aggregate_num = 2

    class Renamed(base):
        pass

    for rule in (Single, Listed):
        weights = [mx.nd.ones(2), mx.nd.ones(2)]
        mx.optimizer.get_updater(rule())([0, 1], [mx.nd.ones(2)] * 2, weights)
        assert weights[0].tolist() == weights[1].tolist() != [1, 1]
    assert seen == [0, 1, [0, 1]]
    assert Renamed.aggregate_num == base.aggregate_num > 0


def two_steps(name, grad, **settings):
    updater, weight = mx.optimizer.get_updater(mx.optimizer.create(name, **settings)), mx.nd.zeros(grad.shape)
    updater(0, grad, weight)
    updater(0, grad, weight)
    return weight.asnumpy()


def test_the_rules_that_mxnet_cannot_show():
    mx.random.seed(0)
    noisy = two_steps("sgld", mx.nd.ones(40_000), learning_rate=0.5)
    np.testing.assert_allclose([noisy.mean(), noisy.var()], [-0.5, 1], atol=0.03)
    # The row's mean square is 25, then 50.
    grouped = two_steps("groupadagrad", mx.nd.array([[1, 7]]), learning_rate=1)
    np.testing.assert_allclose(grouped, -np.array([[1, 7]]) * (25**-0.5 + 50**-0.5), rtol=1e-5)
    # The second gradient is corrected to 1 + 0.5 * 1 * -1.
    assert two_steps("dcasgd", mx.nd.ones(2), learning_rate=1, momentum=0.5, lamda=0.5).tolist() == [-2, -2]


def test_multipliers_come_from_variables_names_and_calls():
    net = mx.sym.var("a_weight", lr_mult=2, wd_mult=3) + mx.sym.var("a_bias") + mx.sym.var("b_gamma")
    optimizer = mx.optimizer.SGD(
        learning_rate=1, wd=1, sym=net, param_idx2name=dict(enumerate(net.list_inputs()))
    )
    optimizer.set_lr_mult({1: 5, "b_gamma": 7})
    weights = [mx.nd.ones(1) for _ in range(3)]
    mx.optimizer.get_updater(optimizer)([0, 1, 2], [mx.nd.ones(1)] * 3, weights)
    assert [weight.item() for weight in weights] == [1 - 2 * 4, 1 - 5, 1 - 7 * 2]


def test_a_subclass_written_for_mxnet_works():
    @mx.optimizer.register
    class Halving(mx.optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            self._update_count(index)
            weight[:] -= self._get_lr(index) * (grad + self._get_wd(index) * weight) / 2**self.num_update

    assert two_steps("halving", mx.nd.ones(1), learning_rate=4).tolist() == [-3]


@rules
def test_saved_states_go_on_exactly(name, settings):
    def updater():
        schedule = mx.lr_scheduler.FactorScheduler(1, 0.8)
        return mx.optimizer.get_updater(mx.optimizer.create(name, lr_scheduler=schedule, **settings))

    grads = mx.nd.array(np.random.default_rng(0).normal(size=(6, 4)))
    first, second, weight = updater(), updater(), mx.nd.ones(4)
    for grad in grads[:3]:
        first("w", grad, weight)
    second.set_states(first.get_states())
    resumed = weight.copy()
    for grad in grads[3:]:
        first("w", grad, weight)
        second("w", grad, resumed)
    assert resumed.tolist() == weight.tolist()


def test_states_of_version_1_load():
    updater = mx.optimizer.get_updater(mx.optimizer.Nadam())
    updater.set_states((FIXTURES / "optimizer-1.states").read_bytes())
    unbroken, weights = mx.optimizer.get_updater(mx.optimizer.Nadam()), [mx.nd.ones(2), mx.nd.ones(2)]
    grads = [mx.nd.array([1, -2]), mx.nd.array([3, 4])]
    unbroken([0, "w"], grads, weights)  # the step that the file was saved after
    resumed = [weight.copy() for weight in weights]
    unbroken([0, "w"], grads[::-1], weights)
    updater([0, "w"], grads[::-1], resumed)
    np.testing.assert_allclose(mx.nd.stack(*resumed).asnumpy(), mx.nd.stack(*weights).asnumpy(), rtol=1e-6)


def test_states_that_do_not_fit_are_refused(tmp_path):
    saved = (FIXTURES / "optimizer-1.states").read_bytes()
    updater = mx.optimizer.get_updater(mx.optimizer.Nadam())
    for content, message in [
        (pickle.dumps({0: None}), "is a Python pickle"),
        (saved[:-20], "cannot read optimizer states"),
        (b"", "cannot read optimizer states"),
        (saved.replace(b'"version": 1', b'"version": 2'), "has version 2"),
        (saved.replace(b'"counts"', b'"mounts"'), "lacks 'counts'"),
        (saved.replace(b"Nadam", b"Other"), "states of Other, not of Nadam"),
        ((FIXTURES / "0.1-0007.params").read_bytes(), "an array file of another kind"),
    ]:
        with pytest.raises(mx.MXNetError, match=message):
            updater.set_states(content)
    updater.set_states(saved)
    with pytest.raises(
        mx.MXNetError, match=r"saved state of 'w' is \[float32 \(2,\).*needs \[float32 \(3,\)"
    ):
        updater("w", mx.nd.ones(3), mx.nd.ones(3))


def rates(mx, name, settings):
    schedule = getattr(mx.lr_scheduler, name)(**settings)
    return [schedule(update) for update in range(30)]


@pytest.mark.parametrize(
    "warmup",
    [{}, {"warmup_steps": 4, "warmup_begin_lr": 0.001}, {"warmup_steps": 7, "warmup_mode": "constant"}],
)
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("FactorScheduler", {"step": 3, "factor": 0.5, "stop_factor_lr": 1e-4}),
        ("MultiFactorScheduler", {"step": [2, 9, 10], "factor": 0.1, "base_lr": 2}),
        ("PolyScheduler", {"max_update": 20, "final_lr": 0.002}),
        ("CosineScheduler", {"max_update": 20, "base_lr": 3}),
    ],
)
def test_schedules_are_mxnets(name, settings, warmup, mxnet):
    arguments = (name, settings | warmup)
    np.testing.assert_allclose(rates(mx, *arguments), mxnet(rates, *arguments), rtol=1e-12)


@pytest.mark.parametrize("name", ["FactorScheduler", "PolyScheduler", "CosineScheduler"])
def test_a_rate_that_was_chosen_counts_wherever_it_was_given(name):
    def rates_of(optimizer):
        return [optimizer.lr_scheduler(update) for update in (2, 4)]

    schedule = getattr(mx.lr_scheduler, name)
    for optimizer in (mx.optimizer.SGD, mx.optimizer.Adam):
        assert rates_of(optimizer(learning_rate=0.5, lr_scheduler=schedule(9, warmup_steps=4))) == [0.25, 0.5]
        assert rates_of(optimizer(lr_scheduler=schedule(9, base_lr=0.01, warmup_steps=4))) == [0.005, 0.01]
    assert mx.optimizer.Adam(lr_scheduler=schedule(9)).learning_rate == 0.001


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mx.optimizer.create("adamm"), "no optimizer 'adamm'; there are adadelta"),
        (lambda: mx.optimizer.Adam(beta1=1), "below 1"),
        (lambda: mx.optimizer.SGD(lr_scheduler=lambda _: 1).set_learning_rate(2), "cannot be set"),
        (lambda: mx.lr_scheduler.FactorScheduler(0), "at least 1"),
        (lambda: mx.lr_scheduler.MultiFactorScheduler([3, 3]), "rising"),
        (lambda: mx.lr_scheduler.CosineScheduler(5, warmup_steps=5), "above warmup_steps"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("name", ["sgd", "adamax", "nadam", "adadelta", "dcasgd"])
def test_a_negative_limit_turns_clipping_off(name):
    weights = {limit: mx.nd.ones(2) for limit in (None, -1)}
    for limit, weight in weights.items():
        mx.optimizer.get_updater(mx.optimizer.create(name, clip_gradient=limit))(
            0, mx.nd.array([3, -3]), weight
        )
    assert weights[-1].tolist() == weights[None].tolist()
