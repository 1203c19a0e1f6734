"""Writes the stubs through which editors and type checkers see the operators.

The build runs `python -m mx._write_stubs FOLDER` for the folder mx/_stubs. Each namespace imports its stub
under TYPE_CHECKING, so hand-written functions keep their own annotations.
"""

import importlib
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from ._operand import _METHODS, BINARY
from ._registry import Operator, docstring, find_operator, operator_names
from ._signatures import Flavour, signatures_of

_HEADER = '''"""Generated from the registry of operators by mx._write_stubs."""

from collections.abc import Sequence
from typing import Any, Literal, TypeVar, overload

from numpy.typing import DTypeLike

from ..context import Context
from ..ndarray.ndarray import NDArray
from ..symbol.symbol import Symbol
'''

_NAME, _TAGS = "name: str | None = None", "attr: dict[str, str] | None = None"
_FLAVOURS = {
    "ndarray": Flavour("NDArray", ("out: NDArray | Sequence[NDArray] | None = None", _NAME), True),
    "symbol": Flavour("Symbol", (_NAME, _TAGS), False),
}
_METHOD = Flavour("_T", ("out: _T | None = None", _NAME, _TAGS), False, is_method=True)
_NAMESPACES = ("contrib", "image", "linalg", "random", "sparse")


def _function(name: str, operator: Operator, flavour: Flavour) -> str:
    doc = docstring(operator.doc, operator.arguments).replace("\\", "\\\\").replace('"', '\\"')
    body = textwrap.indent(f'"""{doc}\n"""', "    ")
    signatures = signatures_of(operator, flavour)
    decorator = "@overload\n" if len(signatures) > 1 else ""
    return "\n".join(f"{decorator}def {name}{signature}:\n{body}\n" for signature in signatures)


def _functions(prefix: str, flavour: Flavour, left_out: Iterable[str] = ()) -> dict[str, str]:
    names = {name.removeprefix(prefix) for name in operator_names() if name.startswith(prefix)}
    public = sorted(name for name in names.difference(left_out) if not name.startswith("_"))
    return {name: _function(name, find_operator(prefix + name), flavour) for name in public}


def _binary_function(name: str, kind: str) -> str:
    doc = f"{find_operator(BINARY[name].of_arrays).doc} Either argument may be a number."
    return f"def {name}(lhs: {kind} | float, rhs: {kind} | float) -> {kind}:\n    {doc!r}\n"


def _module(functions: dict[str, str]) -> str:
    return "\n".join([_HEADER, f"__all__ = {list(functions)}\n", *functions.values()])


def stubs() -> dict[str, str]:
    """The text of each, by the name of its module."""
    texts = {"__init__": ""}
    for package_name, flavour in _FLAVOURS.items():
        package = importlib.import_module(f".{package_name}", __package__)
        binary = {name: _binary_function(name, flavour.operand) for name in BINARY}
        texts[package_name] = _module(_functions("", flavour, package.__all__) | binary)
        texts[f"{package_name}_op"] = _module(_functions("", flavour))
        for name in _NAMESPACES:
            namespace = getattr(package, name)
            hand_written = vars(namespace) if isinstance(namespace, ModuleType) else ()
            texts[f"{package_name}_{name}"] = _module(_functions(f"_{name}_", flavour, hand_written))
    methods = "\n".join(_function(name, find_operator(name), _METHOD) for name in sorted(_METHODS))
    texts["methods"] = (
        f'{_HEADER}from .._abi import Owner\n\n_T = TypeVar("_T")\n\n'
        f"class Methods(Owner):\n{textwrap.indent(methods, '    ')}"
    )
    return texts


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for module, text in stubs().items():
        path = folder / f"{module}.pyi"
        if not path.exists() or path.read_text(encoding="utf-8") != text:  # mypy may be reading it
            path.write_text(text, encoding="utf-8")
