"""The library's operators as Python functions, made when they are first asked for."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_uint32, c_void_p
from typing import Any

import numpy as np

from ._abi import Owner, decode, encode, lib, names_from, new_handle, result_of, texts
from ._dtypes import dtype_name

#: Applies an operator to positional and keyword arguments, as arrays or as symbols.
Applier = Callable[["Operator", tuple[Any, ...], dict[str, Any]], Any]


def docstring(summary: str, arguments: Sequence[Sequence[str]]) -> str:
    """From the name, type and doc of each argument."""
    lines = [textwrap.fill(summary, 90), "", "Parameters", "----------"]
    for name, kind, doc in arguments:
        lines += [
            f"{name} : {kind}",
            *textwrap.wrap(doc, 90, initial_indent="    ", subsequent_indent="    "),
        ]
    return "\n".join(lines)


class Operator:
    """What the registry says of one operator."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.handle = new_handle(lib.NNGetOpHandle, encode(name))
        main_name, doc, counter, count = c_char_p(), c_char_p(), c_char_p(), c_uint32()
        columns = [POINTER(c_char_p)() for _ in range(3)]
        outputs = (main_name, doc, count, *columns, counter)
        lib.MXSymbolGetAtomicSymbolInfo(self.handle, *map(byref, outputs), None)
        self.doc = decode(doc.value or b"")
        #: The name, type and doc of each input, then of each attribute.
        self.arguments = [[decode(column[index]) for column in columns] for index in range(count.value)]
        self.inputs = [name for name, kind, _ in self.arguments if kind.startswith("NDArray")]
        self.attributes = [
            name for name, kind, _ in self.arguments if not kind.startswith(("NDArray", "Symbol"))
        ]
        #: The attribute that the library fills with the number of inputs, if any.
        self.counter = decode(counter.value or b"")
        self.is_variadic = any(kind.endswith("-Symbol[]") for _, kind, _ in self.arguments)

    def split_positional(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Sequence[Any]:
        """Return the inputs among `arguments`, and move the attributes after them into `keywords`."""
        if self.is_variadic or len(arguments) <= len(self.inputs):
            return arguments
        count = len(self.inputs)
        while count < len(arguments) and isinstance(arguments[count], Owner):  # an input that is not listed
            count += 1
        extra = arguments[count:]
        if len(extra) > len(self.attributes):
            raise TypeError(
                f"{self.name} takes at most {len(self.arguments)} arguments, not {len(arguments)}"
            )
        for name, value in zip(self.attributes, extra, strict=False):
            if name in keywords:
                raise TypeError(f"{self.name} got {name} twice")
            keywords[name] = value
        return arguments[:count]

    def signature(self, extra_keywords: Sequence[str]) -> Any:
        from inspect import Parameter, Signature  # slow to import, and only help() needs it

        if self.is_variadic:
            positional = [Parameter(self.inputs[0], Parameter.VAR_POSITIONAL)]
            keywords = [*self.attributes, *extra_keywords]
        else:
            names = [*self.inputs, *self.attributes]
            positional = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=...) for name in names]
            keywords = list(extra_keywords)
        return Signature(
            [*positional, *(Parameter(name, Parameter.KEYWORD_ONLY, default=...) for name in keywords)]
        )


find_operator = functools.cache(Operator)


_SPARSE_RESULTS = ("Custom", "_npi_Custom", "_sparse_retain")


class PreparedOperator(Owner):
    """An operator for `input_count` inputs, whose attributes the library has parsed."""

    __slots__ = ("argument", "is_simple")

    _free = lib.MXPreparedOpFree

    def __init__(self, name: str, input_count: int, *attributes: tuple[str, str]) -> None:
        settings = (
            len(attributes),
            texts(key for key, _ in attributes),
            texts(text for _, text in attributes),
        )
        self.handle = new_handle(lib.MXPreparedOpCreate, find_operator(name).handle, input_count, *settings)
        #: The handle as ctypes passes it, which saves converting it for each call.
        self.argument = c_void_p.from_param(self.handle.value)
        makes_sparse = name in _SPARSE_RESULTS or any(key.endswith("stype") for key, _ in attributes)
        #: Whether MXPreparedOpResult can call it, and dense inputs give a dense result.
        self.is_simple = (
            input_count in (1, 2)
            and not makes_sparse
            and result_of(c_int, lib.MXPreparedOpNumOutputs, self.handle) == 1
        )


prepare = functools.lru_cache(maxsize=2048)(PreparedOperator)


def operator_names() -> frozenset[str]:
    """Not cached, since any binding in the process may load a plugin."""
    return frozenset(names_from(lib.MXListImplementedOpNames))


_PLAIN_NUMBERS = frozenset({int, float, bool})


def exact_number(value: Any) -> float:
    """A float, as MXNet writes scalars, unless that would round an integer."""
    number = float(value)
    return int(value) if abs(number) >= 2**53 and isinstance(value, (int, np.integer)) else number


def attribute_text(value: object) -> str:
    """A value as the library reads it. NumPy 2 prints scalars in tuples as np.int64(3), so `str` won't do."""
    if type(value) in _PLAIN_NUMBERS or (
        type(value) is tuple and _PLAIN_NUMBERS.issuperset(map(type, value))
    ):
        return str(value)
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, (tuple, list)):
        items = ", ".join(map(attribute_text, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, (type, np.dtype)):
        return dtype_name(value)
    return str(value)


def attribute_texts(attributes: Mapping[str, object]) -> dict[str, str]:
    """A dtype of None asks for the default."""
    return {
        key: attribute_text(value)
        for key, value in attributes.items()
        if not (key == "dtype" and value is None)
    }


class OperatorFunction:
    """One operator, callable with its inputs and attributes."""

    def __init__(self, operator: Operator, apply: Applier, extra_keywords: Sequence[str]) -> None:
        self._operator, self._apply, self._extra_keywords = operator, apply, extra_keywords
        self.__name__ = operator.name
        self.__doc__ = docstring(operator.doc, operator.arguments)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._apply(self._operator, arguments, keywords)

    @property
    def __signature__(self) -> Any:
        return self._operator.signature(self._extra_keywords)

    def __repr__(self) -> str:
        return f"<operator {self.__name__}>"


class Namespace:
    """The operators whose names start with `prefix`, as attributes without it."""

    def __init__(self, apply: Applier, extra_keywords: Sequence[str], prefix: str = "") -> None:
        self._apply, self._extra_keywords, self._prefix = apply, extra_keywords, prefix

    def within(self, prefix: str) -> Namespace:
        return Namespace(self._apply, self._extra_keywords, prefix)

    def __getattr__(self, name: str) -> OperatorFunction:
        if name.startswith("__") or self._prefix + name not in operator_names():
            raise AttributeError(f"there is no operator {self._prefix + name!r}")
        function = OperatorFunction(find_operator(self._prefix + name), self._apply, self._extra_keywords)
        setattr(self, name, function)
        return function

    def __dir__(self) -> list[str]:
        return [name.removeprefix(self._prefix) for name in operator_names() if name.startswith(self._prefix)]
