"""mx.viz, a Symbol in a notebook, and `mx plot`."""

import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import graphviz
import pytest

import mx
from commands import classifier, save_model

needs_dot = pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz's dot is not installed")
SHAPE = {"data": (2, 3, 6, 8)}


def texts_in(svg):
    return [element.text.strip() for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_print_summary(capsys):
    mx.viz.print_summary(classifier(), SHAPE, line_length=60, positions=(25, 38, 46, 60))
    lines = capsys.readouterr().out.splitlines()
    assert "conv(Convolution)        4x4x6        112     data" in lines
    assert "Total params: 411" in lines
    assert max(map(len, lines)) == 60
    mx.visualization.print_summary(classifier())
    assert "Total params: ?" in capsys.readouterr().out


@pytest.mark.parametrize("function", [mx.viz.print_summary, mx.viz.plot_network])
def test_wrong_arguments(function):
    with pytest.raises(TypeError, match="must be a Symbol"):
        function("net")
    with pytest.raises(ValueError, match="lacks data"):
        function(classifier(), shape={"softmax_label": (2,)})
    with pytest.raises(ValueError, match=r"conv \(Convolution\)"):
        function(classifier(), shape={"data": (2, 3)})


@needs_dot
def test_plot_network():
    net = classifier()
    before = net.tojson()
    graph = mx.viz.plot_network(net, "title", "svg", SHAPE, {"data": "float64"}, {"fontsize": "33"})
    assert isinstance(graph, graphviz.Digraph)
    assert (graph.name, graph.format, net.tojson()) == ("title", "svg", before)
    texts = texts_in(graph.pipe())
    assert {"data", "conv", "Convolution 3x3, 4", "2x4x4x6 float64", "softmax_output"} <= set(texts)
    assert "conv_weight" not in texts
    assert b'font-size="33' in graph.pipe()
    assert "conv_weight" in texts_in(mx.viz.plot_network(net, hide_weights=False).pipe("svg"))


@needs_dot
def test_names_stay_text():
    names = [
        'a"b',
        "end\\",
        '\\"',
        "\\N\\G",
        "a:b:n",
        "<b>x</b>",
        "<<b>x</b>>",
        "&amp;",
        "node",
        "é{|}",
        "a\nb",
    ]
    net = mx.sym.add_n(*map(mx.sym.var, names), name="same")
    texts = texts_in(mx.sym.relu(net, name="same")._repr_svg_())
    assert {name.replace("\n", "\\n") for name in names} <= set(texts)
    assert texts.count("same") == 2


def test_a_notebook_falls_back_to_text(monkeypatch):
    deep = mx.sym.var("x")
    for _ in range(401):
        deep = deep + 1
    assert deep._repr_svg_() is None
    monkeypatch.setenv("PATH", "")
    assert classifier()._repr_svg_() is None
    monkeypatch.setitem(sys.modules, "graphviz", None)
    assert classifier()._repr_svg_() is None


@needs_dot
def test_mx_plot(command):
    save_model("net")
    assert command.text("plot net --shape 2,3,6,8") == "Saved net.svg\n"
    assert "2x4x4x6" in texts_in(Path("net.svg").read_text())
    command.text("plot net -o net.png")
    assert mx.image.imread("net.png").shape[0] > 100


def test_mx_plot_says_what_it_lacks(command, monkeypatch):
    save_model("net")
    monkeypatch.setenv("PATH", "")
    assert "program 'dot'" in command.error("plot net -o net.svg")
    assert not Path("net.svg").exists()
    command.text("plot net -o net.dot")
    assert Path("net.dot").read_text().startswith("digraph")
    monkeypatch.setitem(sys.modules, "graphviz", None)
    assert "pip install graphviz" in command.error("plot net -o net.dot")
