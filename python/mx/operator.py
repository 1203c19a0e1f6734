"""Operators written in Python: `mx.nd.Custom(x, op_type=NAME)` and `mx.sym.Custom` call them."""

from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_uint, c_void_p, cast
from typing import Any, NamedTuple, TypeVar

from ._abi import c_array, decode, encode, lib
from ._callbacks import CallbackList, callback, callback_list, delete, keep, method
from ._choices import checked_choice
from ._dtypes import dtype_code, dtype_from_code
from ._registry import find_operator, operator_names, prepare
from .base import ArgumentError
from .context import Context
from .ndarray.ndarray import NDArray, wrap_all

_P = TypeVar("_P", bound="type[CustomOpProp]")
_Arrays = list[NDArray]

_REQUESTS = ("null", "write", "inplace", "add")
_STORAGE_NAMES = {-1: "undefined", 0: "default", 1: "row_sparse", 2: "csr"}
_STORAGE_CODES = {name: code for code, name in _STORAGE_NAMES.items()}
_INPUT, _OUTPUT, _IN_GRAD, _OUT_GRAD, _AUXILIARY = range(5)


class CustomOp:
    """The computation. A backward pass gets the object that ran its forward pass."""

    def forward(
        self, is_train: bool, req: list[str], in_data: _Arrays, out_data: _Arrays, aux: _Arrays
    ) -> None:
        """Write `out_data`, each as its entry of `req` says; see `assign`. `aux` may be changed too."""

    def backward(
        self,
        req: list[str],
        out_grad: _Arrays,
        in_data: _Arrays,
        out_data: _Arrays,
        in_grad: _Arrays,
        aux: _Arrays,
    ) -> None:
        """Write `in_grad`, each as its entry of `req` says. Those that are left alone are zero."""

    def assign(self, dst: NDArray, req: str, src: Any) -> None:
        """Store `src` in `dst`, add it, or do nothing, for a `req` of "write", "add" or "null"."""
        checked_choice("req", req, *_REQUESTS)
        if req != "null":
            whole = slice(None) if dst.ndim else ()
            dst[whole] = dst + src if req == "add" else src


class CustomOpProp:
    """The description. The constructor gets the call's attributes as text.

    A loss, whose gradient needs none from above, passes `need_top_grad=False`.
    """

    need_top_grad_ = True

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> Sequence[str]:
        """The names of the inputs."""
        return ["data"]

    def list_outputs(self) -> Sequence[str]:
        """The names of the outputs."""
        return ["output"]

    def list_auxiliary_states(self) -> Sequence[str]:
        """The names of the arrays that the operator keeps and may change, without a gradient."""
        return []

    def infer_shape(self, in_shape: list[list[int]]) -> Sequence[Any]:
        """The shapes of the arguments, the outputs and the auxiliary states. An unknown one arrives as []."""
        return in_shape, [in_shape[0]] * len(self.list_outputs()), []

    def infer_type(self, in_type: list[Any]) -> Sequence[Any]:
        """The same for dtypes, of which an unknown one arrives as None."""
        first = in_type[0]
        return (
            in_type,
            [first] * len(self.list_outputs()),
            [first] * len(self.list_auxiliary_states()),
        )

    def infer_storage_type(self, in_stype: list[str]) -> Sequence[Any]:
        """The same for storage types. Unless this is overridden, outputs are dense."""
        return (
            in_stype,
            ["default"] * len(self.list_outputs()),
            ["default"] * len(self.list_auxiliary_states()),
        )

    def infer_storage_type_backward(
        self,
        ograd_stype: list[str],
        in_stype: list[str],
        out_stype: list[str],
        igrad_stype: list[str],
        aux_stype: list[str],
    ) -> Sequence[Any]:
        """The five lists, with `igrad_stype` filled in."""
        return ograd_stype, in_stype, out_stype, ["default"] * len(igrad_stype), aux_stype

    def declare_backward_dependency(
        self, out_grad: list[int], in_data: list[int], out_data: list[int]
    ) -> Sequence[int]:
        """The numbers of the arrays that `backward` reads. The others need not be kept."""
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(self, ctx: Context, in_shapes: list[list[int]], in_dtypes: list[int]) -> CustomOp:
        """Called for each eager call, and once for each node of an executor. Dtypes are the ABI's codes."""
        return CustomOp()


