"""`mx plot`."""

import argparse
from pathlib import Path

from .._drawing import draw, render
from .._text import printable
from ..base import ArgumentError
from ._model import load_model
from ._options import add_model_arguments
from ._output import refuse_to_overwrite

EXAMPLES = """
mx plot resnet-18 -o resnet.svg --shape data=1,3,224,224
mx plot resnet-18 -o resnet.dot
"""

_RENDERED, _SOURCE = (".svg", ".png", ".pdf", ".jpg"), (".dot", ".gv")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add(
        "-o", "--output", type=Path, metavar="FILE", help=".svg, .png, .pdf, .jpg or .dot (default: NAME.svg)"
    )
    add("--weights", action="store_true", help="draw the parameters too")


def run(options: argparse.Namespace) -> None:
    model = load_model(options)
    target = options.output or Path(f"{model.symbol_path.stem.removesuffix('-symbol')}.svg")
    ending = target.suffix.lower()
    if ending not in _RENDERED + _SOURCE:
        raise ArgumentError(f"{target} must end in one of {', '.join(_RENDERED + _SOURCE)}")
    refuse_to_overwrite([target], [model.symbol_path, model.params_path])
    summary = model.summarize(model.shapes)
    if model.shapes and summary.problem is not None:
        raise ArgumentError(summary.problem)
    graph = draw(summary, hide_weights=not options.weights)
    target.write_bytes(graph.source.encode() if ending in _SOURCE else render(graph, ending[1:]))
    print(f"Saved {printable(target)}")
