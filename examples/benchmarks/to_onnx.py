"""Converts a case's symbol to ONNX: to_onnx.py FOLDER. It knows just what networks.py uses.

It writes standard.onnx and, if the network has attention, attention.onnx with ONNX Runtime's operator for it.
"""

import sys

import numpy as np
import onnx
from case import Case
from layers import Layer, deinterleaved, read_layers
from onnx import TensorProto, helper, numpy_helper

ACTIVATIONS = {"relu": "Relu", "tanh": "Tanh", "gelu": "Gelu"}


class Converter:
    def __init__(self, case: Case, fuses_attention: bool) -> None:
        self.case, self.fuses_attention = case, fuses_attention
        self.nodes, self.constants = [], []
        #: What each input and layer is called in ONNX.
        self.names = {name: name for name in case.input_names}

    def operand(self, value) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, kind: str, *inputs, **attributes) -> str:
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, list(map(self.operand, inputs)), [name], name, **attributes))
        return name

    def dense(self, x: str, weight: np.ndarray, bias: np.ndarray) -> str:
        return self.node("Add", self.node("MatMul", x, weight.T), bias)

    def attention(self, x: str, weight: np.ndarray, bias: np.ndarray, heads: int) -> str:
        node, units = self.node, weight.shape[1]
        weight, bias = deinterleaved(weight, heads), deinterleaved(bias, heads)
        if self.fuses_attention:
            by_batch = node("Transpose", x, perm=(1, 0, 2))
            mixed = node("Attention", by_batch, weight.T, bias, num_heads=heads, domain="com.microsoft")
            return node("Transpose", mixed, perm=(1, 0, 2))
        parts = zip(np.split(weight, 3), np.split(bias, 3), strict=True)
        query, key, value = (node("Reshape", self.dense(x, *part), (0, 0, heads, -1)) for part in parts)
        query, value = (node("Transpose", part, perm=(1, 2, 0, 3)) for part in (query, value))
        scores = node("MatMul", query, node("Transpose", key, perm=(1, 2, 3, 0)))
        shares = node("Softmax", node("Mul", scores, np.float32((units / heads) ** -0.5)), axis=-1)
        mixed = node("Transpose", node("MatMul", shares, value), perm=(2, 0, 1, 3))
        return node("Reshape", mixed, (0, 0, units))

    def convert(self, layer: Layer) -> str:
        inputs = [self.names.get(name) or self.case.values(name) for name in layer.inputs]
        node, settings = self.node, layer.settings
        window = {
            "kernel_shape": settings.get("kernel"),
            "strides": settings.get("stride", (1, 1)),
            "pads": 2 * settings.get("pad", (0, 0)),
        }
        match layer.kind:
            case "Convolution":
                return node("Conv", *inputs, group=settings.get("num_group", 1), **window)
            case "BatchNorm":
                return node("BatchNormalization", *inputs, epsilon=settings["eps"])
            case "LayerNorm":
                return node("LayerNormalization", *inputs, epsilon=settings["eps"])
            case "Activation" | "LeakyReLU":
                return node(ACTIVATIONS[settings["act_type"]], *inputs)
            case "clip":
                return node("Clip", *inputs, np.float32(settings["a_min"]), np.float32(settings["a_max"]))
            case "Pooling" if settings.get("global_pool"):
                return node("GlobalAveragePool", *inputs)
            case "Pooling":
                return node(
                    {"max": "MaxPool", "avg": "AveragePool"}[settings["pool_type"]], *inputs, **window
                )
            case "FullyConnected" if settings.get("flatten", True):
                return node("Gemm", node("Flatten", inputs[0]), *inputs[1:], transB=1)
            case "FullyConnected":
                return self.dense(*inputs)
            case "Flatten":
                return node("Flatten", *inputs)
            case "Concat":
                return node("Concat", *inputs, axis=settings["dim"])
            case "elemwise_add":
                return node("Add", *inputs)
            case "Embedding":
                return node("Gather", *reversed(inputs))
            case "SelfAttention":
                return self.attention(*inputs, settings["heads"])
        raise NotImplementedError(f"{layer.kind} has no conversion to ONNX")

    def model(self, layers: list[Layer]) -> onnx.ModelProto:
        for layer in layers:
            self.names[layer.name] = self.convert(layer)
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape)
            for name, values in self.case.inputs(np.int64).items()
        ]
        output = helper.make_tensor_value_info(self.names[layers[-1].name], TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "network", inputs, [output], self.constants)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=9)


def main(folder: str) -> None:
    case = Case.load(folder)
    layers = read_layers(case.graph)
    onnx.save(Converter(case, fuses_attention=False).model(layers), case.folder / "standard.onnx")
    if any(layer.kind == "SelfAttention" for layer in layers):
        onnx.save(Converter(case, fuses_attention=True).model(layers), case.folder / "attention.onnx")


if __name__ == "__main__":
    main(*sys.argv[1:])