_classes: dict[str, type[CustomOpProp]] = {}


def register(reg_name: str) -> Callable[[_P], _P]:
    """A decorator that makes a CustomOpProp known as `op_type=reg_name`, in place of any earlier one."""

    def add(prop_cls: _P) -> _P:
        if not (isinstance(prop_cls, type) and issubclass(prop_cls, CustomOpProp)):
            raise TypeError(f"register takes a subclass of CustomOpProp, not {prop_cls!r}")
        _classes[reg_name] = prop_cls
        lib.MXCustomOpRegister(encode(reg_name), _create_property)
        prepare.cache_clear()
        return prop_cls

    return add


class OperatorArguments(NamedTuple):
    narg: int
    names: list[str]
    types: list[str]


def get_all_registered_operators() -> list[str]:
    """The name of every operator, those of plugins too."""
    return sorted(operator_names())


def get_operator_arguments(op_name: str) -> OperatorArguments:
    """The inputs and attributes of an operator."""
    arguments = find_operator(op_name).arguments
    return OperatorArguments(len(arguments), [row[0] for row in arguments], [row[1] for row in arguments])


def _lister(name: str) -> c_void_p:
    @method(POINTER(c_void_p))
    def give_names(prop: CustomOpProp, out: Any) -> None:
        names = [encode(item) for item in getattr(prop, name)()]
        out[0] = cast(keep(c_array(c_char_p, [*names, None])), c_void_p)

    return give_names


def _joined(results: Sequence[Any], counts: dict[str, int]) -> list[Any]:
    """The lists that a rule has returned as one. The last may be missing if it is empty."""
    if not isinstance(results, (list, tuple)) or len(results) not in (len(counts) - 1, len(counts)):
        raise ArgumentError(f"it must return a list for each of: {', '.join(counts)}")
    groups = [*results, ()][: len(counts)]
    for group, (what, count) in zip(groups, counts.items(), strict=True):
        if len(group) != count:
            raise ArgumentError(f"it returned {len(group)} entries for {count} {what}")
    return [item for group in groups for item in group]


def _apply_rule(prop: CustomOpProp, rule: Callable[[Any], Any], read: Callable[[int], Any]) -> list[Any]:
    counts = {
        "arguments": len(prop.list_arguments()),
        "outputs": len(prop.list_outputs()),
        "auxiliary states": len(prop.list_auxiliary_states()),
    }
    return _joined(rule([read(index) for index in range(counts["arguments"])]), counts)


def _store(target: Any, count: int, values: Sequence[Any]) -> None:
    if len(values) != count:
        raise ArgumentError("the lists of arguments, outputs and auxiliary states must not change")
    for index, value in enumerate(values):
        target[index] = value


@method(c_int, POINTER(c_int), POINTER(POINTER(c_int)))
def _infer_shape(prop: CustomOpProp, count: int, ranks: Any, sizes: Any) -> None:
    shapes = _apply_rule(prop, prop.infer_shape, lambda index: sizes[index][: max(ranks[index], 0)])
    if any(abs(size) >= 2**31 for shape in shapes for size in shape):
        raise ArgumentError(f"the shapes {shapes} do not fit the callbacks' 32-bit sizes")
    _store(sizes, count, keep([c_array(c_int, shape) for shape in shapes]))
    _store(ranks, count, [len(shape) for shape in shapes])


@method(c_int, POINTER(c_int))
def _infer_type(prop: CustomOpProp, count: int, codes: Any) -> None:
    dtypes = _apply_rule(prop, prop.infer_type, lambda index: dtype_from_code(codes[index]))
    _store(codes, count, [-1 if dtype is None else dtype_code(dtype) for dtype in dtypes])


@method(c_int, POINTER(c_int))
def _infer_storage(prop: CustomOpProp, count: int, codes: Any) -> None:
    names = _apply_rule(prop, prop.infer_storage_type, lambda index: _STORAGE_NAMES[codes[index]])
    _store(codes, count, [_STORAGE_CODES[name] for name in names])


