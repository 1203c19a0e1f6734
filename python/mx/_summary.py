"""The library's description of a graph. MXSymbolSummarize documents the keys of its nodes."""

import json
import math
from collections.abc import Mapping, Sequence
from ctypes import c_char_p
from typing import Any

from ._abi import encode, handles, lib, packed_shapes, result_of, texts
from ._text import shape_text
from .ndarray.ndarray import NDArray, as_shape

Node = dict[str, Any]
Shapes = Mapping[str, Sequence[int]]

INPUT_ROLES = ("input", "label", "state")
WEIGHT_ROLES = ("parameter", "auxiliary")
#: What says little about the structure of a graph.
FIXED_ROLES = (*WEIGHT_ROLES, "constant")


class Summary:
    """A symbol's JSON, with what follows from the shapes of inputs and from the arrays of a checkpoint."""

    def __init__(
        self, graph: str, shapes: Shapes | None = None, saved: Mapping[str, NDArray] | None = None
    ) -> None:
        shapes, saved = shapes or {}, saved or {}
        given = (len(shapes), texts(shapes), *packed_shapes(map(as_shape, shapes.values())))
        arrays = (len(saved), texts(saved), handles(saved.values()))
        found = json.loads(result_of(c_char_p, lib.MXSymbolSummarize, encode(graph), *given, *arrays))
        self.nodes: list[Node] = found["nodes"]
        self.layers = [node for node in self.nodes if node["role"] == "layer"]
        #: The name, shape and dtype of each.
        self.outputs: list[Node] = [self.nodes[node]["outputs"][index] for node, index in found["outputs"]]
        self.missing_operators: list[Node] = found["missing_operators"]
        self.problem: str | None = found["problem"]
        self.mxnet_version: int | None = found["mxnet_version"]

    def variables(self, *roles: str) -> list[Node]:
        """Those with one of `roles`, each with its shape and dtype."""
        return [node | node["outputs"][0] for node in self.nodes if node["role"] in roles]

    def open_inputs(self) -> list[str]:
        """The inputs whose shapes are still needed."""
        for roles in (("input",), INPUT_ROLES):
            if names := [node["name"] for node in self.variables(*roles) if not is_known(node["shape"])]:
                return names
        return []

    def element_count(self, role: str) -> int | None:
        shapes = [variable["shape"] for variable in self.variables(role)]
        return sum(map(math.prod, shapes)) if all(map(is_known, shapes)) else None

    def multiply_adds(self) -> tuple[int, int]:
        """The sum over the layers whose cost is known, and the number of other layers."""
        costs = [layer["multiply_adds"] for layer in self.layers]
        return round(sum(filter(None, costs))), costs.count(None)

    def sources_of(self, layer: Node) -> list[str]:
        """The names of the layers and inputs that feed `layer`."""
        sources = (self.nodes[node] for node, _ in layer["inputs"])
        return [source["name"] for source in sources if source["role"] not in FIXED_ROLES]


def is_known(shape: Sequence[int | None] | None) -> bool:
    return shape is not None and None not in shape


def output_shapes(node: Node) -> list[Any]:
    return [output["shape"] for output in node["outputs"] if not output.get("is_hidden")]


def shapes_text(shapes: Sequence[Any]) -> str:
    """Equal shapes, as of a split, stand once."""
    if len(shapes) > 2 and shapes.count(shapes[0]) == len(shapes):
        return f"{len(shapes)} of {shape_text(shapes[0])}"
    return ", ".join(map(shape_text, shapes))
