"""Converts a case's symbol to a module of PyTorch's usual layers. It knows just what the jobs use."""

import operator
from collections import Counter

import torch
from case import Case
from layers import Layer, Network, SelfAttention
from torch import fx, nn

ACTIVATIONS = {"tanh": nn.Tanh, "gelu": nn.GELU, "sigmoid": nn.Sigmoid, "hard_sigmoid": nn.Hardsigmoid}
IN_PLACE_ACTIVATIONS = {"relu": nn.ReLU, "hard_swish": nn.Hardswish, "swish": nn.SiLU}
ARITHMETIC = {
    **dict.fromkeys(("elemwise_add", "broadcast_add"), operator.add),
    **dict.fromkeys(("_minus_scalar", "broadcast_sub"), operator.sub),
    **dict.fromkeys(("_mul_scalar", "broadcast_mul"), operator.mul),
    **dict.fromkeys(("_div_scalar", "broadcast_div"), operator.truediv),
}


def holding(module: nn.Module, values: list) -> nn.Module:
    """`module`, with its parameters and then its running statistics replaced by `values`."""
    with torch.no_grad():
        for tensor, value in zip(module.state_dict().values(), values, strict=False):
            tensor.copy_(torch.from_numpy(value).view_as(tensor))
    return module


def linear(values: list) -> nn.Module:
    return holding(nn.Linear(*reversed(values[0].shape), bias=len(values) > 1), values)


def attention(*arrays):
    """PyTorch takes its kernel with linear memory only for arrays of four axes."""
    return nn.functional.scaled_dot_product_attention(*(array[None] for array in arrays))[0]


class FusedSelfAttention(nn.Module):
    def __init__(self, layer: SelfAttention) -> None:
        super().__init__()
        self.heads, self.batch_first = layer.heads, layer.batch_first
        self.projection, self.mix = linear(layer.projection), linear(layer.mix)

    def forward(self, x):
        there, back = ((2, 0, 3, 1, 4), (0, 2, 1, 3)) if self.batch_first else ((2, 1, 3, 0, 4), (2, 0, 1, 3))
        query, key, value = self.projection(x).unflatten(2, (3, self.heads, -1)).permute(there).unbind()
        return self.mix(
            nn.functional.scaled_dot_product_attention(query, key, value).permute(back).flatten(2)
        )


