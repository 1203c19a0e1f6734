"""The files that ONNX Runtime's quantiser writes."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import mx
from onnx_files import floats, run_in_onnxruntime, steps_of, write_onnx

IMAGES = floats(8, 3, 10, 10)
NETWORK = """g (float[N, 3, 10, 10] x) => (float[N, 5] y) {
    a = Conv<pads=[1, 1, 1, 1]>(x, first, first_bias)
    b = LeakyRelu<alpha=0.2>(a)
    c = Conv(b, second)
    gate = Sigmoid(c)
    d = Mul(c, gate)
    e = Add(d, b)
    f = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(e)
    g = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(e)
    h = Concat<axis=1>(f, g)
    i = GlobalAveragePool(h)
    j = Flatten(i)
    k = Gemm<transB=1>(j, dense, dense_bias)
    l = MatMul(k, last)
    y = Softmax<axis=1>(l)
}"""


class Images(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": IMAGES}])

    def get_next(self):
        return next(self.batches, None)


@pytest.fixture
def source(tmp_path):
    shapes = {"first": (16, 3, 3, 3), "second": (16, 16, 1, 1), "dense": (12, 32), "last": (12, 5)}
    shapes |= {"first_bias": (16,), "dense_bias": (12,)}
    path = write_onnx(
        tmp_path / "float.onnx", NETWORK, **{name: floats(*shape) / 4 for name, shape in shapes.items()}
    )
    model = onnx.load(path)
    for number, node in enumerate(model.graph.node):
        node.name = f"node{number}"
    del model.opset_import[1]
    onnx.save(model, path)
    return path


def assert_runs_alike(path):
    model = mx.Model(path)
    (found,), (expected,) = model(IMAGES), run_in_onnxruntime(path, {"x": IMAGES}, is_fused=False)
    # A value near the middle between two levels may go to either.
    np.testing.assert_allclose(found, expected, atol=2.5 / 255)
    assert np.mean(np.abs(found - expected) > 1e-5) < 0.3
    assert "convolve" not in "".join(steps_of(model, x=IMAGES.shape))


# With reduce_range, its own sums do not saturate.
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8], ids=str)
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator], ids=str)
def test_calibrated_files(source, form, activations, per_channel):
    path = source.with_name("int8.onnx")
    settings = {"quant_format": form, "activation_type": activations, "per_channel": per_channel}
    quantization.quantize_static(source, path, Images(), reduce_range=True, **settings)
    own_operators = {node.op_type for node in onnx.load(path).graph.node if node.domain}
    assert len(own_operators) == (9 if form == QuantFormat.QOperator else 0)
    assert_runs_alike(path)


def test_dynamic_files(source):
    path = source.with_name("int8.onnx")
    quantization.quantize_dynamic(source, path, weight_type=QuantType.QUInt8)
    assert {"ConvInteger", "MatMulInteger"} <= {node.op_type for node in onnx.load(path).graph.node}
    assert_runs_alike(path)
