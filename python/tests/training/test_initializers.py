import numpy as np
import pytest

import mx


def filled(mx, text, name, shape, is_own=False):
    mx.random.seed(0)
    array = mx.nd.ones(shape) * 9
    initializer = mx.init.Constant(5) if is_own else mx.init.create(text)
    initializer(mx.init.InitDesc(name, {"__init__": text} if is_own else {}), array)
    return array.asnumpy(), mx.init.create(text).dumps()


def fused(mode, layers, is_bidirectional):
    settings = f'"num_hidden": 2, "num_layers": {layers}, "bidirectional": {is_bidirectional}'
    return f'["fusedrnn", {{"init": null, "mode": "{mode}", {settings}}}]'


@pytest.mark.parametrize(
    "case",
    [
        *(("normal", f"a_{ending}", (3,)) for ending in ("bias", "beta", "gamma", "min", "max")),
        ("zeros", "a_weight", (3,)),
        ("one", "a_weight", (3,)),
        ('["constant", {"value": 0.25}]', "a_gamma", (3,), True),
        ("bilinear", "a_weight", (2, 1, 4, 4)),
        ("bilinear", "a_weight", (1, 2, 5, 5)),
        ('["lstmbias", {"forget_bias": 2}]', "a_bias", (12,), True),
        (fused("lstm", 2, "true"), "rnn_parameters", (272,), True),
        (fused("gru", 1, "false"), "rnn_parameters", (42,), True),
    ],
    ids=str,
)
def test_fixed_values_are_mxnets(case, mxnet):
    (ours, text), (expected, expected_text) = filled(mx, *case), mxnet(filled, *case)
    np.testing.assert_allclose(ours, expected, rtol=1e-6)
    assert text == expected_text


@pytest.mark.parametrize(
    "text",
    [
        "uniform",
        "normal",
        "xavier",
        "msraprelu",
        '["xavier", {"rnd_type": "gaussian", "factor_type": "in", "magnitude": 2}]',
        '["xavier", {"factor_type": "out"}]',
    ],
)
def test_random_values_spread_as_mxnets(text, mxnet):
    case = (text, "a_weight", (200, 50, 3, 3))
    (ours, dumped), (expected, expected_dumped) = filled(mx, *case), mxnet(filled, *case)
    quantiles = [0.02, 0.25, 0.75, 0.98]
    np.testing.assert_allclose(np.quantile(ours, quantiles), np.quantile(expected, quantiles), rtol=0.05)
    assert dumped == expected_dumped


def test_initializers_that_hold_arrays_or_others_survive_as_text():
    rows = mx.init.Constant(mx.nd.array([1, 2])).dumps()
    assert filled(mx, rows, "a_weight", (2, 2))[0].tolist() == [[1, 2], [1, 2]]
    nested = mx.init.FusedRNN(mx.init.Constant(2), num_hidden=1, num_layers=1, mode="rnn_tanh").dumps()
    assert filled(mx, nested, "rnn_parameters", (5,))[0].tolist() == [2, 2, 2, 0, 0]


@pytest.mark.parametrize("shape", [(3, 2, 4), (7, 3)])
def test_orthogonal(shape):
    matrix = filled(mx, '["orthogonal", {"scale": 2}]', "a_weight", shape)[0].reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix)[1], [2, 2, 2], rtol=1e-5)


def test_a_module_honours_the_tags_of_variables():
    weight = mx.sym.var("w", init=mx.init.Constant(3))
    net = mx.sym.FullyConnected(mx.sym.var("data"), weight, num_hidden=1, name="dense")
    net = mx.sym.LeakyReLU(mx.sym.BatchNorm(net, name="norm"), act_type="prelu", name="leak")
    module = mx.mod.Module(net)
    module.bind([("data", (2, 1))])
    module.init_params(mx.init.Xavier())
    assert {name: array.item() for group in module.get_params() for name, array in group.items()} == {
        "w": 3,
        "dense_bias": 0,
        "leak_gamma": 0.25,
        "norm_gamma": 1,
        "norm_beta": 0,
        "norm_moving_mean": 0,
        "norm_moving_var": 1,
    }


def test_load_and_mixed(tmp_path):
    mx.nd.save(tmp_path / "saved", {"arg:a_weight": mx.nd.array([7])})
    initializer = mx.init.Load(
        tmp_path / "saved", mx.init.Mixed(["b", "c"], [mx.init.One(), mx.init.Constant(2)])
    )
    array = mx.nd.zeros(1)
    for name, expected in (("a_weight", 7), ("b_weight", 1), ("cb_weight", 2)):
        initializer(name, array)
        assert array.item() == expected
    with pytest.raises(ValueError, match="no pattern matches d_weight"):
        initializer("d_weight", array)
    with pytest.raises(ValueError, match=r"has shape \(2,\), but was saved as \(1,\)"):
        initializer("a_weight", mx.nd.zeros(2))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (("uniform", "table", (2,)), "cannot tell from its name how to initialise table"),
        (("xavier", "a_weight", (2,)), "Xavier needs at least 2 axes"),
        (('["xavier", {"rnd_type": "normal"}]', "a_weight", (2, 2)), "one of uniform, gaussian"),
        (('["xavier"', "a_weight", (2,), True), "does not describe an initializer"),
        ((fused("lstm", 1, "false"), "p", (33,), True), "33 elements, which does not fit"),
    ],
)
def test_bad_input(case, message):
    with pytest.raises(ValueError, match=message):
        filled(mx, *case)
