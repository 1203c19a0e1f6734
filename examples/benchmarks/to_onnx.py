"""Converts a case's symbol to ONNX: to_onnx.py FOLDER. It knows just what the jobs use.

It writes standard.onnx and, if the network has attention, attention.onnx with ONNX Runtime's operator for it.
"""

import sys

import numpy as np
import onnx
from case import Case
from layers import Layer, Network, SelfAttention
from onnx import TensorProto, helper, numpy_helper

#: The layers that need no attributes.
PLAIN = {
    "relu": "Relu",
    "tanh": "Tanh",
    "gelu": "Gelu",
    "sigmoid": "Sigmoid",
    "hard_swish": "HardSwish",
    "Flatten": "Flatten",
    "elemwise_add": "Add",
    "broadcast_add": "Add",
    "broadcast_sub": "Sub",
    "broadcast_mul": "Mul",
    "broadcast_div": "Div",
}
WITH_SCALAR = {"_minus_scalar": "Sub", "_mul_scalar": "Mul", "_div_scalar": "Div"}


class Converter:
    def __init__(self, case: Case, fuses_attention: bool) -> None:
        self.case, self.fuses_attention = case, fuses_attention
        self.nodes, self.constants = [], []
        #: What each input and each output of a layer is called in ONNX.
        self.names = {name: name for name in case.input_names}

    def operand(self, value) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def outputs(self, count: int, kind: str, *inputs, **attributes) -> list[str]:
        name = f"{kind}{len(self.nodes)}"
        outputs = [f"{name}_{index}" for index in range(count)]
        self.nodes.append(
            helper.make_node(kind, list(map(self.operand, inputs)), outputs, name, **attributes)
        )
        return outputs

    def node(self, kind: str, *inputs, **attributes) -> str:
        return self.outputs(1, kind, *inputs, **attributes)[0]

    def dense(self, x: str, weight: np.ndarray, bias: np.ndarray) -> str:
        return self.node("Add", self.node("MatMul", x, weight.T), bias)

    def attention(self, x: str, layer: SelfAttention) -> str:
        node, heads, (weight, bias) = self.node, layer.heads, layer.projection
        units, (batch, steps) = weight.shape[1], (0, 1) if layer.batch_first else (1, 0)
        if self.fuses_attention:
            x = x if layer.batch_first else node("Transpose", x, perm=(1, 0, 2))
            mixed = node("Attention", x, weight.T, bias, num_heads=heads, domain="com.microsoft")
            return mixed if layer.batch_first else node("Transpose", mixed, perm=(1, 0, 2))
        parts = zip(np.split(weight, 3), np.split(bias, 3), strict=True)
        query, key, value = (node("Reshape", self.dense(x, *part), (0, 0, heads, -1)) for part in parts)
        by_head = (batch, 2, steps, 3)
        query, value = (node("Transpose", part, perm=by_head) for part in (query, value))
        scores = node("MatMul", query, node("Transpose", key, perm=(batch, 2, 3, steps)))
        shares = node("Softmax", node("Mul", scores, np.float32((units / heads) ** -0.5)), axis=-1)
        mixed = node("Transpose", node("MatMul", shares, value), perm=np.argsort(by_head).tolist())
        return node("Reshape", mixed, (0, 0, units))

    def convert(self, layer: Layer) -> str | list[str]:
        inputs = [self.names.get(name) or self.case.values(name) for name in layer.inputs]
        node, settings, x = self.node, layer.settings, inputs[0]
        window = {
            "kernel_shape": settings.get("kernel"),
            "strides": settings.get("stride", (1, 1)),
            "pads": 2 * settings.get("pad", (0, 0)),
        }
        match layer.kind:
            case kind if kind in PLAIN:
                return node(PLAIN[kind], *inputs)
            case kind if kind in WITH_SCALAR:
                return node(WITH_SCALAR[kind], x, np.float32(settings["scalar"]))
            case "Convolution":
                return node("Conv", *inputs, group=settings.get("num_group", 1), **window)
            case "Deconvolution":
                return node("ConvTranspose", *inputs, **window)
            case "BatchNorm":
                return node("BatchNormalization", *inputs, epsilon=settings.get("eps", 1e-3))
            case "LayerNorm" if settings["axis"] == 1:
                x = node("Transpose", x, perm=(0, 2, 3, 1))
                x = node("LayerNormalization", x, *inputs[1:], epsilon=settings["eps"])
                return node("Transpose", x, perm=(0, 3, 1, 2))
            case "LayerNorm":
                return node("LayerNormalization", *inputs, epsilon=settings["eps"])
            case "hard_sigmoid":
                return node("HardSigmoid", x, alpha=1 / 6)
            case "swish":  # as PyTorch exports it; both peers fuse the two
                return node("Mul", x, node("Sigmoid", x))
            case "leaky":
                return node("LeakyRelu", x, alpha=settings["slope"])
            case "prelu":
                return node("PRelu", x, inputs[1].reshape(-1, *[1] * (len(layer.shape) - 2)))
            case "clip":
                return node("Clip", x, np.float32(settings["a_min"]), np.float32(settings["a_max"]))
            case "softmax" | "SoftmaxActivation" | "SoftmaxOutput":
                return node("Softmax", x, axis=settings.get("axis", 1))
            case "Pooling" if settings.get("global_pool"):
                return node("GlobalAveragePool", x)
            case "Pooling":
                kind = {"max": "MaxPool", "avg": "AveragePool"}[settings["pool_type"]]
                return node(kind, x, ceil_mode=settings.get("pooling_convention") == "full", **window)
            case "Upsample":
                scales = np.float32([1, 1, settings["repeats"], settings["repeats"]])
                rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                return node("Resize", x, "", scales, **rounding)
            case "FullyConnected" if settings.get("flatten", True):
                return node("Gemm", node("Flatten", x), *inputs[1:], transB=1)
            case "FullyConnected":
                return self.dense(*inputs)
            case "Reshape":
                return node("Reshape", x, layer.shape)
            case "transpose":
                return node("Transpose", x, perm=settings["axes"])
            case "slice_axis":
                return node("Slice", x, *([settings[key]] for key in ("begin", "end", "axis")))
            case "SliceChannel":
                count = len(layer.outputs)
                return self.outputs(count, "Split", x, axis=settings["axis"], num_outputs=count)
            case "Concat":
                return node("Concat", *inputs, axis=settings["dim"])
            case "ChannelShuffle":
                x = node("Reshape", x, (0, settings["shape"][2], -1, *layer.shape[2:]))
                return node("Reshape", node("Transpose", x, perm=(0, 2, 1, 3, 4)), layer.shape)
            case "Embedding":
                return node("Gather", *reversed(inputs))
            case "SelfAttention":
                attention = SelfAttention.of(layer, inputs[1:])
                return self.dense(self.attention(x, attention), *attention.mix)
        raise NotImplementedError(f"{layer.kind} has no conversion to ONNX")

    def model(self, network: Network) -> onnx.ModelProto:
        for layer in network.layers:
            names = self.convert(layer)
            self.names.update(zip(layer.outputs, [names] if isinstance(names, str) else names, strict=True))
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape)
            for name, values in self.case.inputs(np.int64).items()
        ]
        outputs = [
            helper.make_tensor_value_info(self.names[name], TensorProto.FLOAT, None)
            for name in network.outputs
        ]
        graph = helper.make_graph(self.nodes, "network", inputs, outputs, self.constants)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=9)


def main(folder: str) -> None:
    case = Case.load(folder)
    network = Network(case)
    onnx.save(Converter(case, fuses_attention=False).model(network), case.folder / "standard.onnx")
    if any(layer.kind == "SelfAttention" for layer in network.layers):
        onnx.save(Converter(case, fuses_attention=True).model(network), case.folder / "attention.onnx")


if __name__ == "__main__":
    main(*sys.argv[1:])
