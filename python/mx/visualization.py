"""A symbol as a table or as a picture. This module is also `mx.viz`."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import DTypeLike

from ._drawing import draw
from ._dtypes import dtype_code
from ._summary import Shapes, Summary, output_shapes, shapes_text
from ._text import count_text, name_list, printable
from .base import ArgumentError
from .symbol import Symbol, load_json

__all__ = ["plot_network", "print_summary"]


def _summary_of(
    symbol: Symbol, shape: Shapes | None, dtype: Mapping[str, DTypeLike] | None = None
) -> Summary:
    if not isinstance(symbol, Symbol):
        raise TypeError(f"symbol must be a Symbol, not {type(symbol).__name__}")
    if dtype:
        symbol = load_json(symbol.tojson(remove_amp_cast=False))  # a copy, whose variables may be tagged
        variables = symbol.get_internals()
        for name, wanted in dtype.items():
            variables[name]._set_attr(__dtype__=str(dtype_code(wanted)))
    summary = Summary(symbol.tojson(remove_amp_cast=False), shape)
    if summary.problem is not None:
        raise ArgumentError(summary.problem)
    if shape and (names := summary.open_inputs()):
        raise ArgumentError(f"shape is incomplete: it lacks {name_list(names)}")
    return summary


def print_summary(
    symbol: Symbol,
    shape: Shapes | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Print each layer with its output shape, less the batch axis, its parameters and what feeds it.

    `shape` has the shapes of the inputs by name. `positions` are where the four columns end, in characters
    or as parts of `line_length`.
    """
    summary = _summary_of(symbol, shape)
    if len(positions) != 4:
        raise ArgumentError(f"positions must have the ends of 4 columns, not of {len(positions)}")
    ends = [int(end * line_length if positions[-1] <= 1 else end) for end in positions]

    def print_row(*cells: str) -> None:
        line = ""
        for cell, end in zip(cells, ends, strict=True):
            line = f"{line}{printable(cell)}"[: max(end - 1, 0)].ljust(end)
        print(line.rstrip())

    print("_" * line_length)
    print_row("Layer (type)", "Output Shape", "Param #", "Previous Layer")
    print("=" * line_length)
    for node in [*summary.variables("input"), *summary.layers]:
        shapes = shapes_text([sizes and (sizes[1:] or [1]) for sizes in output_shapes(node)])
        first, *others = (summary.sources_of(node) if "inputs" in node else []) or [""]
        parameters = count_text(node.get("parameters", 0)).replace(",", "")
        print_row(f"{node['name']}({node.get('operator', 'null')})", shapes, parameters, first)
        for source in others:
            print_row("", "", "", source)
    print("=" * line_length)
    print(f"Total params: {count_text(summary.element_count('parameter')).replace(',', '')}")
    multiply_adds, unknown = summary.multiply_adds()
    if multiply_adds or not unknown:
        print(f"Total multiply-adds: {'at least ' * bool(unknown)}{multiply_adds}")
    print("_" * line_length)


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Shapes | None = None,
    dtype: Mapping[str, DTypeLike] | None = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """The graph as a `graphviz.Digraph`, which a notebook shows and whose `render()` writes a file.

    With the inputs' `shape` or `dtype` by name, the edges show those of all values. `node_attrs` are
    Graphviz attributes for every node.
    """
    summary = _summary_of(symbol, shape, dtype)
    return draw(summary, title, save_format, node_attrs, hide_weights, shows_dtypes=bool(dtype))
