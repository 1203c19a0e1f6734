"""What the table of operator cases cannot say about activations, normalisations, losses and RNN."""

import numpy as np
import pytest

import mx

RNN = {"state_size": 4, "num_layers": 2, "state_outputs": True}

LAYERS = [
    ("LeakyReLU", (2, 3, 4), {"act_type": "prelu"}),
    ("LeakyReLU", (2, 3), {"act_type": "rrelu"}),
    ("Dropout", (2, 3), {}),
    ("LRN", (2, 3, 4, 4), {"nsize": 3}),
    ("LayerNorm", (2, 3, 4), {"axis": 1}),
    ("LayerNorm", (2, 3, 4), {"output_mean_var": True}),
    ("GroupNorm", (2, 6, 4), {"num_groups": 2, "output_mean_var": True}),
    ("InstanceNorm", (2, 3, 4), {}),
    ("L2Normalization", (2, 3, 4), {}),
    ("softmax", (2, 3), {"use_length": True}),
    ("moments", (2, 3), {"axes": (0,)}),
    ("SoftmaxOutput", (2, 3), {}),
    ("SoftmaxOutput", (2, 3, 4), {}),
    ("SoftmaxOutput", (2, 3, 4), {"preserve_shape": True}),
    ("SoftmaxOutput", (2, 3, 4, 5), {"multi_output": True}),
    ("LinearRegressionOutput", (2, 1), {}),
    ("LogisticRegressionOutput", (2, 3, 2), {}),
    ("SVMOutput", (2, 3), {}),
    ("MakeLoss", (2, 3), {}),
    ("make_loss", (2, 3), {}),
    ("IdentityAttachKLSparseReg", (2, 3), {}),
    ("RNN", (5, 2, 3), {**RNN, "mode": "gru", "use_sequence_length": True}),
    ("RNN", (5, 2, 3), {**RNN, "mode": "lstm", "bidirectional": True, "projection_size": 2}),
]


def describe(mx, op, shape, attributes):
    layer = getattr(mx.sym.op, op)(mx.sym.var("data"), name="layer", **attributes)
    initializers = {name: tags["__init__"] for name, tags in layer.attr_dict().items() if "__init__" in tags}
    names = layer.list_arguments(), layer.list_auxiliary_states(), layer.list_outputs()
    return names, [list(shapes) for shapes in layer.infer_shape(data=shape)], initializers


@pytest.mark.parametrize(("op", "shape", "attributes"), LAYERS)
def test_names_and_inferred_shapes_match_mxnet(op, shape, attributes, mxnet):
    assert describe(mx, op, shape, attributes) == mxnet(describe, op, shape, attributes)


@pytest.mark.parametrize(("op", "shape", "attributes"), LAYERS)
@pytest.mark.parametrize("axis", [0, -1])
def test_empty_data_runs_both_ways(op, shape, attributes, axis):
    empty = list(shape)
    empty[axis] = 0
    with mx.util.np_shape():
        layer = getattr(mx.sym.op, op)(mx.sym.var("data"), **attributes)
        executor = layer.simple_bind(mx.cpu(), data=tuple(empty))
        outputs = executor.forward(True)
        executor.backward([mx.nd.ones_like(output) for output in outputs])
        assert executor.grad_dict["data"].asnumpy().shape == tuple(empty)


def test_joined_parameters_get_their_sizes_from_the_rnn():
    parts = [mx.sym.var("left"), mx.sym.var("right"), mx.sym.var("rest", shape=(48,))]
    parameters = mx.sym.op._rnn_param_concat(*parts, dim=0)
    layer = mx.sym.RNN(
        mx.sym.var("data"), parameters, mode="rnn_tanh", state_size=4, num_layers=1, bidirectional=True
    )
    assert layer.infer_shape(data=(5, 2, 3))[0][1:3] == [(12,), (12,)]


def test_sparseness_average_moves_only_in_training():
    layer = mx.sym.IdentityAttachKLSparseReg(mx.sym.var("data"), momentum=0.75)
    executor = layer.simple_bind(mx.cpu(), data=(2, 2))
    for is_train, expected in ((False, [0, 0]), (True, [0.075, 0.15])):
        executor.forward(is_train, data=mx.nd.array([[0.2, 0.4], [0.4, 0.8]]))
        np.testing.assert_allclose(executor.aux_arrays[0].asnumpy(), expected, rtol=1e-6)


def test_dropout_draws_anew_and_its_gradient_follows():
    executor = mx.sym.Dropout(mx.sym.var("data")).simple_bind(mx.cpu(), data=(200,))
    masks = []
    for _ in range(2):
        masks.append(executor.forward(True, data=mx.nd.ones(200))[0].asnumpy())
        executor.backward(mx.nd.ones(200))
        np.testing.assert_array_equal(executor.grad_dict["data"].asnumpy(), masks[-1])
    assert np.any(masks[0] != masks[1])


def test_dropout_treats_elements_independently():
    mx.random.seed(1)
    signs = mx.nd.Dropout(mx.nd.ones(2**20), mode="always").asnumpy().astype("float64") - 1
    # The correlation at every distance; each has a standard deviation of 1 / 1024.
    correlations = np.fft.irfft(np.abs(np.fft.rfft(signs)) ** 2)[1 : 2**19] / signs.size
    assert np.abs(correlations).max() < 6 / 1024


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LeakyReLU", {"slope": 0.1}),
        ("LeakyReLU", {"act_type": "prelu"}),
        ("clip", {"a_min": -0.5, "a_max": 1}),
        ("LRN", {"nsize": 3, "alpha": 1}),
        ("LayerNorm", {"axis": 1}),
        ("LayerNorm", {"axis": 2}),
        ("softmax", {"axis": 1}),
        ("log_softmax", {}),
    ],
)
def test_layers_after_a_convolution_survive_its_layout_and_fusion(op, attributes):
    convolution = mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=6)
    executor = getattr(mx.sym, op)(convolution, **attributes).simple_bind(mx.cpu(), "null", data=(2, 3, 4, 5))
    random = np.random.default_rng(0)
    for array in executor.arg_arrays:
        array[:] = random.uniform(-1, 1, array.shape)
    features = mx.nd.Convolution(*executor.arg_arrays[:3], kernel=(1, 1), num_filter=6)
    expected = getattr(mx.nd, op)(features, *executor.arg_arrays[3:], **attributes)
    np.testing.assert_allclose(executor.forward()[0].asnumpy(), expected.asnumpy(), atol=1e-5)


@pytest.mark.parametrize("length", [2**18, 2**18 - 5])
def test_a_long_fourier_transform_is_exact_and_its_inverse_is_not_scaled(length):
    x = np.random.default_rng(0).normal(size=(1, length))
    spectrum = mx.nd.contrib.fft(mx.nd.array(x, dtype="float64"))
    np.testing.assert_allclose(spectrum.asnumpy().view("complex128"), np.fft.fft(x), rtol=0, atol=1e-10)
    np.testing.assert_allclose(mx.nd.contrib.ifft(spectrum).asnumpy() / length, x, rtol=0, atol=1e-13)


def test_softmax_ignores_the_head_gradient_past_each_length():
    x = mx.nd.array([[0, 0, 5]])
    x.attach_grad()
    with mx.autograd.record():
        y = mx.nd.softmax(x, mx.nd.array([2], dtype="int32"), use_length=True)
    y.backward(mx.nd.array([[4, 0, np.inf]]))
    np.testing.assert_array_equal(x.grad, [[1, -1, 0]])
