"""The modules of `mx` import each other in one direction, wherever in a file the import stands."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import pytest

import mx

PACKAGE = Path(mx.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def statements_that_run(node):
    yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from statements_that_run(child)


def imports_of(module):
    path, imported = FILES[module], set()
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in statements_that_run(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            imported.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{source}.{alias.name}" for alias in node.names)
            imported.update(name if name in FILES else source for name in names)
    return imported & FILES.keys()


@pytest.mark.parametrize("depth", [None, 2], ids=["modules", "subpackages"])
def test_there_is_no_circle_of_imports(depth):
    def unit_of(module):
        return ".".join(module.split(".")[:depth])

    order = graphlib.TopologicalSorter()
    for module in FILES:
        order.add(unit_of(module), *{unit_of(other) for other in imports_of(module)} - {unit_of(module)})
    units = list(order.static_order())  # raises CycleError, which lists the circle
    assert units.index("mx.ndarray") < units.index("mx.symbol") < units.index("mx.autograd")


def test_only_the_command_imports_its_modules():
    users = {module for module in FILES if any(other.startswith("mx.cli") for other in imports_of(module))}
    assert {module for module in users if not module.startswith("mx.cli")} == {"mx.__main__"}


@pytest.mark.parametrize("name", ["gluon", "np", "rnn"])
def test_what_only_mxnets_package_has_points_there(name):
    assert not hasattr(mx, name)
    for statement in (f"mx.{name}", f"from mx import {name}", f"import mx.{name}.part"):
        with pytest.raises((AttributeError, ImportError), match=f"mx has no {name}.*mx frontend install"):
            exec(statement)
