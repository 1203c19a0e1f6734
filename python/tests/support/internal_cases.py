"""Cases for the private operators that a symbol file may name, since libmx 0.1 wrote them.

Most are steps of the stored graphs. No call can name such an operator, so each runs from a file of one node.
"""

import json
import re
from pathlib import Path

import numpy as np

import mx
from mx._registry import attribute_texts, find_operator
from operator_cases import Case, given, integers, uniform
from pictures import encoded, picture
from recorded_graphs import recorded_graphs

CASES_PER_OPERATOR = 3
UPGRADE_TABLE = Path(__file__).parents[3] / "libmx" / "formats" / "upgrade.cc"

CELL = [(3, 2, 4), (4, 4), (4,), (0, 4), (2, 4), (2, 0), given([3, 2])]
DOUBLES = uniform((2, 3, 3), dtype="float64")
PNG = np.frombuffer(encoded(picture(4, 5)), "uint8")
# These are in no stored graph, or cannot take values that are drawn at random.
WRITTEN = [
    Case("_backward_recurrence", [*CELL, (3, 2, 8), (3, 2, 4), (2, 4), (2, 0)], {"mode": "rnn_tanh"}),
    Case("_internal_constant", [], {"shape": (2,), "dtype": "int64", "integers": (3, 4)}),
    Case("_internal_decode_image", [given(PNG, dtype="uint8")], {"shape": (4, 5, 3)}),
    Case("_internal_first", [(2, 3), (2,)]),
    Case("_internal_left_eigen", [given([[2, 1], [0, 3]], True, "float64")]),
    Case("_internal_pseudo_inverse", [DOUBLES, given([1e-9, 0.5], dtype="float64")]),
    Case("_internal_recurrence", CELL, {"mode": "rnn_tanh"}),
    Case("_internal_reduce_into", [(2, 3)], {"kind": "mean", "axis": (1,), "dtype": "float64"}),
    Case("_internal_right_divide", [DOUBLES, DOUBLES]),
    Case("_internal_svd", [DOUBLES]),
    Case("_internal_true_positions", [given([1, 0, 1], dtype="bool")], {"count": 2}),
    Case(
        "_internal_wrapping_batch_dot", [integers((2, 3), -9, 9, "int64"), integers((3, 2), -9, 9, "int64")]
    ),
    Case("_internal_zeros_like", [(2, 3)]),
]


def is_internal(name):
    return name.startswith(("_internal_", "_backward_"))


def loadable_names():
    return set(re.findall(r"\b_(?:internal|backward)_\w+", UPGRADE_TABLE.read_text()))


def loaded_node(op, names, attributes):
    nodes = [{"op": "null", "name": name, "inputs": []} for name in names]
    inputs = [[index, 0, 0] for index in range(len(names))]
    nodes.append({"op": op, "name": "layer", "attrs": attribute_texts(attributes), "inputs": inputs})
    graph = {"nodes": nodes, "heads": [[len(names), 0, 0]], "attrs": {"mxnet_version": ["int", 10901]}}
    internals = mx.sym.load_json(json.dumps(graph)).get_internals()
    return mx.sym.Group(list(internals)[len(names) :])


def function_of(module, op):
    """The operator in `mx.nd` or `mx.sym`, or for a private one a function that is called in the same way."""

    def on_symbols(*inputs, name=None, **attributes):
        names = [f"operand{index}" for index in range(len(inputs))]
        symbol = loaded_node(op, names, attributes)
        return symbol(**dict(zip(names, inputs, strict=True))) if inputs else symbol

    def on_arrays(*inputs, **attributes):
        names = [f"operand{index}" for index in range(len(inputs))]
        return mx.nd.CachedOp(loaded_node(op, names, attributes))(*inputs)

    if not is_internal(op):
        return getattr(module.op, op)
    return on_symbols if module is mx.sym else on_arrays


def argument_kinds(case):
    """The registry's types. Those of a private operator are told from the case's values."""
    if not is_internal(case.op):
        return {name: kind for name, kind, _ in find_operator(case.op).arguments}
    kinds = {int: "int", float: "float", tuple: "Shape"}
    return {name: kinds.get(type(value), "string") for name, value in case.attributes.items()}


def parsed(text):
    if re.fullmatch(r"\([-\d, ]*\)", text):
        return tuple(map(int, re.findall(r"-?\d+", text)))
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?\d[-+\d.e]*", text) else text


def spec_for(array):
    shape, dtype = array.shape, np.dtype(array.dtype).name
    return uniform(shape, 0, 1, dtype=dtype) if dtype.startswith("float") else integers(shape, 0, 1, dtype)


def operands_of(graph, node):
    """Computed, since a stored graph has no types, and inference cannot tell no axes from unknown ones."""
    if not node["inputs"]:
        return []
    symbol = mx.sym.load_json(json.dumps(graph.symbol | {"heads": node["inputs"]}))
    values = graph.values()
    arrays = [mx.nd.array(values[name], dtype=values[name].dtype) for name in symbol.list_inputs()]
    return mx._abi.as_list(mx.nd.CachedOp(symbol)(*arrays))


def works(case):
    try:
        arrays = [mx.nd.array(values, dtype=values.dtype) for values in case.draw()]
        function_of(mx.nd, case.op)(*arrays, **case.attributes)
        mx.nd.waitall()
    except mx.MXNetError:
        return False
    return True


def internal_cases():
    found = {}
    for graph in recorded_graphs():
        for node in graph.symbol["nodes"]:
            if not is_internal(node["op"]) or "subgraphs" in node:
                continue
            kept = found.setdefault(node["op"], [])
            attributes = {key: parsed(text) for key, text in node.get("attrs", {}).items()}
            if len(kept) < CASES_PER_OPERATOR and all(other.attributes != attributes for other in kept):
                inputs = [spec_for(operand) for operand in operands_of(graph, node)]
                case = Case(node["op"], inputs, attributes, is_training=graph.is_training)
                kept += [case] * works(case)
    return [case for cases in found.values() for case in cases] + WRITTEN
