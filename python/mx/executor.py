"""Symbols bound to arrays, modelled on MXNet's Julia binding."""

from __future__ import annotations

import ctypes
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_uint32, c_void_p
from itertools import compress
from operator import ne
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._abi import (
    Owner,
    as_list,
    c_array,
    decode,
    handles,
    lib,
    list_of,
    new_handle,
    packed_shapes,
    result_of,
    texts,
)
from ._dtypes import dtype_code
from ._requests import GradReq, GradReqLike
from ._storage import storage_code
from .base import ArgumentError
from .context import Context, device_codes
from .ndarray._exactness import check_exact
from .ndarray.creation import array
from .ndarray.ndarray import NDArray, as_shape, checked_arrays, is_scipy_sparse, wrap_all

if TYPE_CHECKING:
    from .symbol import Symbol

__all__ = ["Executor", "GradReq", "bind", "simple_bind"]

ArraysByArgument = Sequence[NDArray | None] | Mapping[str, NDArray | None]
Requests = GradReqLike | Sequence[GradReqLike] | Mapping[str, GradReqLike]
Groups = Mapping[str, Context] | None


def _device_map(groups: Groups) -> tuple[Any, ...]:
    if not groups:
        return 0, None, None, None
    types, ids = zip(*map(device_codes, groups.values()), strict=True)
    return len(groups), texts(groups), c_array(c_int, types), c_array(c_int, ids)


class _Monitor:
    def __init__(self) -> None:
        self.callback: Callable[[str, NDArray], object] | None = None
        self.sees_inputs = False
        #: They cannot cross the library, so the pass raises them.
        self.errors: list[BaseException] = []

    def see(self, name: bytes, address: int) -> None:
        value = NDArray(c_void_p(address))
        try:
            if self.callback is not None and not self.errors:
                self.callback(decode(name), value)
        except BaseException as error:
            self.errors.append(error)

    def raise_error(self) -> None:
        if self.errors:
            raise self.errors.pop()


# One C function serves all executors and is never freed, since a callback may replace itself during a pass.
_relay = ctypes.CFUNCTYPE(None, c_char_p, c_void_p, ctypes.py_object)(
    lambda name, address, monitor: monitor.see(name, address)
)


class _Held:
    """Arrays whose handles the library may replace."""

    def __init__(self, arrays: Sequence[NDArray | None]) -> None:
        self._arrays, self.slots = arrays, handles(arrays)
        self._before = self.slots[:]

    def now(self) -> list[Any]:
        arrays, addresses = list(self._arrays), self.slots[:]
        for index in compress(range(len(arrays)), map(ne, addresses, self._before)):
            (arrays[index],) = wrap_all([addresses[index]])
        return arrays


