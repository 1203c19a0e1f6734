"""Quantised ONNX graphs on integer kernels.

The scales are powers of two, so float32 is exact too, and unfused ONNX Runtime has the right values.
"""

import re

import numpy as np
import pytest

import mx
from onnx_files import assert_same_outputs, floats, run_in_onnxruntime, steps_of, write_onnx


class Network:
    """Layers between QuantizeLinear and DequantizeLinear, as text."""

    def __init__(self, seed, channels):
        self.random = np.random.default_rng(seed)
        self.lines, self.weights, self.channels = [], {}, {"x": channels}
        self.input = self.rounded("x")

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def weight(self, array):
        self.weights[f"w{len(self.weights)}"] = np.asarray(array)
        return f"w{len(self.weights) - 1}"

    def node(self, kind, *inputs, channels=None):
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {kind}({', '.join(inputs)})")
        self.channels[name] = channels or self.channels.get(inputs[0])
        return name

    def integers(self, dtype, middle, reach, shape=()):
        numbers = self.random.integers(middle - reach, middle + reach + 1, shape)
        return self.weight((numbers - 128 * (dtype == "int8")).astype(dtype))

    def rounded(self, x):
        scale = self.weight(np.float32(self.pick(1, 2, 4) / 32))
        zero = self.integers(self.pick("uint8", "int8"), *self.pick((0, 0), (128, 0), (100, 60)))
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, scale, zero), scale, zero)

    def filters(self, shape, axis):
        dtype, per = self.pick("uint8", "int8", "int8"), self.pick((), (shape[axis],))
        scales = np.float32(
            2.0 ** -(self.random.integers(5, 7, per) + int(np.log2(np.prod(shape) / shape[axis]) / 2))
        )
        parts = (
            self.integers(dtype, 128, 100, shape),
            self.weight(scales),
            self.integers(dtype, 128, self.pick(0, 9), per),
        )
        return self.node(f"DequantizeLinear<axis={axis}>", *parts)

    def vector(self, *shape):
        return self.weight(np.float32(self.random.integers(-4, 5, shape) / 4))

    def convolution(self, x, filters=None, size=3, groups=1, stride=1):
        filters = filters or self.channels[x]
        kind = f"Conv<group={groups}, pads={[size // 2] * 4}, strides={[stride] * 2}>"
        weight = self.filters((filters, self.channels[x] // groups, size, size), 0)
        return self.node(kind, x, weight, *self.pick([], [self.vector(filters)]), channels=filters)

    def activation(self, x):
        bounds = self.weight(np.float32(-0.75)), self.weight(np.float32(1.5))
        kind, *more = self.pick(["Relu"], ["Clip", *bounds], ["LeakyRelu<alpha=0.25>"], ["Identity"])
        return self.node(kind, x, *more)

    def maybe_rounded(self, x):
        return self.rounded(x) if self.pick(True, False) else x

    def drawn_layer(self, x):
        channels = self.channels[x]
        window = self.pick(
            "kernel_shape=[2,2], pads=[1,1,1,1]", "kernel_shape=[2,2], pads=[1,1,0,0], strides=[2,1]"
        )
        layer = self.pick(
            lambda: self.convolution(
                x, self.pick(6, 24, 70), self.pick(1, 3), self.pick(1, 2), self.pick(1, 2)
            ),
            lambda: self.convolution(x, size=self.pick(3, 5), groups=channels, stride=self.pick(1, 2)),
            lambda: self.node("Add", *self.random.permutation([self.maybe_rounded(self.convolution(x)), x])),
            lambda: self.node(
                "Add", self.rounded(self.convolution(x)), self.maybe_rounded(self.convolution(x))
            ),
            lambda: self.node("Add", self.rounded(self.activation(x)), x),
            lambda: self.node("Mul", self.pick(x, self.convolution(x, size=1)), self.vector(channels, 1, 1)),
            lambda: self.node(f"MaxPool<{window}>", x),
            lambda: self.node(f"AveragePool<{window}, count_include_pad={self.pick(0, 1)}>", x),
            lambda: self.node(
                "Concat<axis=1>", self.maybe_rounded(self.convolution(x, 18)), x, channels=channels + 18
            ),
        )
        return self.rounded(self.activation(layer()))

    def save(self, path, *outputs):
        results = ", ".join(f"float[A{name}, B{name}, C{name}, D{name}] {name}" for name in outputs)
        text = f"g (float[N, {self.channels['x']}, H, W] x) => ({results}) {{ {' '.join(self.lines)} }}"
        return write_onnx(path, text, **self.weights)


def assert_exact(path, *shapes):
    model = mx.Model(path)
    for shape in shapes:
        x = np.random.default_rng(0).normal(size=shape).astype("f")
        for got, want in zip(model(x), run_in_onnxruntime(path, {"x": x}, is_fused=False), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def kernels_of(path, **shapes):
    """Those that work on the data, and not on scales."""
    steps = [
        line for line in steps_of(mx.Model(path), **shapes) if re.search(r"\(\d+, \d", line.split("->")[1])
    ]
    return [re.search(r"\): (?:_internal_)?(\w+)(?:\(| |$)", line.split(" to ")[-1])[1] for line in steps]


@pytest.mark.parametrize("seed", range(60))
def test_drawn_networks_are_exact_for_every_shape(tmp_path, seed):
    net = Network(seed, channels := (4, 16, 34)[seed % 3])
    values = [net.input]
    for _ in range(5):
        values.append(net.drawn_layer(values[-1]))
    path = net.save(tmp_path / "model.onnx", values[-1], *net.pick([], [values[2]]))
    assert_exact(
        path, *net.random.permutation([(1, channels, 1, 1), (2, channels, 9, 12), (1, channels, 3, 5)])
    )


def test_large_images_are_exact_in_bands(tmp_path):
    net = Network(0, 16)
    wide = net.rounded(net.convolution(net.input, 96, size=1))
    narrow = net.rounded(net.convolution(net.rounded(net.convolution(wide, groups=96)), 16, size=1))
    path = net.save(tmp_path / "model.onnx", net.rounded(net.node("Add", narrow, net.input)))
    assert_exact(path, (1, 16, 400, 150))
    assert "in_bands" in kernels_of(path, x=(1, 16, 4000, 150))


def test_sums_pooling_and_concatenation_stay_in_integers(tmp_path):
    net = Network(0, 16)
    x = net.rounded(net.node("Relu", net.convolution(net.input)))
    x = net.rounded(net.node("Relu", net.node("Add", net.rounded(net.convolution(x)), x)))
    x = net.rounded(net.node("MaxPool<kernel_shape=[2,2]>", x))
    x = net.rounded(net.node("AveragePool<kernel_shape=[2,2]>", x))
    x = net.rounded(
        net.node("Concat<axis=1>", *(net.rounded(net.convolution(x)) for _ in range(2)), channels=32)
    )
    path = net.save(tmp_path / "model.onnx", net.convolution(x))
    assert_exact(path, (1, 16, 8, 8))
    product = "integer_product"
    pooling = ["max_pool", "integer_rescale", product]
    expected = [
        "quantize",
        "transpose",
        product,
        product,
        *pooling,
        "room",
        product,
        product,
        product,
        "transpose",
    ]
    assert kernels_of(path, x=(1, 16, 8, 8)) == expected


def test_dense_layers_take_transposed_weights(tmp_path):
    net = Network(0, 3)
    x = net.node("Add", net.node("MatMul", net.input, net.filters((40, 21), 1)), net.vector(21))
    path = net.save(tmp_path / "model.onnx", net.rounded(net.node("Relu", x)))
    assert_exact(path, (1, 3, 1, 40), (2, 3, 50, 40))
    assert kernels_of(path, x=(1, 3, 5, 40)) == ["quantize", "integer_product", "dequantize"]


def test_hard_swish_and_a_scaling_after_it_join_the_convolution(tmp_path):
    net = Network(0, 16)
    x = net.node("HardSwish", net.convolution(net.input, size=1))
    x = net.node("Add", net.node("Mul", x, net.weight(np.float32(0.7))), net.weight(np.float32(-2)))
    path, data = net.save(tmp_path / "model.onnx", x), floats(2, 16, 5, 5)
    assert_same_outputs(mx.Model(path)(data), run_in_onnxruntime(path, {"x": data}, is_fused=False))
    assert kernels_of(path, x=data.shape) == ["quantize", "transpose", "integer_product", "transpose"]


def test_a_layer_whose_size_depends_on_data_gets_an_integer_kernel(tmp_path):
    net = Network(0, 3)
    signs = net.node(
        "Greater", net.node("ReduceSum<keepdims=0>", "x", net.weight([1, 2, 3])), net.weight(np.float32(0))
    )
    rows = net.rounded(net.node("Compress<axis=0>", "x", signs))
    path = net.save(tmp_path / "model.onnx", net.node("MatMul", rows, net.filters((200, 30), 1)))
    assert_exact(path, (9, 3, 2, 200))
    mx.profiler.set_config(filename=tmp_path / "trace.json", continuous_dump=False)
    mx.profiler.set_state("run")
    try:
        mx.Model(path)(floats(9, 3, 2, 200))
    finally:
        mx.profiler.set_state("stop")
    mx.profiler.dump()
    assert "_internal_integer_product" in (tmp_path / "trace.json").read_text()


def test_weights_with_a_scale_for_each_input_channel_stay_right(tmp_path):
    net = Network(3, 8)
    scales = net.weight(np.float32(2.0 ** -np.arange(4, 12)))
    weight = net.node("DequantizeLinear<axis=1>", net.integers("int8", 128, 9, (8, 8, 1, 1)), scales)
    assert_exact(net.save(tmp_path / "model.onnx", net.node("Conv", net.input, weight)), (1, 8, 3, 3))


@pytest.mark.parametrize("dtypes", [(a, b) for a in ("uint8", "int8") for b in ("uint8", "int8")], ids=str)
def test_extreme_integers_give_exact_sums(tmp_path, dtypes):
    random = np.random.default_rng(0)
    a, b = (
        random.choice([np.iinfo(dtype).min, np.iinfo(dtype).max], shape, p=(0.2, 0.8)).astype(dtype)
        for dtype, shape in zip(dtypes, [(7, 5000), (5000, 19)], strict=True)
    )
    zeros = {"a_zero": np.array(3, dtypes[0]), "b_zero": np.arange(19, dtype=dtypes[1])}
    text = f"g ({dtypes[0]}[M, 5000] a) => (int32[M, 19] y) {{ y = MatMulInteger(a, b, a_zero, b_zero) }}"
    (found,) = mx.Model(write_onnx(tmp_path / "model.onnx", text, b=b, **zeros))(a)
    np.testing.assert_array_equal(found, (a.astype("int64") - 3) @ (b.astype("int64") - np.arange(19)))


def test_a_sum_that_overflows_is_an_error(tmp_path):
    text = "g (uint8[1, K] a, uint8[K, 1] b) => (int32[1, 1] y) { y = MatMulInteger(a, b) }"
    model = mx.Model(write_onnx(tmp_path / "model.onnx", text))
    assert model(np.full((1, 33025), 255), np.full((33025, 1), 255))[0].item() == 33025 * 255 * 255
    with pytest.raises(mx.MXNetError, match="int32"):
        model(np.full((1, 33026), 255), np.full((33026, 1), 255))


def test_dynamic_ranges_follow_each_input(tmp_path):
    text = """g (float[M, 64] x) => (float[M, 24] y) {
        q, scale, zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(q, w, zero)
        floats = Cast<to=1>(sums)
        scales = Mul(scale, w_scale)
        scaled = Mul(floats, scales)
        y = Add(bias, scaled)
    }"""
    random = np.random.default_rng(0)
    w, bias = random.integers(-128, 128, (64, 24), "int8"), random.random(24, "f")
    path = write_onnx(tmp_path / "model.onnx", text, w=w, w_scale=np.full(24, 0.5, "f"), bias=bias)
    model = mx.Model(path)
    for rows, step in [(1, 1 / 8), (9, 4)]:
        levels = random.integers(-55, 201, (rows, 64))
        levels[0, :2] = -55, 200
        np.testing.assert_allclose(model(levels * step)[0], levels @ w * (step / 2) + bias, rtol=1e-6)
    assert np.isnan(model(np.where(levels == 200, np.nan, levels))[0]).all()
    np.testing.assert_array_equal(model(np.zeros((2, 64)))[0], [bias, bias])
    assert kernels_of(path, x=(2, 64)) == ["quantize", "integer_product"]
