"""Signatures with their types as the source spells them.

Autodoc evaluates annotations, which turns `ArrayLike` into a union of several lines. Here NumPy's aliases
keep their names. The package's own are spelled out, since the reference does not list them.
"""

import ast
import enum
import functools
import importlib.util
import inspect
import sys
import textwrap
from typing import Any

#: Names that mean something only inside the package, and what a reader knows them as.
_PUBLIC_NAMES = {"NumpyArray": "numpy.typing.NDArray", "np": "numpy", "Operand": "NDArray | Symbol"}


class _Text(str):
    """Source text that `inspect.Signature` prints without quotes."""

    def __repr__(self) -> str:
        return str(self)


@functools.cache
def _statements(module: str) -> list[ast.stmt]:
    """Those at the top of a module, and under `if TYPE_CHECKING`."""
    body = ast.parse(inspect.getsource(sys.modules[module])).body
    return body + [inner for each in body if isinstance(each, ast.If) for inner in each.body]


def _alias(module: str, name: str) -> ast.expr | None:
    """What `name` stands for in a module, if it is one of the package's type aliases."""
    for statement in _statements(module):
        match statement:
            case ast.Assign([ast.Name(target)], ast.BinOp() | ast.Subscript() as value) if target == name:
                return _spelled_out(module, value)
            case ast.Assign([ast.Name(target)], ast.Call(ast.Name("TypeVar"), _, bounds)) if target == name:
                return _spelled_out(module, bounds[0].value) if bounds else ast.Name("Any")
            case ast.ImportFrom(str(source), names, level) if level and name in (each.name for each in names):
                package = sys.modules[module].__package__
                return _alias(importlib.util.resolve_name("." * level + source, package), name)
    return None


def _spelled_out(module: str, annotation: ast.expr) -> ast.expr:
    class Aliases(ast.NodeTransformer):
        def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
            owner = getattr(sys.modules[module], ast.unparse(node.value), None)
            is_ours = inspect.ismodule(owner) and owner.__name__.startswith("mx.")
            return ast.Name(node.attr) if is_ours else self.generic_visit(node)

        def visit_Name(self, node: ast.Name) -> ast.expr:
            if node.id in _PUBLIC_NAMES:
                return ast.Name(_PUBLIC_NAMES[node.id])
            alias = _alias(module, node.id)
            # As a name, so that a union within a union gets no brackets.
            return ast.Name(ast.unparse(alias)) if alias else node

    is_quoted = isinstance(annotation, ast.Constant) and isinstance(annotation.value, str)
    text = ast.literal_eval(annotation) if is_quoted else ast.unparse(annotation)
    spelled: ast.expr = Aliases().visit(ast.parse(text, mode="eval").body)
    return spelled


def _readable(default: Any) -> Any:
    """A default value, or a name for one that does not print as an expression."""
    if default is inspect.Parameter.empty or not repr(default).startswith("<"):
        return default
    if isinstance(default, enum.Enum):
        return _Text(f"{type(default).__name__}.{default.name}")
    return _Text(getattr(default, "__name__", f"{type(default).__name__}(...)"))


def typed_signature(function: Any, *, is_method: bool) -> tuple[str, str] | None:
    """Its parameters in brackets, and its return type or "". None if it is not written in the package."""
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not inspect.isfunction(function) or function.__globals__["__name__"].partition(".")[0] != "mx":
        return None
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except OSError:  # generated code
        return None
    if not isinstance(definition, ast.FunctionDef):
        return None

    def text(annotation: ast.expr) -> _Text:
        return _Text(ast.unparse(_spelled_out(function.__globals__["__name__"], annotation)))

    arguments = (each for each in ast.walk(definition.args) if isinstance(each, ast.arg))
    types = {each.arg: text(each.annotation) for each in arguments if each.annotation}
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    typed = [
        each.replace(annotation=types.get(each.name, each.empty), default=_readable(each.default))
        for each in parameters
    ]
    return str(inspect.Signature(typed)), text(definition.returns) if definition.returns else ""