class Executor(Owner):
    """Runs a symbol forward and backward on the arrays that it was bound to. See `bind` and `simple_bind`.

    Every pass uses the same arrays, without a lock, so an executor serves one thread at a time. For inference
    from several threads, use `mx.Model`.
    """

    _free = lib.MXExecutorFree

    def __init__(
        self,
        handle: c_void_p,
        symbol: Symbol,
        ctx: Context | None,
        arg_arrays: list[NDArray],
        grad_arrays: list[NDArray | None],
        aux_arrays: list[NDArray],
        names: tuple[list[str], list[str]] | None = None,
    ) -> None:
        self.handle = handle
        self.symbol = symbol
        self.arg_arrays = arg_arrays
        #: None for the arguments that have no gradient.
        self.grad_arrays = grad_arrays
        self.aux_arrays = aux_arrays
        #: Every forward pass writes to these same arrays.
        self.outputs: list[NDArray] = wrap_all(list_of(c_void_p, lib.MXExecutorOutputs, handle))
        arguments, states = self._names = names or _unique_input_names(symbol)
        self.arg_dict = dict(zip(arguments, arg_arrays, strict=True))
        self.grad_dict = dict(zip(arguments, grad_arrays, strict=True))
        self.aux_dict = dict(zip(states, aux_arrays, strict=True))
        self._device = device_codes(ctx)
        self._monitor = _Monitor()

    @property
    def output_dict(self) -> dict[str, NDArray]:
        """The outputs by name."""
        return dict(zip(_unique(self.symbol.list_outputs(), "output"), self.outputs, strict=True))

    def forward(self, is_train: bool = False, **inputs: NDArray | ArrayLike) -> list[NDArray]:
        """Copy `inputs` into the arguments of those names, queue a forward pass, and return `outputs`."""
        _copy_all(_matched(inputs, self.arg_dict, "argument", allows_extra=False))
        lib.MXExecutorForward(self.handle, bool(is_train))
        self._monitor.raise_error()
        return self.outputs

    def backward(
        self, out_grads: NDArray | Sequence[NDArray | None] | None = None, is_train: bool = True
    ) -> None:
        """Write the gradients of the last forward pass into `grad_arrays`.

        Outputs of loss layers need no entry in `out_grads`. The pass follows the mode of that forward pass.
        """
        grads = checked_arrays(as_list(out_grads), "out_grads")
        lib.MXExecutorBackwardEx(self.handle, len(grads), handles(grads), bool(is_train))
        self._monitor.raise_error()

    def copy_params_from(
        self,
        arg_params: Mapping[str, NDArray | ArrayLike],
        aux_params: Mapping[str, NDArray | ArrayLike] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy values into the arrays of their names. If one does not fit, nothing is copied."""
        _copy_all(
            _matched(arg_params, self.arg_dict, "argument", allow_extra_params)
            + _matched(aux_params or {}, self.aux_dict, "auxiliary state", allow_extra_params)
        )

    def reshape(
        self, partial_shaping: bool = False, allow_up_sizing: bool = False, **shapes: Sequence[int]
    ) -> Executor:
        """A new executor for other input shapes, whose arrays and outputs share memory where they fit.

        `partial_shaping` lets arrays that are not named change shape; `allow_up_sizing` lets arrays grow.
        """
        arguments, gradients, states = _Held(self.arg_arrays), _Held(self.grad_arrays), _Held(self.aux_arrays)
        if len(gradients.slots) != len(arguments.slots):
            raise ArgumentError("grad_arrays must have an entry for each argument")
        handle = new_handle(
            lib.MXExecutorReshapeKeeping,
            *(self.handle, bool(partial_shaping), bool(allow_up_sizing)),
            *(len(shapes), texts(shapes), *packed_shapes(map(as_shape, shapes.values()))),
            *(len(arguments.slots), arguments.slots, gradients.slots, len(states.slots), states.slots),
        )
        ctx = Context(Context.devtype2str[self._device[0]], self._device[1])
        twin = Executor(handle, self.symbol, ctx, arguments.now(), gradients.now(), states.now(), self._names)
        if self._monitor.callback is not None:
            twin.set_monitor_callback(self._monitor.callback, self._monitor.sees_inputs)
        return twin

    def set_monitor_callback(
        self, callback: Callable[[str, NDArray], object] | None, monitor_all: bool = False
    ) -> None:
        """Call `callback(name, array)` with every operator's outputs; None stops that.

        In `backward` it sees the gradients of their inputs, and with `monitor_all` the inputs in `forward`.
        """
        self._monitor.callback, self._monitor.sees_inputs = callback, monitor_all
        relay = None if callback is None else _relay
        lib.MXExecutorSetMonitorCallbackEX(self.handle, relay, id(self._monitor), monitor_all)

    def debug_str(self) -> str:
        """The graph, the steps that it was compiled to, and their memory."""
        return decode(result_of(c_char_p, lib.MXExecutorPrint, self.handle))

    def __str__(self) -> str:
        return self.debug_str()

    def __repr__(self) -> str:
        return f"<Executor for {', '.join(self.symbol.list_outputs())}>"

    def __reduce__(self) -> Any:
        raise TypeError("an Executor cannot be copied or pickled; save its symbol and arrays, and bind again")


def bind(
    sym: Symbol,
    ctx: Context | None = None,
    args: ArraysByArgument = (),
    args_grad: ArraysByArgument | None = None,
    aux_states: ArraysByArgument | None = None,
    grad_req: Requests = GradReq.WRITE,
    group2ctx: Groups = None,
) -> Executor:
    """Bind `sym` to arrays, which are used in place. Each collection is a dict, or a list in order.

    Only arguments that have an array in `args_grad` get a gradient. `grad_req` is one request
    for all, a list, or a dict in which absent names mean null. `group2ctx` gives the context of the outputs
    of the layers with each `ctx_group`.
    """
    device = (*device_codes(ctx), *_device_map(group2ctx))
    arguments, states = _unique_input_names(sym)
    arg_arrays = _required(args, arguments, "args")
    aux_arrays = _required(aux_states or {}, states, "aux_states")
    grad_arrays = _in_order(args_grad or {}, arguments, "args_grad")
    requests = c_array(c_uint32, _requests_in_order(grad_req, arguments))
    gradients = (handles(grad_arrays), requests)
    auxiliary = (len(states), handles(aux_arrays))
    handle = new_handle(
        lib.MXExecutorBindX, sym.handle, *device, len(arguments), handles(arg_arrays), *gradients, *auxiliary
    )
    return Executor(handle, sym, ctx, arg_arrays, grad_arrays, aux_arrays)


def simple_bind(
    sym: Symbol,
    ctx: Context | None = None,
    grad_req: Requests = GradReq.WRITE,
    type_dict: Mapping[str, DTypeLike] | None = None,
    **shapes: Sequence[int],
) -> Executor:
    """Infer all shapes from those given, allocate zeros, and bind `sym` to them.

    The inputs whose shapes are given get no gradient, unless `grad_req` is a dict that asks for one.
    """
    if not isinstance(grad_req, Mapping):
        arguments = sym.list_arguments()
        requests = zip(arguments, _requests_in_order(grad_req, arguments), strict=True)
        grad_req = {name: request for name, request in requests if name not in shapes}
    return allocate_and_bind(sym, ctx, grad_req, shapes, type_dict or {}, Sharing())


class Sharing(NamedTuple):
    """Arrays that a new executor takes over instead of allocating them."""

    executor: Executor | None = None
    arguments: Sequence[str] = ()
    buffers: dict[str, NDArray] | None = None


def allocate_and_bind(
    sym: Symbol,
    ctx: Context | None,
    grad_req: Requests,
    shapes: Mapping[str, Sequence[int]],
    dtypes: Mapping[str, DTypeLike],
    sharing: Sharing,
    stypes: Mapping[str, str] | None = None,
    groups: Groups = None,
) -> Executor:
    stypes = stypes or {}
    arguments, _ = _unique_input_names(sym)
    requests = texts(request.word for request in _requests_in_order(grad_req, arguments))
    offsets, sizes = packed_shapes(map(as_shape, shapes.values()))
    buffers = sharing.buffers or {}
    buffer_count = c_int(-1 if sharing.buffers is None else len(buffers))
    buffer_names, buffer_arrays = POINTER(c_char_p)(), POINTER(c_void_p)()
    argument_count, state_count = c_uint32(), c_uint32()
    arrays, gradients, states = (POINTER(c_void_p)() for _ in range(3))
    handle = new_handle(
        lib.MXExecutorSimpleBindEx64,
        sym.handle,
        *device_codes(ctx),
        *_device_map(groups),
        *(len(arguments), None, requests if arguments else None),
        *(len(shapes), texts(shapes), sizes, offsets),
        *(len(dtypes), texts(dtypes), c_array(c_int, map(dtype_code, dtypes.values()))),
        *(len(stypes), texts(stypes), c_array(c_int, map(storage_code, stypes.values()))),
        *(len(sharing.arguments), texts(sharing.arguments)),
        *(
            byref(buffer_count),
            texts(buffers),
            handles(buffers.values()),
            byref(buffer_names),
            byref(buffer_arrays),
        ),
        *map(byref, (argument_count, arrays, gradients, state_count, states)),
        None if sharing.executor is None else sharing.executor.handle,
    )
    if sharing.buffers is not None:
        count = buffer_count.value
        sharing.buffers.update(
            zip(map(decode, buffer_names[:count]), wrap_all(buffer_arrays[:count]), strict=True)
        )
    arg_arrays, grad_arrays = (wrap_all(group[: argument_count.value]) for group in (arrays, gradients))
    return Executor(handle, sym, ctx, arg_arrays, grad_arrays, wrap_all(states[: state_count.value]))


def _unique(names: list[str], kind: str) -> list[str]:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ArgumentError(f"duplicate {kind} names: {', '.join(repeated)}; give each its own")
    return names


def _unique_input_names(sym: Symbol) -> tuple[list[str], list[str]]:
    return _unique(sym.list_arguments(), "argument"), _unique(sym.list_auxiliary_states(), "auxiliary state")


def _in_order(arrays: ArraysByArgument, names: list[str], what: str) -> list[Any]:
    if isinstance(arrays, Mapping):
        return checked_arrays([arrays.get(name) for name in names], what)
    if not isinstance(arrays, Sequence):
        raise TypeError(f"{what} must be a list or a dict, not {type(arrays).__name__}")
    if len(arrays) != len(names):
        raise ArgumentError(
            f"{what} has {len(arrays)} arrays, but the symbol needs {len(names)}: {', '.join(names)}"
        )
    return checked_arrays(list(arrays), what)


def _required(arrays: ArraysByArgument, names: list[str], what: str) -> list[NDArray]:
    ordered = _in_order(arrays, names, what)
    missing = [name for name, each in zip(names, ordered, strict=True) if each is None]
    if missing:
        raise ArgumentError(f"{what} is missing {', '.join(missing)}")
    return ordered


def _requests_in_order(grad_req: Requests, names: list[str]) -> list[GradReq]:
    if isinstance(grad_req, Mapping):
        return [GradReq.of(grad_req.get(name, GradReq.NULL)) for name in names]
    if isinstance(grad_req, str) or not isinstance(grad_req, Sequence):
        return [GradReq.of(grad_req)] * len(names)
    if len(grad_req) != len(names):
        raise ArgumentError(f"grad_req has {len(grad_req)} entries, but the arguments are {', '.join(names)}")
    return list(map(GradReq.of, grad_req))


def _matched(
    values: Mapping[str, NDArray | ArrayLike], targets: Mapping[str, NDArray], kind: str, allows_extra: bool
) -> list[tuple[NDArray, Any]]:
    """Each value beside the array of its name, once the shapes are known to agree."""
    pairs = []
    for name, value in values.items():
        if name not in targets:
            if allows_extra:
                continue
            raise ArgumentError(f"there is no {kind} {name!r}; the symbol has {', '.join(targets) or 'none'}")
        given = array(value) if is_scipy_sparse(value) else value
        source = given if isinstance(given, NDArray) else np.asarray(given)
        if source.shape != targets[name].shape:
            raise ArgumentError(f"{name} was bound with shape {targets[name].shape}, but got {source.shape}")
        targets[name]._check_writable()
        check_exact(source, targets[name].dtype, f"the value for {name}")
        pairs.append((targets[name], source))
    return pairs


def _copy_all(pairs: list[tuple[NDArray, Any]]) -> None:
    # The arrays go first and together, since each may be a view of another pair's target.
    if arrays := [(target, source) for target, source in pairs if isinstance(source, NDArray)]:
        targets, sources = zip(*arrays, strict=True)
        lib.MXNDArrayCopyAll(len(arrays), handles(sources), handles(targets))
    for target, source in pairs:
        if not isinstance(source, NDArray):
            target._copy_from(source)
