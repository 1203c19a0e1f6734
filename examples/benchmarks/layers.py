"""A case's symbol as the layers that the converters to ONNX and to PyTorch work from.

Where MXNet spells a layer of the peers with several operators, those become one layer again.
"""

import ast
import json
from dataclasses import dataclass

import numpy as np
from case import Case


def _attention(query, key, value):
    return ("batch_dot", ("softmax", ("batch_dot", ("_contrib_div_sqrt_dim", query), key)), value)


def _dense(x, role):
    return ("FullyConnected", x, f"{role}_weight", f"{role}_bias")


_HARD_SIGMOID = ("_div_scalar", ("clip", ("_plus_scalar", "x")))
_BY_HEAD = [("Reshape", ("transpose", ("Reshape", _dense("x", role)))) for role in ("query", "key", "value")]
_INTERLEAVED_SHARES = ("softmax", ("_contrib_interleaved_matmul_selfatt_qk", _dense("x", "all")))
_INTERLEAVED = ("_contrib_interleaved_matmul_selfatt_valatt", _dense("x", "all"), _INTERLEAVED_SHARES)

#: A tuple is an operator and its operands, a string is an input of the layer, and None is ignored.
#: Attributes are not compared: a false match shows in the results, which are checked.
PATTERNS = [
    ("hard_swish", ("elemwise_mul", "x", _HARD_SIGMOID)),
    ("hard_sigmoid", _HARD_SIGMOID),
    ("swish", ("elemwise_mul", "x", ("sigmoid", ("_mul_scalar", "x")))),
    ("gelu", ("elemwise_mul", ("_mul_scalar", "x"), ("_plus_scalar", ("erf", ("_div_scalar", "x"))))),
    ("ChannelShuffle", ("Reshape", ("SwapAxis", ("Reshape", "x")))),
    ("Upsample", ("slice_like", ("repeat", ("repeat", "x")), None)),
    ("Attention", _attention("query", "key", "value")),
    ("SelfAttention", _dense(("Reshape", ("transpose", ("Reshape", _attention(*_BY_HEAD)))), "mix")),
    ("SelfAttention", _dense(_INTERLEAVED, "mix")),
]


@dataclass
class Layer:
    #: MXNet's operator, an activation's type, or a name from PATTERNS.
    kind: str
    #: The names of variables and of earlier layers' outputs.
    inputs: list[str]
    outputs: list[str]
    #: Its attributes. Among a pattern's operators, the last to be matched prevails.
    settings: dict
    #: Of its first output.
    shape: list[int]


def _parsed(text: str):
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


class Network:
    """Layers in order, and the names of the outputs. Dropout is left out: only inference jobs have it."""

    def __init__(self, case: Case) -> None:
        graph = json.loads(case.graph)
        self._nodes, self._shapes = graph["nodes"], case.output_shapes
        self.outputs = [self._name(*self._source(entry)) for entry in graph["heads"]]
        self.layers, needed = [], set(self.outputs)
        for index in reversed(range(len(self._nodes))):
            if self._nodes[index]["op"] != "null" and self._name(index, 0) in needed:
                self.layers.insert(0, self._layer(index))
                needed.update(self.layers[0].inputs)

    def _source(self, entry: list[int]) -> tuple[int, int]:
        node = self._nodes[entry[0]]
        return self._source(node["inputs"][0]) if node["op"] == "Dropout" else (entry[0], entry[1])

    def _name(self, index: int, output: int) -> str:
        node = self._nodes[index]
        return node["name"] if node["op"] == "null" else f"layer{index}_{output}"

    def _matches(self, pattern, entry: list[int], inputs: dict[str, str], settings: dict) -> bool:
        if pattern is None:
            return True
        index, output = self._source(entry)
        if isinstance(pattern, str):
            return inputs.setdefault(pattern, self._name(index, output)) == self._name(index, output)
        node, (operator, *operands) = self._nodes[index], pattern
        if node["op"] != operator or len(node["inputs"]) != len(operands):
            return False
        settings |= {key: _parsed(text) for key, text in node.get("attrs", {}).items()}
        pairs = zip(operands, node["inputs"], strict=True)
        return all(self._matches(*pair, inputs, settings) for pair in pairs)

    def _layer(self, index: int) -> Layer:
        node = self._nodes[index]
        alone = (node["op"], *map(str, range(len(node["inputs"]))))
        kind = node.get("attrs", {}).get("act_type", node["op"])
        for name, pattern in [*PATTERNS, (kind, alone)]:
            inputs, settings = {}, {}
            if self._matches(pattern, [index, 0], inputs, settings):
                outputs = [self._name(index, output) for output in range(settings.get("num_outputs", 1))]
                return Layer(name, list(inputs.values()), outputs, settings, self._shapes[node["name"]])
        raise AssertionError("an operator matches itself")


@dataclass
class SelfAttention:
    """A layer of that kind, however it was spelt."""

    heads: int
    #: Otherwise its arrays have the shape (steps, batch, units).
    batch_first: bool
    #: The weight and the bias that give all queries, then all keys, then all values.
    projection: list[np.ndarray]
    #: The weight and the bias that follow the attention.
    mix: list[np.ndarray]

    @classmethod
    def of(cls, layer: Layer, weights: list[np.ndarray]) -> "SelfAttention":
        projections, mix = weights[:-2], weights[-2:]
        if heads := layer.settings.get("heads"):  # interleaved head by head
            joined = [each.reshape(heads, 3, -1).swapaxes(0, 1).reshape(each.shape) for each in projections]
            return cls(heads, False, joined, mix)
        joined = [np.concatenate(projections[start::2]) for start in (0, 1)]
        return cls(layer.settings["shape"][2], True, joined, mix)
