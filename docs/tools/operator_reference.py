"""The reference of operators, from the registry."""

import re
import textwrap
from collections import defaultdict
from ctypes import byref, c_char_p

from mx._abi import decode, lib
from mx._registry import Operator, find_operator, operator_names
from mx._signatures import Flavour, Parameter, listed_parameters

#: The file, the title and the pattern of names of each page. An operator is on the first that matches.
_GROUPS = [
    ("layers", "Layers", r"[A-Z]"),
    ("optimizers", "Optimizer updates", r".*_update"),
    ("random", "Random numbers", r"_(random|sample|shuffle)"),
    ("linalg", "Linear algebra", r"_linalg_"),
    ("image", "Images", r"_(image_|cv)"),
    ("contrib", "Contrib", r"_contrib_"),
    ("functions", "Array functions", r"[a-z]"),
    ("underscored", "Others", r"_"),
]

_INTRODUCTION = """# Operators

These pages come from the registry, and give each operator the name that C and saved graphs use. In Python it
is a function in both `mx.nd` and `mx.sym`:

| Name | In Python |
|---|---|
| `relu` | `mx.nd.relu` |
| `_contrib_box_nms` | `mx.nd.contrib.box_nms`, and likewise for `image`, `linalg`, `random` and `sparse` |
| Any other that starts with `_` | In `mx.nd._internal`; most stand behind arithmetic, indexing and methods |

On arrays a function also takes `out`, and on symbols `name` and `attr`. The attributes decide which of the
inputs are needed; in a symbol, those that are left out become variables. Types are Python's, and
[other languages](../../bindings.md#3-operators) pass attributes as text.
[What is implemented](../../coverage.md) lists the operators that libmx lacks.
"""


def _names_by_operator() -> dict[str, list[str]]:
    """The aliases of each main name, without the operators that only gradients and passes use."""
    aliases = defaultdict(list)
    for alias in sorted(operator_names()):
        name = c_char_p()
        lib.MXSymbolGetAtomicSymbolName(find_operator(alias).handle, byref(name))
        aliases[decode(name.value)].append(alias)
    return {
        name: [alias for alias in aliases[name] if alias != name] for name in sorted(aliases, key=str.lower)
    }


def _prose(text: str) -> str:
    """The registry's text is plain, apart from backticks."""
    return re.sub(
        r"(`[^`]*`)|([\\*_<\[|])", lambda match: match[1] or f"\\{match[2]}", " ".join(text.split())
    )


def _default(parameter: Parameter, description: str) -> str:
    if parameter.default is None:
        return "required"
    text = description.partition("default=")[2] if parameter.default == "..." else parameter.default
    return f"`{text}`" if text.strip("'") else ""


def _type(parameter: Parameter) -> str:
    return re.sub(r"Literal\[(.*)\]", r"\1", parameter.annotation).replace(" | ", " or ")


def _entry(operator: Operator, aliases: list[str]) -> str:
    parameters = {each.name: each for each in listed_parameters(operator, Flavour("array", (), True))}
    signature = ", ".join(
        name if name not in operator.attributes or each.default is None else f"{name}={each.default}"
        for name, each in parameters.items()
    )
    call = textwrap.fill(f"{operator.name}({signature})", 100, subsequent_indent="    ")
    lines = [f"## `{operator.name}`", "", f"```python\n{call}\n```", ""]
    lines += [_prose(operator.doc), ""]
    if aliases:
        lines += [f"Aliases: {', '.join(f'`{alias}`' for alias in aliases)}.", ""]
    if operator.arguments:
        lines += ["| Argument | Type | Default | Meaning |", "|---|---|---|---|"]
    for name, description, doc in operator.arguments:
        if name in operator.attributes and name in parameters:
            kind, default = _type(parameters[name]), _default(parameters[name], description)
        elif name in operator.inputs:
            kind, default = "inputs" if description.endswith("[]") else "input", ""
        else:
            kind, default = description, ""
        lines.append(f"| `{name}` | {_prose(kind)} | {default} | {_prose(doc)} |")
    return "\n".join(lines) + "\n"


def pages() -> dict[str, str]:
    """The text of each, by its name in the manual."""
    entries = defaultdict(list)
    for name, aliases in _names_by_operator().items():
        file = next(file for file, _, pattern in _GROUPS if re.match(pattern, name))
        entries[file].append(_entry(find_operator(name), aliases))
    texts = {file: "\n".join([f"# {title}\n", *entries[file]]) for file, title, _ in _GROUPS}
    contents = "\n".join(sorted(texts, key=lambda file: (file not in ("functions", "layers"), file)))
    texts["index"] = f"{_INTRODUCTION}\n```{{toctree}}\n:maxdepth: 1\n\n{contents}\n```\n"
    return {f"reference/operators/{file}.md": text for file, text in texts.items()}