class ChannelNorm(nn.Module):
    """A LayerNorm over the channels of an image."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, x):
        return self.norm(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Lstm(nn.Module):
    """Starts from zeros, and has as many features as units."""

    def __init__(self, units: int, layers: int, packed) -> None:
        super().__init__()
        weights = packed[: -8 * layers * units].reshape(layers, 2, -1)
        biases = packed[-8 * layers * units :].reshape(layers, 2, -1)
        values = [value for layer in range(layers) for value in (*weights[layer], *biases[layer])]
        self.lstm = holding(nn.LSTM(units, units, layers), values)

    def forward(self, x):
        return self.lstm(x)[0]


class Converter:
    """Makes a module that takes the case's inputs in order, and returns a tuple.

    torch.fx writes it as plain Python, as a person would.
    """

    def __init__(self, case: Case, self_attention: type[nn.Module] = FusedSelfAttention) -> None:
        self.case, self.self_attention, self.network = case, self_attention, Network(case)
        self.graph, self.parts = fx.Graph(), {}
        self.nodes = {name: self.graph.placeholder(name) for name in case.input_names}
        self.readers = Counter(name for layer in self.network.layers for name in layer.inputs)

    def operand(self, name: str) -> fx.Node:
        if name not in self.nodes:
            self.parts[name] = nn.Parameter(torch.from_numpy(self.case.values(name)))
            self.nodes[name] = self.graph.get_attr(name)
        return self.nodes[name]

    def module_for(self, layer: Layer) -> nn.Module:
        """A layer with one input besides its weights."""
        values = [self.case.values(name) for name in layer.inputs[1:] if name in self.case.shapes]
        settings, in_place = layer.settings, self.readers[layer.inputs[0]] == 1
        window = (settings.get("kernel"), settings.get("stride", 1), settings.get("pad", 0))
        match layer.kind:
            case kind if kind in ACTIVATIONS:
                return ACTIVATIONS[kind]()
            case kind if kind in IN_PLACE_ACTIVATIONS:
                return IN_PLACE_ACTIVATIONS[kind](in_place)
            case "clip" if (settings["a_min"], settings["a_max"]) == (0, 6):
                return nn.ReLU6(in_place)
            case "leaky":
                return nn.LeakyReLU(settings["slope"], in_place)
            case "prelu":
                return holding(nn.PReLU(len(values[0])), values)
            case "Convolution":
                (filters, channels, *_), groups = values[0].shape, settings.get("num_group", 1)
                module = nn.Conv2d(channels * groups, filters, *window, groups=groups, bias=len(values) > 1)
                return holding(module, values)
            case "Deconvolution":
                return holding(
                    nn.ConvTranspose2d(*values[0].shape[:2], *window, bias=len(values) > 1), values
                )
            case "BatchNorm":
                norm = nn.BatchNorm2d if len(layer.shape) == 4 else nn.BatchNorm1d
                return holding(norm(len(values[0]), settings.get("eps", 1e-3)), values)
            case "LayerNorm":
                norm = holding(nn.LayerNorm(len(values[0]), settings["eps"]), values)
                return ChannelNorm(norm) if settings["axis"] == 1 else norm
            case "FullyConnected" if settings.get("flatten", True):
                return nn.Sequential(nn.Flatten(), linear(values))
            case "FullyConnected":
                return linear(values)
            case "Pooling" if settings.get("global_pool"):
                return nn.AdaptiveAvgPool2d(1)
            case "Pooling":
                pool = {"max": nn.MaxPool2d, "avg": nn.AvgPool2d}[settings["pool_type"]]
                return pool(*window, ceil_mode=settings.get("pooling_convention") == "full")
            case "Upsample":
                return nn.Upsample(scale_factor=settings["repeats"])
            case "ChannelShuffle":
                return nn.ChannelShuffle(settings["shape"][2])
            case "Flatten":
                return nn.Flatten()
            case "Embedding":
                return nn.Embedding.from_pretrained(torch.from_numpy(values[0]), freeze=False)
            case "SelfAttention":
                return self.self_attention(SelfAttention.of(layer, values))
            case "RNN":
                return Lstm(settings["state_size"], settings["num_layers"], values[0])
            case "SoftmaxOutput" if self.case.work == "training":
                return nn.LogSoftmax(dim=1)
            case "softmax" | "SoftmaxActivation" | "SoftmaxOutput":
                return nn.Softmax(dim=settings.get("axis", 1))
        raise NotImplementedError(f"{layer.kind} has no conversion to PyTorch")

    def convert(self, layer: Layer) -> fx.Node:
        def call(function, *arguments):
            return self.graph.call_function(function, arguments)

        settings, x = layer.settings, self.operand(layer.inputs[0])
        match layer.kind:
            case kind if kind in ARITHMETIC:
                other = settings["scalar"] if "scalar" in settings else self.operand(layer.inputs[1])
                return call(ARITHMETIC[kind], x, other)
            case "Concat":
                return call(torch.cat, list(map(self.operand, layer.inputs)), settings["dim"])
            case "SliceChannel":
                return call(torch.chunk, x, len(layer.outputs), settings["axis"])
            case "slice_axis":
                part = slice(settings["begin"], settings["end"])
                return call(operator.getitem, x, (*[slice(None)] * settings["axis"], part))
            case "Reshape":
                return call(torch.reshape, x, tuple(layer.shape))
            case "transpose":
                return call(torch.permute, x, settings["axes"])
            case "Attention":
                return call(attention, *map(self.operand, layer.inputs))
        self.parts[layer.outputs[0]] = self.module_for(layer)
        return self.graph.call_module(layer.outputs[0], (x,))

    def module(self) -> nn.Module:
        for layer in self.network.layers:
            if layer.kind == "_zeros":  # the start of an LSTM
                continue
            nodes = [self.convert(layer)]
            if len(layer.outputs) > 1:
                places = range(len(layer.outputs))
                nodes = [self.graph.call_function(operator.getitem, (nodes[0], place)) for place in places]
            self.nodes.update(zip(layer.outputs, nodes, strict=True))
        self.graph.output(tuple(self.nodes[name] for name in self.network.outputs))
        return fx.GraphModule(self.parts, self.graph)
