"""Converts a case's symbol to a module of PyTorch's usual layers. It knows just what networks.py uses."""

import operator

import torch
from case import Case
from layers import Layer, deinterleaved, read_layers
from torch import fx, nn

# No network here reads an activation's input a second time, so it may be overwritten.
ACTIVATIONS = {"relu": lambda: nn.ReLU(inplace=True), "tanh": nn.Tanh, "gelu": nn.GELU}


def holding(module: nn.Module, values: list) -> nn.Module:
    """`module`, with its parameters and then its running statistics replaced by `values`."""
    with torch.no_grad():
        for tensor, value in zip(module.state_dict().values(), values, strict=False):
            tensor.copy_(torch.from_numpy(value).view_as(tensor))
    return module


class SelfAttention(nn.Module):
    def __init__(self, heads: int, values: list) -> None:
        super().__init__()
        self.heads = heads
        projection = nn.Linear(*reversed(values[0].shape))
        self.projection = holding(projection, [deinterleaved(value, heads) for value in values])

    def forward(self, x):
        query, key, value = self.projection(x).unflatten(2, (3, self.heads, -1)).permute(2, 1, 3, 0, 4)
        return nn.functional.scaled_dot_product_attention(query, key, value).permute(2, 0, 1, 3).flatten(2)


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


def module_for(layer: Layer, values: list) -> nn.Module:
    """A layer with one input besides its weights."""
    settings = layer.settings
    window = (settings.get("kernel"), settings.get("stride", 1), settings.get("pad", 0))
    match layer.kind:
        case "Convolution":
            (filters, channels, *_), groups = values[0].shape, settings.get("num_group", 1)
            module = nn.Conv2d(channels * groups, filters, *window, groups=groups, bias=len(values) > 1)
            return holding(module, values)
        case "BatchNorm":
            return holding(nn.BatchNorm2d(len(values[0]), settings["eps"]), values)
        case "LayerNorm":
            return holding(nn.LayerNorm(len(values[0]), settings["eps"]), values)
        case "FullyConnected":
            dense = holding(nn.Linear(*reversed(values[0].shape)), values)
            return nn.Sequential(nn.Flatten(), dense) if settings.get("flatten", True) else dense
        case "Activation" | "LeakyReLU":
            return ACTIVATIONS[settings["act_type"]]()
        case "clip":
            return nn.Hardtanh(settings["a_min"], settings["a_max"], inplace=True)
        case "Pooling" if settings.get("global_pool"):
            return nn.AdaptiveAvgPool2d(1)
        case "Pooling":
            return {"max": nn.MaxPool2d, "avg": nn.AvgPool2d}[settings["pool_type"]](*window)
        case "Flatten":
            return nn.Flatten()
        case "Embedding":
            return nn.Embedding.from_pretrained(torch.from_numpy(values[0]))
        case "SelfAttention":
            return SelfAttention(settings["heads"], values)
        case "RNN":
            return Lstm(settings["state_size"], settings["num_layers"], values[0])
        case "SoftmaxOutput":
            return nn.LogSoftmax(dim=1)
    raise NotImplementedError(f"{layer.kind} has no conversion to PyTorch")


def convert(case: Case) -> nn.Module:
    """Takes the case's inputs in order. torch.fx writes it as plain Python, as a person would."""
    graph, modules = fx.Graph(), {}
    nodes = {name: graph.placeholder(name) for name in case.input_names}
    for layer in read_layers(case.graph):
        inputs = [nodes[name] for name in layer.inputs if name in nodes]
        match layer.kind:
            case "_zeros":
                continue
            case "elemwise_add":
                node = graph.call_function(operator.add, tuple(inputs))
            case "Concat":
                node = graph.call_function(torch.cat, (inputs, layer.settings["dim"]))
            case "Reshape":
                node = graph.call_function(torch.reshape, (*inputs, layer.settings["shape"]))
            case _:
                weights = [name for name in layer.inputs if name in case.shapes and name not in nodes]
                modules[layer.name] = module_for(layer, list(map(case.values, weights)))
                node = graph.call_module(layer.name, (inputs[0],))
        nodes[layer.name] = node
    graph.output(node)
    return fx.GraphModule(modules, graph)
