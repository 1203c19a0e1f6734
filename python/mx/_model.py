"""A graph with its weights, as a function of NumPy arrays."""

from __future__ import annotations

import itertools
import json
import operator
from collections.abc import Iterable, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_uint32, c_void_p
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from numpy.typing import NDArray as NumpyArray

from ._abi import (
    FilePath,
    Owner,
    as_list,
    c_array,
    decode,
    encode,
    encode_path,
    handles,
    lib,
    list_of,
    names_from,
    new_handle,
    packed_shapes,
    texts,
)
from ._dtypes import bfloat16
from ._progress import progress_bars
from .base import ArgumentError
from .ndarray.creation import array
from .ndarray.ndarray import NDArray, as_shape, is_scipy_sparse, wrap_all
from .symbol.symbol import Symbol

Names = str | Sequence[str] | None
Batch = NDArray | ArrayLike | Mapping[str, NDArray | ArrayLike]


class Model(Owner):
    """A trained network for inference: `scores, = mx.Model("resnet50_v1")(image)`.

    It takes any shapes, and any number of threads may call it at once. `path` is a prefix, a symbol file, a
    parameter file, their folder, or a `.onnx` file. The parameters are those of the last epoch, unless
    `epoch` or `params_file` says otherwise. With `layers`, it gives the outputs of those. The variables in
    `inputs` become its first inputs, even if they seem to be weights, labels or states.
    """

    _free = lib.MXModelFree
    #: On a model that `quantize` gave: its sizes, its errors, and which layers are in int8 or float32.
    quantization: dict[str, Any] | None = None

    def __init__(
        self,
        path: FilePath,
        *,
        epoch: int | None = None,
        params_file: FilePath | None = None,
        layers: Names = None,
        inputs: Names = None,
    ) -> None:
        files = file_arguments(path, epoch, params_file)
        self.handle = new_handle(lib.MXModelLoadEx, *files, *_counted(inputs), *_counted(layers))

    @classmethod
    def from_symbol(
        cls,
        symbol: Symbol,
        params: Mapping[str, NDArray | ArrayLike] | None = None,
        aux_params: Mapping[str, NDArray | ArrayLike] | None = None,
        *,
        layers: Names = None,
        inputs: Names = None,
    ) -> Model:
        """A model with the arrays of one dict or two, such as `*module.get_params()`.

        It shares NDArrays, and so sees what is written to them. Other values are copied as float32.
        """
        merged = {**(params or {}), **(aux_params or {})}
        arrays = [value if isinstance(value, NDArray) else array(value) for value in merged.values()]
        saved = (*_counted(list(merged)), handles(arrays))
        model = cls.__new__(cls)
        model.handle = new_handle(lib.MXModelCreate, symbol, *saved, *_counted(inputs), *_counted(layers))
        return model

    def __call__(
        self, /, *arrays: NDArray | ArrayLike, **named: NDArray | ArrayLike
    ) -> list[NumpyArray[Any]]:
        """An array for each output. Inputs go by name, or in the order of `inputs` and then the states.

        They are converted to the dtypes that the model takes; an integer that would change is an error.
        """
        return [output._readable() for output in self._queue(arrays, named)]

    def _queue(self, arrays: Sequence[Any], named: Mapping[str, Any]) -> list[NDArray]:
        names = c_array(c_char_p, [None] * len(arrays) + list(map(encode, named)))
        given: list[NDArray] = []
        try:
            for value in (*arrays, *named.values()):
                given.append(_as_input(value))
        except (TypeError, ValueError) as error:
            by_place = itertools.chain(self.inputs, self.optional_inputs, itertools.repeat("beyond the last"))
            name = [*itertools.islice(by_place, len(arrays)), *named][len(given)]
            kind = TypeError if isinstance(error, TypeError) else ArgumentError
            raise kind(f"input {name}: {error}") from None
        return wrap_all(list_of(c_void_p, lib.MXModelRun, self.handle, len(given), names, handles(given)))

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs that it needs."""
        return names_from(lib.MXModelListInputs, self.handle, False)

    @property
    def optional_inputs(self) -> list[str]:
        """The names of recurrent states and labels. Those left out are as they were saved, or zeros."""
        return names_from(lib.MXModelListInputs, self.handle, True)

    @property
    def outputs(self) -> list[str]:
        """The names of the outputs."""
        return names_from(lib.MXModelListOutputs, self.handle)

    @property
    def symbol(self) -> Symbol:
        """A copy of its graph."""
        return Symbol(new_handle(lib.MXModelGetSymbol, self.handle))

    @property
    def params(self) -> dict[str, NDArray]:
        """The saved arrays that it uses, auxiliary states too. Writing to one changes the model."""
        return {
            key.partition(":")[2]: value for key, value in _arrays_from(lib.MXModelGetParams, self.handle)
        }

    def save(self, path: FilePath, shapes: Mapping[str, Sequence[int | None]] | None = None) -> None:
        """Write the two files that `Model(path)` will then read, or neither; or else one `.onnx` file.

        A new prefix gets epoch 0. One with a single epoch has it replaced; one with several gets the next.
        An ONNX file needs `shapes`, with None on dynamic axes, for the inputs that did not come from one.
        """
        shapes = shapes or {}
        sizes = [as_shape([-1 if size is None else size for size in shape]) for shape in shapes.values()]
        lib.MXModelSaveEx(self.handle, encode_path(path), *_counted(list(shapes)), *packed_shapes(sizes))

    def quantize(
        self,
        data: Batch | Iterable[Batch] | None = None,
        *,
        dynamic: bool = False,
        max_error: float | None = None,
        exclude: Names = None,
        progress: bool | None = None,
    ) -> Model:
        """A new model whose convolutions, dense layers and embeddings work on 8-bit integers.

        `data` are typical inputs: an array of examples, a dict of such arrays, or a list of batches. Three
        quarters calibrate the activations, and the rest measure the error. Without data, or with `dynamic`,
        each call finds the ranges itself, and convolutions stay in float32. So do the layers in `exclude`,
        and the most harmful ones until the error is at most `max_error`, which is 0.05 by default.
        `progress` shows a bar; by default, on a terminal. The two models share unchanged arrays.
        """
        names, batches = _as_batches(data)
        arrays = [_as_input(value) for batch in batches for value in batch]
        options = {"dynamic": dynamic} | ({} if max_error is None else {"max_error": max_error})
        report = c_char_p()
        model = Model.__new__(Model)
        with progress_bars(progress) as show:
            model.handle = new_handle(
                lib.MXModelQuantize,
                self.handle,
                len(batches),
                len(names),
                c_array(c_char_p, [name and encode(name) for name in names]),
                handles(arrays),
                *_counted(exclude),
                *_counted(list(options)),
                texts(list(map(str, options.values()))),
                *show,
                byref(report),
            )
        model.quantization = json.loads(report.value or b"")
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_parts, (self.symbol, self.params, self.inputs)

    def __repr__(self) -> str:
        return f"<Model ({', '.join(self.inputs)}) -> {', '.join(self.outputs)}>"


def _from_parts(symbol: Symbol, params: dict[str, NDArray], inputs: list[str]) -> Model:
    return Model.from_symbol(symbol, params, inputs=inputs)


def _counted(names: Names) -> tuple[int, Any]:
    listed: list[str] = as_list(names)
    return len(listed), texts(listed)


def _as_input(value: Any) -> NDArray:
    """In the nearest dtype that the library has, which then converts it."""
    if isinstance(value, NDArray):
        return value
    if is_scipy_sparse(value):
        return array(value)
    values = np.asarray(value)
    dtype = values.dtype
    if dtype.kind not in "biuf" and dtype != bfloat16:
        content = f" of {dtype}" if values.ndim else ""
        raise TypeError(f"it must be an array of real numbers, not {type(value).__name__}{content}")
    if (dtype.kind, dtype.itemsize) in {("i", 2), ("u", 2), ("u", 4), ("u", 8)}:
        if values.max(initial=0) > np.iinfo(np.int64).max:
            raise ArgumentError(f"int64 cannot hold {values.max()}")
        dtype = np.dtype(np.int64)
    return array(values, dtype=np.float64 if dtype == np.longdouble else dtype)


def _as_batches(data: Any) -> tuple[list[Any], list[list[Any]]]:
    """The names of the inputs, or None for the first, and their values in each batch."""
    if data is None:
        return [], []
    is_one = isinstance(data, Mapping) or hasattr(data, "shape") or not isinstance(data, Iterable)
    batches = [
        batch if isinstance(batch, Mapping) else {None: batch} for batch in ([data] if is_one else data)
    ]
    if not batches:
        raise ArgumentError("the data are empty; leave them out to quantise without calibration")
    for number, batch in enumerate(batches):
        if batch.keys() != batches[0].keys():
            raise ArgumentError(f"batch {number} of the data has other inputs than batch 0")
    return list(batches[0]), [[batch[name] for name in batches[0]] for batch in batches]


def _arrays_from(function: Any, source: object, *more: object) -> list[tuple[str, NDArray]]:
    count, names, addresses = c_uint32(), POINTER(c_char_p)(), POINTER(c_void_p)()
    function(source, byref(count), byref(names), byref(addresses), *more)
    arrays = wrap_all(addresses[: count.value])
    return list(zip(map(decode, names[: count.value]), arrays, strict=True))


def file_arguments(path: FilePath, epoch: int | None, params_file: FilePath | None) -> tuple[Any, ...]:
    """As MXModelLoadEx and MXModelLocate take them."""
    if epoch is not None and not 0 <= operator.index(epoch) < 2**63:
        raise ArgumentError(f"there is no epoch {epoch}; leave it out for the last")
    params = None if params_file is None else encode_path(params_file)
    return encode_path(path), -1 if epoch is None else epoch, params


def read_onnx(path: FilePath) -> tuple[str, dict[str, NDArray]]:
    """The JSON of an ONNX file's graph and its parameters, even if operators are missing."""
    graph = c_char_p()
    arrays = _arrays_from(
        lambda source, *out: lib.MXModelReadONNX(source, byref(graph), *out), encode_path(path)
    )
    return decode(graph.value or b""), dict(arrays)


def read_params(path: FilePath) -> tuple[dict[str, NDArray], ...]:
    """The arrays of a parameter file: those with a bare name, those after 'arg:', and those after 'aux:'."""
    kinds = POINTER(c_int)()
    groups: tuple[dict[str, NDArray], ...] = ({}, {}, {})
    for index, (name, value) in enumerate(
        _arrays_from(lib.MXModelLoadParams, encode_path(path), byref(kinds))
    ):
        groups[kinds[index]][name] = value
    return groups