def _by_tag(values: Sequence[Any], tags: Sequence[int]) -> list[list[Any]]:
    return [[value for value, tag in zip(values, tags, strict=True) if tag == wanted] for wanted in range(5)]


@method(c_int, POINTER(c_int), POINTER(c_int))
def _infer_backward_storage(prop: CustomOpProp, count: int, codes: Any, tags: Any) -> None:
    groups = _by_tag([_STORAGE_NAMES[code] for code in codes[:count]], tags[:count])
    given = {
        "output gradients": groups[_OUT_GRAD],
        "arguments": groups[_INPUT],
        "outputs": groups[_OUTPUT],
        "input gradients": groups[_IN_GRAD],
        "auxiliary states": groups[_AUXILIARY],
    }
    counts = {what: len(group) for what, group in given.items()}
    names = _joined(prop.infer_storage_type_backward(*given.values()), counts)
    _store(codes, count, [_STORAGE_CODES[name] for name in names])


@method(*[POINTER(c_int)] * 4, POINTER(POINTER(c_int)))
def _dependencies(
    prop: CustomOpProp, out_grad: Any, in_data: Any, out_data: Any, count: Any, out: Any
) -> None:
    inputs, outputs = len(prop.list_arguments()), len(prop.list_outputs())
    picked = prop.declare_backward_dependency(out_grad[:outputs], in_data[:inputs], out_data[:outputs])
    count[0], out[0] = len(picked), keep(c_array(c_int, picked))


_pass = method(c_int, POINTER(c_void_p), POINTER(c_int), POINTER(c_int), c_int)


@_pass
def _forward(
    made: tuple[CustomOp, Context], count: int, arrays: Any, tags: Any, reqs: Any, trains: int
) -> None:
    (op, context), groups = made, _by_tag(wrap_all(arrays[:count]), tags[:count])
    with context:
        op.forward(
            is_train=bool(trains),
            req=[_REQUESTS[code] for code in reqs[: len(groups[_OUTPUT])]],
            in_data=groups[_INPUT],
            out_data=groups[_OUTPUT],
            aux=groups[_AUXILIARY],
        )


@_pass
def _backward(made: tuple[CustomOp, Context], count: int, arrays: Any, tags: Any, reqs: Any, _: int) -> None:
    (op, context), groups = made, _by_tag(wrap_all(arrays[:count]), tags[:count])
    with context:
        op.backward(
            req=[_REQUESTS[code] for code in reqs[: len(groups[_IN_GRAD])]],
            out_grad=groups[_OUT_GRAD],
            in_data=groups[_INPUT],
            out_data=groups[_OUTPUT],
            in_grad=groups[_IN_GRAD],
            aux=groups[_AUXILIARY],
        )


@method(c_char_p, c_int, POINTER(POINTER(c_uint)), POINTER(c_int), POINTER(c_int), POINTER(CallbackList))
def _create_operator(
    prop: CustomOpProp, place: bytes, count: int, sizes: Any, ranks: Any, dtypes: Any, out: Any
) -> None:
    device, _, number = decode(place).removesuffix(")").partition("(")
    context = Context(device, int(number))
    op = prop.create_operator(
        context, [sizes[index][: ranks[index]] for index in range(count)], dtypes[:count]
    )
    if not isinstance(op, CustomOp):
        raise TypeError(f"it must return a CustomOp, not {type(op).__name__}")
    out[0] = callback_list((op, context), (delete, _forward, _backward))


_PROPERTY_CALLBACKS = (
    delete,
    *map(_lister, ("list_arguments", "list_outputs", "list_auxiliary_states")),
    _infer_shape,
    _dependencies,
    _create_operator,
    _infer_type,
    _infer_storage,
    _infer_backward_storage,
)


@callback(c_char_p, c_int, POINTER(c_char_p), POINTER(c_char_p), POINTER(CallbackList))
def _create_property(op_type: bytes, count: int, keys: Any, values: Any, out: Any) -> None:
    settings: dict[str, Any] = {decode(keys[index]): decode(values[index]) for index in range(count)}
    out[0] = callback_list(_classes[decode(op_type)](**settings), _PROPERTY_CALLBACKS)
