"""The array type, and eager calls of operators."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator
from ctypes import POINTER, byref, c_bool, c_char, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from numpy.typing import NDArray as NumpyArray

from .._abi import ArrayHandle, as_list, c_array, handles, last_error, lib, new_handle, result_of
from .._dtypes import bfloat16, dtype_code, dtype_from_code, dtype_name
from .._operand import BINARY, Operand
from .._registry import Namespace, Operator, PreparedOperator, attribute_texts, exact_number, prepare
from .._requests import GradReq, GradReqLike
from .._storage import STORAGE_TYPES, storage_code
from ..base import ArgumentError
from ..context import Context, current_context, device_codes
from ._capsules import CPU_DEVICE, new_capsule
from ._exactness import check_exact
from ._keys import index_items, index_values, is_whole
from ._meaning import Meaning, meaning_of, note_source

_result_of_prepared = lib.bare("MXPreparedOpResult", ArrayHandle)
_invoke_prepared = lib.bare("MXPreparedOpInvoke")
_get_shape = lib.bare("MXNDArrayGetShapeEx64")
_get_dtype = lib.bare("MXNDArrayGetDType")
_get_storage = lib.bare("MXNDArrayGetStorageType")
_copy_to_host = lib.bare("MXNDArraySyncCopyToCPU")
_Memory: Any = c_char * 0  # takes the address of an array far more quickly than NumPy's `ctypes` does
_Sizes: Any = POINTER(c_int64)
_TwoHandles = c_void_p * 2
_HandleList: Any = POINTER(c_void_p)


def _inputs_in_order(
    function: Operator, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> list[NDArray]:
    inputs = list(function.split_positional(arguments, keywords))
    inputs += [keywords.pop(name) for name in function.inputs[len(inputs) :] if name in keywords]
    for value in inputs:
        if value is not None and not isinstance(value, NDArray):
            raise TypeError(
                f"{function.name} takes NDArrays as inputs, not {type(value).__name__}; use mx.nd.array"
            )
    return [value for value in inputs if value is not None]


def _invoke(function: Operator, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    # The usual small call has no attributes, and so nothing to sort out.
    count = len(arguments)
    is_only_inputs = not keywords and count in (1, 2) and count == len(function.inputs)
    if is_only_inputs and type(arguments[0]) is type(arguments[-1]) is NDArray:
        prepared = prepare(function.name, count)
        if prepared.is_simple:
            return _apply(prepared, arguments[0].handle, arguments[1].handle if count == 2 else None)
    out = keywords.pop("out", None)
    keywords.pop("name", None)
    inputs = _inputs_in_order(function, arguments, keywords)
    if not inputs and "ctx" in function.attributes and keywords.get("ctx") is None:
        keywords["ctx"] = current_context()
    # Users' descriptions of operators may keep state, so each call gets its own.
    make = PreparedOperator if function.name == "Custom" else prepare
    prepared = make(function.name, len(inputs), *(attribute_texts(keywords).items() if keywords else ()))
    if out is None and prepared.is_simple and type(inputs[0]) is type(inputs[-1]) is NDArray:
        return _apply(prepared, inputs[0].handle, inputs[1].handle if len(inputs) == 2 else None)
    return call_for_results(lib.MXPreparedOpInvoke, (prepared.handle, len(inputs), handles(inputs)), out, ())


def _wrap_dense(handle: ArrayHandle) -> NDArray:
    array = _new_array()
    array.handle, array._is_sparse_part = handle, False
    return array


def _apply(prepared: PreparedOperator, first: c_void_p, second: c_void_p | None) -> NDArray:
    """For a result that is known to be dense."""
    handle = _result_of_prepared(prepared.argument, first, second)
    if not handle:
        raise last_error()
    result = _new_array()
    result.handle, result._is_sparse_part = handle, False
    return result


def _with_number(function: str, is_reflected: bool = False) -> Callable[[NDArray, Any], NDArray]:
    """Operand's method, with a short path for Python's numbers."""
    names = BINARY[function]
    with_scalar = names.with_scalar_first if is_reflected else names.with_scalar

    def apply(self: NDArray, other: Any) -> NDArray:
        if type(other) is float or type(other) is int:
            return _apply(prepare(with_scalar, 1, ("scalar", str(exact_number(other)))), self.handle, None)
        result: NDArray = self._binary(function, *((other, self) if is_reflected else (self, other)))
        return result

    return apply


def _arithmetic(function: str) -> Callable[[NDArray, Any], NDArray]:
    """The same, with a still shorter path for two dense arrays."""
    with_other = _with_number(function)
    kept: PreparedOperator | None = None  # made on first use, to keep the import quick

    def apply(self: NDArray, other: Any) -> NDArray:
        nonlocal kept
        if type(other) is not NDArray:
            return with_other(self, other)
        prepared = kept  # a reference of our own, since two threads may both come first
        if prepared is None:
            prepared = kept = prepare(BINARY[function].of_arrays, 2)
        # This repeats `_apply`, whose call would be a noticeable part of a small operation.
        result = _new_array()
        result._is_sparse_part = False
        result.handle = _result_of_prepared(prepared.argument, self.handle, other.handle)
        if not result.handle:
            raise last_error()
        return result

    return apply


def _in_place(function: str) -> Callable[[NDArray, Any], Any]:
    """A method such as `__iadd__`, with a short path for two dense arrays."""

    def apply(self: NDArray, other: Any) -> Any:
        if type(self) is not NDArray or type(other) is not NDArray:
            return self._binary(function, self, other, out=self)
        self._check_writable()
        prepared, inputs = prepare(BINARY[function].of_arrays, 2), _TwoHandles(self.handle, other.handle)
        outputs = _HandleList(inputs)  # the first input is the one output
        if _invoke_prepared(prepared.argument, 2, inputs, byref(c_int(1)), byref(outputs)):
            raise last_error()
        return self

    return apply


def _logical(function: str) -> Callable[[NDArray, Any], NDArray]:
    def apply(self: NDArray, other: Any) -> NDArray:
        for operand in (self, other):
            _check_mask(operand)
        # Each comparison has the dtype of its own operands.
        matched = other.astype(self.dtype, copy=False) if hasattr(other, "astype") else other
        result: NDArray = self._binary(function, self, matched)
        return result

    return apply


def _check_mask(value: Any) -> None:
    """On integers, these signs would be expected to work bit by bit."""
    if meaning_of(value) is not Meaning.MASK:
        raise TypeError("&, |, ^ and ~ take bools and the results of comparisons, such as x != 0")


def call_for_results(
    function: Callable[..., Any], before: tuple[Any, ...], out: Any, after: tuple[Any, ...]
) -> Any:
    """Call a C function that writes to `out` or makes new arrays, with its other arguments around those."""
    targets = checked_arrays(as_list(out), "out")
    for target in targets:
        if target is not None:
            target._check_writable()
    count = c_int(len(targets))
    results = POINTER(c_void_p)(handles(targets)) if targets else POINTER(c_void_p)()
    function(*before, byref(count), byref(results), *after)
    if targets:
        return out
    arrays = wrap_all(results[: count.value])
    return arrays[0] if len(arrays) == 1 else arrays


op = Namespace(_invoke, ("out", "name"))

#: The subclass for each sparse storage type. They enter themselves.
SPARSE_CLASSES: dict[str, type[NDArray]] = {}


class NDArray(Operand):
    """A mutable n-dimensional array. Operators return at once and compute in the background.

    Make one with `mx.nd.array`, `mx.nd.zeros` and the like. Most operators of one input are
    also methods: `x.sum(axis=1)`.
    """

    __slots__ = ("_is_sparse_part",)

    #: Whether it is a copy that could be mistaken for a view of a sparse array.
    _is_sparse_part: bool

    _operators = op
    _broadcasts = True

    def __init__(self, handle: c_void_p) -> None:
        if not isinstance(handle, c_void_p):
            raise TypeError(
                "NDArray wraps a handle of the C ABI; to make an array from values, use mx.nd.array"
            )
        self.handle = handle if type(handle) is ArrayHandle else ArrayHandle(handle.value)
        self._is_sparse_part = False
        storage = c_int()
        if _get_storage(handle, byref(storage)) == 0 and storage.value > 0:
            self.__class__ = SPARSE_CLASSES[STORAGE_TYPES[storage.value]]

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        rank, sizes = c_int(), _Sizes()
        if _get_shape(self.handle, byref(rank), byref(sizes)):
            raise last_error()
        return tuple(sizes[: max(rank.value, 0)])

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> Any:
        """A NumPy scalar type, such as `np.float32`."""
        code = c_int()
        if _get_dtype(self.handle, byref(code)):
            raise last_error()
        return dtype_from_code(code.value)

    @property
    def context(self) -> Context:
        """The device that holds the values."""
        device_type, device_id = c_int(), c_int()
        lib.MXNDArrayGetContext(self.handle, byref(device_type), byref(device_id))
        return Context(Context.devtype2str.get(device_type.value, "cpu"), device_id.value)

    ctx = context

    @property
    def stype(self) -> str:
        """How the values are stored: "default", which is dense, "row_sparse" or "csr"."""
        return STORAGE_TYPES[max(0, result_of(c_int, lib.MXNDArrayGetStorageType, self.handle))]

    def tostype(self, stype: str) -> Any:
        """A copy of another storage type."""
        return op.cast_storage(self, stype=stype)

    @property
    def T(self) -> NDArray:
        """A copy with the axes reversed; the array itself if it has fewer than two."""
        return self if self.ndim < 2 else self.transpose()

    def wait_to_read(self) -> None:
        """Wait until the values are computed, and raise if that failed."""
        lib.MXNDArrayWaitToRead(self.handle)

    def asnumpy(self) -> NumpyArray[Any]:
        """Wait for the values, and return a copy of them."""
        values = np.empty(self.shape, self.dtype)
        if _copy_to_host(self.handle, _Memory.from_buffer(values), c_size_t(values.size)):
            raise last_error()
        return values

    def asscalar(self) -> Any:
        """The value of an array with one element, as a NumPy scalar."""
        if self.size != 1:
            raise ArgumentError(
                f"only an array with one element is a scalar; this one has shape {self.shape}"
            )
        return self._readable().reshape(1)[0]

    def item(self) -> Any:
        """The value of an array with one element, as a Python number."""
        return self.asscalar().item()

    def tolist(self) -> Any:
        """Wait for the values, and return them as nested lists."""
        return self._readable().tolist()

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        """A copy in another dtype. With `copy=False`, the array itself if it has that dtype."""
        if not copy and dtype_code(dtype) == dtype_code(self.dtype):
            return self
        result: NDArray = op.Cast(self, dtype=dtype_name(dtype))
        return result

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copy into an array of this shape and any dtype or storage type, or into a new one on a device."""
        target = allocate(self.shape, other, self.dtype, self.stype) if isinstance(other, Context) else other
        result: NDArray = op._copyto(self, out=target)
        return result

    def copy(self) -> NDArray:
        """A new array with the same values."""
        return self.copyto(self.context)

    def as_in_context(self, context: Context) -> NDArray:
        """The array itself if it is in that context, or else a copy there."""
        return self if context == self.context else self.copyto(context)

    def reshape(self, *sizes: Any, shape: Any = None, reverse: bool = False) -> NDArray:
        """A view under another shape, which may use the codes of `mx.nd.Reshape`."""
        codes = as_shape(shape if shape is not None else sizes[0] if len(sizes) == 1 else sizes)
        view = self._view(
            new_handle(lib.MXNDArrayReshape64, self.handle, len(codes), c_array(c_int64, codes), reverse)
        )
        if view.size != self.size:
            raise ArgumentError(
                f"reshaping {self.shape} to {view.shape} would leave out elements; for the first ones, "
                f"take x.reshape(-1)[:{view.size}]"
            )
        return view

    def attach_grad(self, grad_req: GradReqLike = "write", stype: str | None = None) -> None:
        """Make this a variable: `backward` will store its gradient in `grad`, by default of its stype."""
        gradient = op._set_value(
            src=0, out=allocate(self.shape, self.context, self.dtype, stype or self.stype)
        )
        request = c_uint32(GradReq.of(grad_req))
        lib.MXAutogradMarkVariables(1, handles([self]), byref(request), handles([gradient]))

    @property
    def grad(self) -> NDArray | None:
        """The gradient of a variable; None for other arrays."""
        handle = new_handle(lib.MXNDArrayGetGrad, self.handle)
        return NDArray(handle) if handle else None

    def detach(self) -> NDArray:
        """A view through which no gradient flows."""
        return self._view(new_handle(lib.MXNDArrayDetach, self.handle))

    def backward(
        self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        """Store the gradient of this array, weighted by `out_grad`, in the variables that it came from."""
        weights = checked_arrays(as_list(out_grad) or [None], "out_grad")
        if len(weights) != 1:
            raise ArgumentError(f"got 1 head, but {len(weights)} head gradients")
        modes = (retain_graph, False, train_mode)
        lib.MXAutogradBackwardEx(1, handles([self]), handles(weights), 0, None, *modes, None, None)

    def __getitem__(self, key: Any) -> NDArray:
        items = index_items(key, _index_array)
        part = self._view(new_handle(lib.MXNDArrayIndex, self.handle, len(items), items))
        part._is_sparse_part &= not items.arrays
        return part

    def __setitem__(self, key: Any, value: NDArray | ArrayLike) -> None:
        given = self._assignable(value)
        if is_whole(key):
            if self._overwrite(given):
                return
            key = Ellipsis
        items = index_items(key, _index_array)
        if isinstance(given, float) and np.dtype(self.dtype).kind in "iu":
            # NumPy's conversion would wrap around where the library's fails.
            given = op._set_value(src=given, out=allocate((), self.context, self.dtype))
        values = given if isinstance(given, NDArray) else from_values(given, self.context, self.dtype)
        lib.MXNDArraySetIndex(self.handle, len(items), items, values.handle)

    def to_dlpack_for_read(self) -> Any:
        """See `mx.nd.to_dlpack_for_read`."""
        self.wait_to_read()
        return new_capsule(self)

    def to_dlpack_for_write(self) -> Any:
        """See `mx.nd.to_dlpack_for_write`."""
        self._check_writable()
        lib.MXNDArrayWaitToWrite(self.handle)
        return new_capsule(self)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if stream is not None or dl_device not in (None, CPU_DEVICE):
            raise BufferError("an NDArray is in the CPU's memory, and has no stream")
        is_versioned = max_version is not None and max_version[0] >= 1
        if copy and is_versioned:
            return new_capsule(self, "MXNDArrayCopyToDLPackVersioned")
        source = self.detach().copy() if copy else self
        lib.MXNDArrayWaitToWrite(source.handle)
        return new_capsule(source, "MXNDArrayToDLPackVersioned" if is_versioned else "MXNDArrayToDLPack")

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU_DEVICE

    __add__, __radd__ = _arithmetic("add"), _with_number("add", True)
    __sub__, __rsub__ = _arithmetic("subtract"), _with_number("subtract", True)
    __mul__, __rmul__ = _arithmetic("multiply"), _with_number("multiply", True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _with_number("divide", True)
    __and__ = __rand__ = _logical("logical_and")
    __or__ = __ror__ = _logical("logical_or")
    __xor__ = __rxor__ = _logical("logical_xor")

    def __invert__(self) -> NDArray:
        _check_mask(self)
        result: NDArray = op.logical_not(self)
        return result

    __iadd__ = _in_place("add")
    __isub__ = _in_place("subtract")
    __imul__ = _in_place("multiply")
    __itruediv__ = _in_place("divide")
    __imod__ = _in_place("modulo")
    __ipow__ = _in_place("power")

    def __matmul__(self, other: Any) -> Any:
        if not isinstance(other, NDArray):
            return NotImplemented
        return (op.dot if other.ndim <= 2 else op.batch_dot)(self, other)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return self.size != 0 and bool(self.asscalar())

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NumpyArray[Any]:
        if copy is False:
            raise ValueError("an NDArray cannot become a NumPy array without a copy, except through DLPack")
        values = self._readable()
        return values if dtype is None else values.astype(dtype, copy=False)

    def __repr__(self) -> str:
        if self.dtype is None:
            return "<NDArray placeholder>"
        return f"\n{self._readable()}\n<NDArray {'x'.join(map(str, self.shape))} @{self.context}>"

    def __format__(self, specification: str) -> str:
        if not specification:
            return str(self)
        if self.size != 1:
            raise TypeError(f"the format {specification!r} needs one element, not the shape {self.shape}")
        return format(self.item(), specification)

    def __reduce__(self) -> tuple[Any, ...]:
        size, data = c_size_t(), c_void_p()
        lib.MXNDArraySaveRawBytes(self.handle, byref(size), byref(data))
        # Not string_at, which counts in 32 bits.
        return _from_bytes, (bytes((c_char * size.value).from_address(data.value or 0)),)

    def __deepcopy__(self, memo: dict[int, Any]) -> NDArray:
        return self.detach().copy()

    def _view(self, handle: c_void_p) -> NDArray:
        view = NDArray(handle)
        view._is_sparse_part = self._is_sparse_part
        return view

    def _check_writable(self) -> None:
        if self._is_sparse_part:
            raise ArgumentError(
                "this is a copy of a part of a sparse array, which a write would not reach. Write to a "
                "copy() of it, or to tostype('default') of the array, and assign the whole result: x[:] = y"
            )

    def _assignable(self, value: Any) -> Any:
        """`value` as a number or an array, if it can be assigned to this array."""
        self._check_writable()
        if isinstance(value, (float, np.floating)):
            return float(value)
        # Every dtype holds a small integer, and one written to a 16-bit float is a fill value, not an id.
        if isinstance(value, int) and (0 <= value < 128 or self.dtype in (np.float16, bfloat16)):
            return value
        given = from_scipy(value) if is_scipy_sparse(value) else value
        values = given if isinstance(given, NDArray) else np.asarray(given)
        check_exact(values, self.dtype, "the assigned value")
        return value if isinstance(value, int) else values

    def _overwrite(self, value: Any) -> bool:
        """Set all elements without an array in between, if `value` allows it."""
        # The library takes a scalar as a double.
        if isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53):
            op._set_value(src=float(value), out=self)
            return True
        fits = isinstance(value, np.ndarray) and value.shape == self.shape
        if fits and not result_of(c_bool, lib.MXAutogradIsRecording):
            self._copy_from(value)
            return True
        return False

    def _operand_from(self, values: NumpyArray[Any]) -> NDArray:
        """`values` in this array's dtype and context."""
        if not np.can_cast(values.dtype, np.float32 if self.dtype is bfloat16 else self.dtype, "same_kind"):
            raise TypeError(
                f"a NumPy array of {values.dtype} does not fit an NDArray of {dtype_name(self.dtype)}; "
                "convert one with astype"
            )
        check_exact(values, self.dtype, "the NumPy operand")
        return from_values(values, self.context, self.dtype)

    def _readable(self) -> NumpyArray[Any]:
        """The values in a dtype that NumPy can compute with."""
        return (self.astype(np.float32) if self.dtype is bfloat16 else self).asnumpy()

    def _copy_from(self, values: NumpyArray[Any]) -> None:
        """Overwrite all elements with as many of NumPy's."""
        self._check_writable()
        dtype = self.dtype
        if (dtype is bfloat16) != (values.dtype == bfloat16):
            staged = allocate(self.shape, self.context, np.float32 if dtype is bfloat16 else bfloat16)
            staged._copy_from(values)
            staged.copyto(self)
            return
        converted = np.ascontiguousarray(values, dtype)
        lib.MXNDArraySyncCopyFromCPU(self.handle, converted.ctypes.data, converted.size)
        note_source(self, values.dtype)


# Pickles name this function, so it must keep its name and its module.
def _from_bytes(data: bytes) -> NDArray:
    return NDArray(new_handle(lib.MXNDArrayLoadFromRawBytes, c_char_p(data), len(data)))


#: The quickest way to an instance whose slots are not set yet.
_new_array: Callable[[], NDArray] = functools.partial(object.__new__, NDArray)


def as_shape(shape: Any) -> tuple[int, ...]:
    """One integer, or several, as a tuple."""
    return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)


