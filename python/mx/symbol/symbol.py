"""The graph type, and the making of nodes from operators."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_uint32, c_void_p
from typing import Any

from numpy.typing import DTypeLike

from .. import name as naming
from .._abi import (
    FilePath,
    decode,
    encode,
    encode_path,
    handles,
    lib,
    names_from,
    new_handle,
    result_of,
    texts,
)
from .._operand import Operand
from .._registry import Namespace, Operator, attribute_texts
from ..attribute import checked_attributes, with_scope_attributes
from ..base import ArgumentError
from ..context import Context
from ..executor import ArraysByArgument, Executor, Requests, Sharing, allocate_and_bind, bind
from ..ndarray import NDArray
from .inference import Inferred, infer_dtypes, infer_shapes


def _make_node(function: Operator, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Symbol:
    name = naming.current().get(keywords.pop("name", None), function.name.lower())
    tags = with_scope_attributes(keywords.pop("attr", None))
    keywords.pop("out", None)
    in_order = function.split_positional(arguments, keywords)
    input_keys = [
        key for key, value in keywords.items() if key in function.inputs or isinstance(value, Symbol)
    ]
    by_name = {key: keywords.pop(key) for key in input_keys}
    if not function.is_variadic and (by_name or any(value is None for value in in_order)):
        # The library takes inputs in order or by name, and only names can leave one out.
        for key, value in zip(function.inputs, in_order, strict=False):
            if by_name.setdefault(key, value) is not value:
                raise TypeError(f"{function.name} got {key} twice")
        in_order = ()
    attributes = attribute_texts(keywords) | tags
    creation = (function.handle, len(attributes), texts(attributes), texts(attributes.values()))
    symbol = Symbol(new_handle(lib.MXSymbolCreateAtomicSymbol, *creation))
    symbol._compose(name, in_order, {key: value for key, value in by_name.items() if value is not None})
    return symbol


op = Namespace(_make_node, ("name", "attr"))


class Symbol(Operand):
    """A list of outputs, and with them the graph that computes them. Bind it to arrays to run it."""

    __slots__ = ()

    _free = lib.MXSymbolFree
    _operators = op
    _broadcasts = False

    def __init__(self, handle: c_void_p) -> None:
        if not isinstance(handle, c_void_p):
            raise TypeError("Symbol wraps a handle of the C ABI; to start a graph, use mx.sym.var")
        self.handle = handle

    @property
    def name(self) -> str | None:
        """The name of the output node; None for a group."""
        return self._optional_text(lib.MXSymbolGetName)

    def attr(self, key: str) -> str | None:
        """The text of one attribute, or None."""
        return self._optional_text(lib.MXSymbolGetAttr, encode(key))

    def list_attr(self) -> dict[str, str]:
        """The attributes of the output node."""
        return self._pairs(lib.MXSymbolListAttrShallow)

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The attributes of all nodes, by node name."""
        by_node: dict[str, dict[str, str]] = {}
        for key, value in self._pairs(lib.MXSymbolListAttr).items():
            node, _, name = key.rpartition("$")
            by_node.setdefault(node, {})[name] = value
        return by_node

    def list_arguments(self) -> list[str]:
        """The names of the data and parameters, in the order in which `bind` takes them."""
        return names_from(lib.MXSymbolListArguments, self.handle)

    def list_auxiliary_states(self) -> list[str]:
        """The names of the states that operators update themselves, such as BatchNorm's statistics."""
        return names_from(lib.MXSymbolListAuxiliaryStates, self.handle)

    def list_inputs(self) -> list[str]:
        """The arguments and the auxiliary states, interleaved."""
        return names_from(lib.NNSymbolListInputNames, self.handle, 0)

    def list_outputs(self) -> list[str]:
        """The names of the outputs."""
        return names_from(lib.MXSymbolListOutputs, self.handle)

    def get_internals(self) -> Symbol:
        """A group of the outputs of all nodes: `symbol.get_internals()["fc1_output"]`."""
        return Symbol(new_handle(lib.MXSymbolGetInternals, self.handle))

    def get_children(self) -> Symbol | None:
        """A group of the inputs of the output node; None for a variable."""
        children = Symbol(new_handle(lib.MXSymbolGetChildren, self.handle))
        return children if len(children) else None

    def infer_shape(self, /, *in_order: Sequence[int] | None, **by_name: Sequence[int] | None) -> Inferred:
        """The shapes of the arguments, outputs and auxiliary states; three Nones if some stay unknown."""
        return infer_shapes(self.handle, self.list_arguments, in_order, by_name, is_partial=False)

    def infer_shape_partial(
        self, /, *in_order: Sequence[int] | None, **by_name: Sequence[int] | None
    ) -> Inferred:
        """Like `infer_shape`, with () for an unknown shape and 0 for an unknown size."""
        return infer_shapes(self.handle, self.list_arguments, in_order, by_name, is_partial=True)

    def infer_type(self, /, *in_order: DTypeLike | None, **by_name: DTypeLike | None) -> Inferred:
        """The dtypes of the arguments, outputs and auxiliary states; three Nones if some stay unknown."""
        return infer_dtypes(self.handle, self.list_arguments, in_order, by_name, is_partial=False)

    def infer_type_partial(self, /, *in_order: DTypeLike | None, **by_name: DTypeLike | None) -> Inferred:
        """Like `infer_type`, with None for an unknown dtype."""
        return infer_dtypes(self.handle, self.list_arguments, in_order, by_name, is_partial=True)

    def bind(
        self,
        ctx: Context | None = None,
        args: ArraysByArgument = (),
        args_grad: ArraysByArgument | None = None,
        grad_req: Requests = "write",
        aux_states: ArraysByArgument | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: Executor | None = None,
    ) -> Executor:
        """See `mx.bind`. `shared_exec` changes nothing."""
        return bind(
            self,
            ctx,
            args,
            args_grad=args_grad,
            aux_states=aux_states,
            grad_req=grad_req,
            group2ctx=group2ctx,
        )

    def simple_bind(
        self,
        ctx: Context | None = None,
        grad_req: Requests = "write",
        type_dict: Mapping[str, DTypeLike] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: dict[str, NDArray] | None = None,
        **shapes: Sequence[int],
    ) -> Executor:
        """Like `mx.simple_bind`, but the inputs whose shapes are given get gradients too.

        The arguments in `shared_arg_names`, their gradients and the auxiliary states are those of
        `shared_exec`. Other arrays reuse the buffers in `shared_buffer`, which is updated.
        `group2ctx` gives the context of the arrays with each `ctx_group`.
        """
        sharing = Sharing(shared_exec, shared_arg_names or (), shared_buffer)
        return allocate_and_bind(self, ctx, grad_req, shapes, type_dict or {}, sharing, stype_dict, group2ctx)

    def eval(self, ctx: Context | None = None, **arguments: NDArray) -> list[NDArray]:
        """Bind the arguments and run once."""
        return self.bind(ctx, arguments).forward()

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """The text that `save` writes."""
        saved = self._for_saving(remove_amp_cast)
        return decode(result_of(c_char_p, lib.MXSymbolSaveToJSON, saved.handle))

    def save(self, fname: FilePath, remove_amp_cast: bool = True) -> None:
        """Write the graph as JSON that MXNet 1.9.1 reads too."""
        saved = self._for_saving(remove_amp_cast)
        lib.MXSymbolSaveToFile(saved.handle, encode_path(fname))

    def debug_str(self) -> str:
        """The nodes as text, for reading."""
        return decode(result_of(c_char_p, lib.MXSymbolPrint, self.handle))

    def reshape(self, *arguments: Any, **keywords: Any) -> Symbol:
        """Apply the operator `Reshape`."""
        result: Symbol = op.reshape(self, *arguments, **keywords)
        return result

    def tostype(self, stype: str) -> Symbol:
        """Convert to another storage type."""
        result: Symbol = op.cast_storage(self, stype=stype)
        return result

    def astype(self, dtype: DTypeLike) -> Symbol:
        """Convert to another dtype."""
        result: Symbol = op.cast(self, dtype=dtype)
        return result

    def __call__(self, /, *in_order: Symbol, name: str | None = None, **by_name: Symbol) -> Symbol:
        """A copy of the graph in which other symbols take the place of variables."""
        copy = self.__copy__()
        copy._compose(name, in_order, by_name)
        return copy

    def __len__(self) -> int:
        return int(result_of(c_uint32, lib.MXSymbolGetNumOutputs, self.handle))

    def __iter__(self) -> Iterator[Symbol]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: int | str | slice) -> Symbol:
        """Outputs by position or by name."""
        if isinstance(key, slice):
            picked = [self[index] for index in range(len(self))[key]]
            return Symbol(new_handle(lib.MXSymbolCreateGroup, len(picked), handles(picked)))
        if isinstance(key, str):
            key = self._output_index(key)
        if not -len(self) <= key < len(self):
            raise IndexError(f"output {key} is out of range: the symbol has {len(self)}")
        return Symbol(new_handle(lib.MXSymbolGetOutput, self.handle, key % len(self)))

    def __bool__(self) -> bool:
        raise TypeError("a Symbol has no value yet, so it is neither true nor false")

    def __copy__(self) -> Symbol:
        return Symbol(new_handle(lib.MXSymbolCopy, self.handle))

    def __reduce__(self) -> tuple[Any, ...]:
        return load_json, (self.tojson(remove_amp_cast=False),)

    def __repr__(self) -> str:
        if self.name is not None or len(self) == 1:
            return f"<Symbol {self.name}>"
        return f"<Symbol group [{', '.join(str(output.name) for output in self)}]>"

    def _repr_svg_(self) -> str | None:
        """What a notebook shows. Without Graphviz, or for a huge graph, it falls back to text."""
        from .._drawing import notebook_picture  # on first use, which keeps `import mx` quick

        return notebook_picture(self.tojson(remove_amp_cast=False))

    def _output_index(self, name: str) -> int:
        names = self.list_outputs()
        if name not in names:
            from difflib import get_close_matches

            closest = ", ".join(get_close_matches(name, names, cutoff=0))
            raise ArgumentError(f"there is no output {name!r}; the closest are {closest}")
        if names.count(name) > 1:
            raise ArgumentError(f"{names.count(name)} outputs are called {name!r}")
        return names.index(name)

    def _compose(self, name: str | None, in_order: Sequence[Symbol], by_name: Mapping[str, Symbol]) -> None:
        if in_order and by_name:
            raise TypeError("give the input symbols either in order or by name, not both")
        inputs = checked_symbols(in_order or by_name.values(), name or "a graph")
        keys = texts(by_name) if by_name else None
        lib.MXSymbolCompose(
            self.handle, None if name is None else encode(name), len(inputs), keys, handles(inputs)
        )

    def _set_attr(self, **attributes: str) -> None:
        for key, value in checked_attributes(attributes).items():
            lib.MXSymbolSetAttr(self.handle, encode(key), encode(value))

    def _for_saving(self, remove_amp_cast: bool) -> Symbol:
        return Symbol(new_handle(lib.MXSymbolRemoveAmpCast, self.handle)) if remove_amp_cast else self

    def _optional_text(self, function: Callable[..., Any], *arguments: object) -> str | None:
        text, is_found = c_char_p(), c_int()
        function(self.handle, *arguments, byref(text), byref(is_found))
        return decode(text.value or b"") if is_found else None

    def _pairs(self, function: Callable[..., Any]) -> dict[str, str]:
        count, items = c_uint32(), POINTER(c_char_p)()
        function(self.handle, byref(count), byref(items))
        words = list(map(decode, items[: 2 * count.value]))
        return dict(zip(words[::2], words[1::2], strict=True))


# Pickles name this function here or in creation.py, so both must keep it.
def load_json(json_str: str) -> Symbol:
    """A symbol from the text of a `-symbol.json` file."""
    return Symbol(new_handle(lib.MXSymbolCreateFromJSON, encode(json_str)))


def checked_symbols(values: Iterable[Any], user: str) -> list[Symbol]:
    symbols = list(values)
    for value in symbols:
        if not isinstance(value, Symbol):
            raise TypeError(f"{user} takes Symbols as inputs, not {type(value).__name__}")
    return symbols
