"""Typed signatures of operators, from what the registry says of their arguments."""

import ast
import functools
import keyword
import re
from ctypes import c_int
from typing import NamedTuple

from ._abi import lib, result_of
from ._registry import Operator, PreparedOperator
from .base import MXNetError


class Flavour(NamedTuple):
    """What differs between functions on arrays, functions on symbols, and methods."""

    operand: str
    keywords: tuple[str, ...]
    needs_first_input: bool
    is_method: bool = False


class Parameter(NamedTuple):
    name: str
    annotation: str
    #: None if it is required.
    default: str | None

    def __str__(self) -> str:
        return f"{self.name}: {self.annotation}" + (f" = {self.default}" if self.default else "")


#: For each start of a type's description, its annotation and the values that show what it changes.
_TYPES = {
    "boolean": ("bool", ["0", "1"]),
    "int|long": ("int", ["2", "1"]),
    "float|double": ("float", ["1"]),
    "Shape|tuple of <long>": ("int | Sequence[int]", ["(2, 2)"]),
    "tuple": ("float | Sequence[float]", ["(1, 1)"]),
    "string": ("str", ["text"]),
}


def _type_of(description: str) -> tuple[str, list[str]]:
    if description.startswith("{"):
        choices = re.findall(r"'([^']*)'", description.partition("}")[0])
        return "DTypeLike" if {"float32", "int32"} & set(choices) else f"Literal{choices}", choices
    return next((known for start, known in _TYPES.items() if re.match(start, description)), ("Any", []))


def _default_of(description: str, annotation: str) -> str:
    """As Python spells it. What it cannot spell is left to the docstring."""
    text = description.partition("default=")[2].strip("'")
    if text == "None":
        return text
    if annotation.startswith(("Literal", "DTypeLike")):
        return repr(text) if repr(text) in description.partition("}")[0] else "..."
    try:
        value = ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return "..."
    if annotation == "bool":
        return str(bool(value))
    if isinstance(value, float):
        return f"{value:.7g}"  # hides the rounding to float32
    return repr(tuple(value) if isinstance(value, list) else value)


def _attribute(operator: Operator, name: str, description: str) -> Parameter:
    annotation = "Context | str | None" if name == "ctx" else _type_of(description)[0]
    if description.endswith("required") and name != operator.counter:
        return Parameter(name, annotation + " | None" * ("None" in description), None)
    default = _default_of(description, annotation)
    takes_none = "None" in description or annotation == "DTypeLike"
    return Parameter(name, annotation + " | None" * (takes_none and "None" not in annotation), default)


@functools.cache
def _output_counts(operator: Operator) -> set[int]:
    """What changing one attribute at a time gives. Empty if the registry does not list all that it needs."""
    trials = {name: _type_of(kind)[1] for name, kind, _ in operator.arguments if name in operator.attributes}
    required = [name for name, kind, _ in operator.arguments if kind.endswith("required")]
    usual = {name: trials[name][0] for name in required if trials[name] and name != operator.counter}
    counts = set()
    for change in [{}, *({name: value} for name, values in trials.items() for value in values)]:
        # The number of inputs must suit the attributes.
        for input_count in range(len(operator.inputs) + 12 * operator.is_variadic + 1):
            try:
                prepared = PreparedOperator(operator.name, input_count, *(usual | change).items())
            except MXNetError:
                continue
            counts.add(result_of(c_int, lib.MXPreparedOpNumOutputs, prepared.handle))
    return counts


def listed_parameters(operator: Operator, flavour: Flavour) -> list[Parameter]:
    """In the order in which a call takes them."""
    inputs = [Parameter(name, f"{flavour.operand} | None", "None") for name in operator.inputs]
    if inputs and flavour.needs_first_input:
        inputs[0] = Parameter(inputs[0].name, flavour.operand, None)
    if flavour.is_method:
        inputs[0] = Parameter("self", flavour.operand, None)
    if operator.is_variadic:
        inputs = [Parameter(f"*{operator.inputs[0]}", flavour.operand, None)]
    attributes = [
        _attribute(operator, name, description)
        for name, description, _ in operator.arguments
        if name in operator.attributes and not keyword.iskeyword(name)
    ]
    return inputs + attributes


def signatures_of(operator: Operator, flavour: Flavour) -> list[str]:
    """Each is "(PARAMETERS) -> RESULT". It takes two where a required parameter follows an optional one."""
    parameters, counts = listed_parameters(operator, flavour), _output_counts(operator)
    names = {parameter.name for parameter in parameters}
    keywords = [text for text in flavour.keywords if text.partition(":")[0] not in names]
    if not counts:
        keywords.append("**kwargs: Any")
    elif operator.is_variadic:
        keywords.append(f"**inputs: {flavour.operand}")
    # A Symbol holds any number of outputs, but several arrays come as a list.
    result = flavour.operand if counts == {1} or flavour.operand == "Symbol" else "Any"

    def signature(in_order: list[Parameter], by_name: list[Parameter]) -> str:
        star = [] if operator.is_variadic else ["*"]
        return f"({', '.join(map(str, [*in_order, *star, *by_name, *keywords]))}) -> {result}"

    required = [place for place, parameter in enumerate(parameters) if parameter.default is None]
    if operator.is_variadic or required == list(range(len(required))):
        return [signature(parameters, [])]
    gap = next(place for place in range(len(parameters)) if place not in required)
    first_by_name = next(place for place in required if place > gap)
    filled = [parameter._replace(default=None) for parameter in parameters[: required[-1]]]
    return [
        signature(parameters[:first_by_name], parameters[first_by_name:]),
        signature(filled + parameters[required[-1] :], []),
    ]