def allocate(shape: Any, ctx: Context | None, dtype: DTypeLike | None, stype: str = "default") -> NDArray:
    sizes = as_shape(shape)
    code = dtype_code(np.float32 if dtype is None else dtype)
    description = (c_array(c_int64, sizes), len(sizes), *device_codes(ctx), 1, code)
    if stype == "default":
        handle = ArrayHandle()
        lib.MXNDArrayCreateEx64(*description, byref(handle))
        return _wrap_dense(handle)
    storage = index_arrays = storage_code(stype)
    indices = (index_arrays, c_array(c_int, [dtype_code(np.int64)] * index_arrays), None, None)
    return NDArray(new_handle(lib.MXNDArrayCreateSparseEx64, storage, *description, *indices))


def from_values(source: ArrayLike, ctx: Context | None, dtype: DTypeLike | None) -> NDArray:
    values = np.asarray(source)
    result = allocate(values.shape, ctx, dtype)
    result._copy_from(values)
    return result


def from_parts(stype: str, shape: Any, ctx: Context | None, *parts: NDArray) -> NDArray:
    result = allocate(shape, ctx, parts[0].dtype, stype)
    for number, part in enumerate(parts, -1):
        lib.MXNDArraySyncCopyFromNDArray(result.handle, part.handle, number)
    return result


