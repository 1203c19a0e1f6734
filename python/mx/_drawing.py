"""A graph as a picture, through Graphviz."""

import re
import subprocess
from collections.abc import Mapping
from typing import Any

from ._extras import plotting_module
from ._summary import FIXED_ROLES, Node, Summary
from ._text import printable, shape_text
from .base import MXNetError

#: Beyond this, the layout takes long and nobody could read the picture in a notebook.
MOST_LAYERS_IN_NOTEBOOK = 400
_LONGEST_LINE = 80

# Colours are for the eye alone, so they go by the operator's name. The first match wins.
_COLOURS = {
    "conv": "#bcd7f2",
    "connected|dot|gemm|matmul|embedding|rnn": "#d5c8f0",
    "norm|lrn": "#fbe9b0",
    "softmax|output|loss": "#f6c6d4",
    "activation|relu|sigmoid|tanh": "#fcd5b0",
    "pool|sampling|resize": "#b8e6df",
    "add|sum|concat": "#e0e9b8",
}
_PLAIN, _INPUT, _MISSING = "#e8e8e8", "#c3e8bd", "#ff8a80"


def _as_label(*lines: str) -> str:
    """Graphviz reads backslashes and entities in a label, and takes <...> for HTML."""
    shown = (printable(line) for line in lines if line)
    cut = (line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..." for line in shown)
    return "\\n".join(line.replace("\\", "\\\\").replace("&", "&amp;").replace("<", "&lt;") for line in cut)


def _settings_of(layer: Node) -> str:
    """The few settings that tell layers of one operator apart, as in "3x3/2, 64"."""
    settings = layer["attributes"]
    kernel = re.findall(r"\d+", settings.get("kernel", settings.get("kernel_shape", "")))
    strides = re.findall(r"\d+", settings.get("stride", settings.get("strides", "")))
    window = "x".join(kernel)
    if kernel and set(strides) - {"1"}:
        window += "/" + "x".join(strides[:1] if len(set(strides)) == 1 else strides)
    if settings.get("global_pool", "").lower() in ("true", "1"):
        window = "global"
    kinds = [settings.get(key) for key in ("op_type", "act_type", "pool_type", "mode")]
    sizes = [settings.get(key) for key in ("num_filter", "num_hidden", "state_size", "output_dim")]
    return ", ".join(filter(None, [*kinds, window, *sizes]))


def _look_of(node: Node) -> dict[str, str]:
    if node["role"] != "layer":
        colour = "white" if node["role"] in FIXED_ROLES else _INPUT
        return {"label": _as_label(node["name"]), "shape": "oval", "fillcolor": colour}
    operator = node["operator"]
    matches = (colour for pattern, colour in _COLOURS.items() if re.search(pattern, operator.lower()))
    return {
        "label": _as_label(node["name"], f"{operator} {_settings_of(node)}".strip()),
        "fillcolor": _MISSING if node["is_missing"] else next(matches, _PLAIN),
    }


def draw(
    summary: Summary,
    title: str = "plot",
    save_format: str = "pdf",
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
    shows_dtypes: bool = False,
) -> Any:
    """A graphviz.Digraph. Its nodes are numbered, since names may repeat and hold anything."""
    node_attrs = dict(node_attrs or {})
    font = {"fontname": "Helvetica,Arial,sans-serif"}
    box = {"shape": "box", "style": "filled,rounded", "color": "#666666", "fontsize": "11", "height": "0.4"}
    graph = plotting_module("graphviz").Digraph(
        name=title,
        format=save_format,
        graph_attr={"ranksep": "0.25", "nodesep": "0.3"},
        node_attr=font | box | {"margin": "0.15,0.05"},
        edge_attr=font | {"color": "#666666", "fontcolor": "#444444", "fontsize": "9", "arrowsize": "0.7"},
    )

    def is_shown(node: Node) -> bool:
        return not (hide_weights and node["role"] in FIXED_ROLES)

    def type_of(value: Node) -> str:
        shape = shape_text(value["shape"]) if any(value["shape"] or ()) else ""
        return f" {shape} {value['dtype'] or '' if shows_dtypes else ''}".rstrip()

    outputs = {id(output) for output in summary.outputs}
    for number, node in enumerate(summary.nodes):
        results = [value for value in node["outputs"] if id(value) in outputs]
        if is_shown(node) or results:
            graph.node(str(number), **_look_of(node) | node_attrs)
        for source, index in node.get("inputs", ()):
            if is_shown(summary.nodes[source]):
                graph.edge(str(source), str(number), type_of(summary.nodes[source]["outputs"][index]) or None)
        for index, value in enumerate(results):
            end = f"{number}_output{index}"
            graph.node(end, _as_label(value["name"]), shape="plaintext", style="", height="0.25")
            graph.edge(str(number), end, type_of(value) or None)
    return graph


def render(graph: Any, file_format: str) -> bytes:
    graphviz = plotting_module("graphviz")
    try:
        return bytes(graph.pipe(format=file_format, quiet=True))
    except graphviz.ExecutableNotFound as error:
        raise MXNetError(
            "drawing needs Graphviz's program 'dot', as from 'apt-get install graphviz'; a .dot file does not"
        ) from error
    except subprocess.CalledProcessError as error:
        raise MXNetError(f"Graphviz failed: {error.stderr.decode(errors='replace').strip()}") from error


def notebook_picture(graph: str) -> str | None:
    """SVG for a symbol's JSON, or None where the notebook should show text."""
    try:
        summary = Summary(graph)
        if len(summary.layers) > MOST_LAYERS_IN_NOTEBOOK:
            return None
        return render(draw(summary), "svg").decode()
    except (ImportError, MXNetError):
        return None
