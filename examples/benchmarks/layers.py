"""A symbol's JSON as the layers that the converters to ONNX and to PyTorch work from."""

import ast
import json
from dataclasses import dataclass

import numpy as np


@dataclass
class Layer:
    #: MXNet's operator, or "SelfAttention".
    kind: str
    name: str
    #: The names of earlier layers and of variables.
    inputs: list[str]
    settings: dict


def _parsed(text: str):
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def read_layers(graph: str) -> list[Layer]:
    """In order, so the last gives the output. Dropout is left out, since only inference jobs have it.

    The peers have a layer for self-attention, so the four operators that it takes here become one.
    """
    nodes, layers = json.loads(graph)["nodes"], {}
    for node in nodes:
        inputs = [nodes[source]["name"] for source, *_ in node["inputs"]]
        settings = {key: _parsed(text) for key, text in node.get("attrs", {}).items()}
        if node["op"] == "Dropout":
            node["name"] = inputs[0]
        elif node["op"] == "_contrib_interleaved_matmul_selfatt_valatt":
            projection, softmax = (layers.pop(name) for name in inputs)
            del layers[softmax.inputs[0]]
            layers[node["name"]] = Layer("SelfAttention", node["name"], projection.inputs, settings)
        elif node["op"] != "null":
            layers[node["name"]] = Layer(node["op"], node["name"], inputs, settings)
    return list(layers.values())


def deinterleaved(values: np.ndarray, heads: int) -> np.ndarray:
    """A projection's rows, ordered as all queries, all keys and all values instead of head by head."""
    return values.reshape(heads, 3, -1).swapaxes(0, 1).reshape(values.shape)