def is_scipy_sparse(value: object) -> bool:
    # Whoever has such a matrix has imported SciPy.
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def from_scipy(source: Any, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    matrix = source.tocsr(copy=True)
    matrix.sum_duplicates()
    data = from_values(matrix.data, None, matrix.dtype if dtype is None else dtype)
    indices = (from_values(part, None, np.int64) for part in (matrix.indptr, matrix.indices))
    return from_parts("csr", matrix.shape, ctx, data, *indices)


def _index_array(part: Any) -> NDArray:
    if isinstance(part, NDArray):
        return part
    values = index_values(part)
    return from_values(values, None, values.dtype)


def wrap_all(addresses: list[int | None]) -> list[Any]:
    """An NDArray for each new handle, and None for each NULL."""
    return [None if address is None else NDArray(ArrayHandle(address)) for address in addresses]


def checked_arrays(values: list[Any], what: str) -> list[Any]:
    """`values`, if each is an NDArray or None."""
    for value in values:
        if value is not None and not isinstance(value, NDArray):
            raise TypeError(f"{what} must hold NDArrays, not {type(value).__name__}; use mx.nd.array")
    return values


def waitall() -> None:
    """Wait for all queued work, and raise the first failure that has not been raised yet."""
    lib.MXNDArrayWaitAll()
