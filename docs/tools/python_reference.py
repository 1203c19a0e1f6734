"""The reference of the Python package: autodoc's directives for each public name."""

import enum
import importlib
import inspect
import pkgutil
import re
from types import ModuleType
from typing import Any

from signatures import typed_signature

import mx
from mx._registry import OperatorFunction

_NAMESPACES = ["ndarray.contrib", "ndarray.random", "ndarray.sparse", "symbol.contrib", "symbol.random"]

_INTRODUCTION = """Python
======

These pages come from the docstrings. The functions that `mx.nd` and `mx.sym` make from the registry are in
:doc:`../operators/index`, and many are methods of arrays and symbols too.

.. toctree::
   :maxdepth: 1

"""


def _modules() -> list[ModuleType]:
    """The package, and the modules that it offers as attributes."""
    offered = (getattr(mx, name) for name in [*mx.__all__, *mx._LAZY_MODULES])
    modules = {mx, *(module for module in offered if inspect.ismodule(module))}
    modules |= {importlib.import_module(f"mx.{name}") for name in _NAMESPACES}
    return sorted(modules, key=lambda module: module.__name__)


def _public_members(module: ModuleType) -> dict[str, object]:
    """Its classes and functions, apart from operators and from what it only imports for itself."""
    exported = getattr(module, "__all__", ())
    names = sorted({*dir(module), *exported}, key=str.lower)
    members = {name: getattr(module, name) for name in names if not name.startswith("_")}
    return {
        name: member
        for name, member in members.items()
        if callable(member)
        and not isinstance(member, OperatorFunction)
        and (name in exported or inspect.ismethod(member) or _is_made_in(module, member))
    }


def _is_made_in(module: ModuleType, member: object) -> bool:
    return f"{getattr(member, '__module__', '')}.".startswith(f"{module.__name__}.") and module is not mx


def _public_bases(klass: type) -> list[type]:
    return [base for base in klass.__mro__[1:] if "._" not in f"{base.__module__}.{base.__name__}"]


def _directive(name: str, member: object) -> str:
    if not inspect.isclass(member):
        return f".. autofunction:: {name}\n"
    options = [
        ":members:",
        ":undoc-members:",
        ":special-members: __call__",
        ":exclude-members: handle, opt_registry",
    ]
    public_bases = _public_bases(member)
    if any(base.__module__.startswith("mx.") for base in public_bases):
        options.append(":show-inheritance:")
    # Methods from a private base have no other place, and those from a public one stand there.
    options.append(f":inherited-members: {', '.join(base.__name__ for base in public_bases)}")
    return "\n   ".join([f".. autoclass:: {name}", *options]) + "\n"


def _page(module: ModuleType) -> str:
    title = module.__name__
    aliases = [name for name in dir(mx) if getattr(mx, name) is module and f"mx.{name}" != title]
    if aliases:
        title += f" ({', '.join(f'mx.{name}' for name in aliases)})"
    parts = [f"{title}\n{'=' * len(title)}\n", f".. automodule:: {module.__name__}\n"]
    return "\n".join(parts + [_directive(name, member) for name, member in _public_members(module).items()])


def pages() -> dict[str, str]:
    """The text of each, by its name in the manual."""
    texts = {module.__name__: _page(module) for module in _modules()}
    texts["index"] = _INTRODUCTION + "".join(f"   {name}\n" for name in texts)
    return {f"reference/python/{name}.rst": text for name, text in texts.items()}


def _add_types(
    _app: Any, kind: str, name: str, member: Any, _options: Any, signature: str | None, result: str | None
) -> tuple[str | None, str | None]:
    # For a class, autodoc prefers a base's __new__, which takes anything.
    if kind == "class" and not issubclass(member, enum.Enum):
        if typed := typed_signature(member.__init__, is_method=True):
            signature = typed[0]
    elif kind in ("function", "method"):
        is_static = kind == "function" or isinstance(_as_declared(name), staticmethod)
        if typed := typed_signature(member, is_method=inspect.ismethod(member) or not is_static):
            signature, result = typed
    return signature and re.sub(r"<(?:class|module) '([\w.]+)'[^>]*>", r"\1", signature), result


def _as_declared(name: str) -> object:
    """A method as it stands in its class, with any decorator."""
    owner, _, method = name.rpartition(".")
    return inspect.getattr_static(pkgutil.resolve_name(owner), method, None)


def _show_public_base(_app: Any, _name: str, klass: type, _options: Any, bases: list[type]) -> None:
    bases[:] = _public_bases(klass)[:1]


def setup(app: Any) -> dict[str, bool]:
    """This module is an extension of Sphinx too."""
    app.connect("autodoc-process-signature", _add_types)
    app.connect("autodoc-process-bases", _show_public_base)
    return {"parallel_read_safe": True}
