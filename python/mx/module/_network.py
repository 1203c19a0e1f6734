"""The forward and backward passes of a module, for any shapes of input."""

from __future__ import annotations

import copy
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._abi import as_list, lib
from ..base import ArgumentError, MXNetError
from ..context import Context
from ..executor import Executor, Sharing, allocate_and_bind
from ..io import DataBatch, DataDesc
from ..ndarray import NDArray
from ..ndarray._exactness import check_exact
from ..symbol import Symbol
from ._padding import BatchOfExamples, UnpaddedBatch
from ._states import States
from .base import BaseModule, NamedArrays

Shapes = Iterable[DataDesc | tuple[str, Sequence[int]]]


def describe(shapes: Shapes | None) -> list[DataDesc]:
    return [each if isinstance(each, DataDesc) else DataDesc(*each) for each in shapes or ()]


def _names(names: Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _check_known(names: Iterable[str], symbol: Symbol, what: str) -> None:
    arguments = symbol.list_arguments()
    for name in names:
        if name not in arguments:
            raise ArgumentError(f"{what} has {name!r}, but the symbol's arguments are {', '.join(arguments)}")


def _resized(descriptions: list[DataDesc], arrays: Sequence[NDArray], what: str) -> list[DataDesc]:
    if len(arrays) != len(descriptions):
        names = ", ".join(each.name for each in descriptions)
        raise ArgumentError(f"the batch has {len(arrays)} {what} arrays, but the module is bound to {names}")
    return [
        DataDesc(each.name, array.shape, each.dtype, each.layout)
        for each, array in zip(descriptions, arrays, strict=True)
    ]


def batch_size_of(data: list[DataDesc]) -> int:
    return int(data[0].shape[max(0, DataDesc.get_batch_axis(data[0].layout))]) if data else 1


def _following(label: DataDesc, old_data: DataDesc, data: DataDesc) -> DataDesc:
    """With the new size on each axis where it had that of the data."""
    changes = {
        (axis, old): new for axis, (old, new) in enumerate(zip(old_data.shape, data.shape, strict=False))
    }
    shape = tuple(changes.get(place, place[1]) for place in enumerate(label.shape))
    return DataDesc(label.name, shape, label.dtype, label.layout)


def _named(arrays: Any, given: Shapes | None, order: list[str]) -> Any:
    """With the names `given`, if `order` has the same in another order."""
    names = [each[0] for each in given or ()]
    if not arrays or names == order or sorted(names) != sorted(order) or len(arrays) != len(names):
        return arrays
    return NamedArrays(arrays, names)


def _sorted_like(descriptions: list[DataDesc], earlier: list[DataDesc]) -> list[DataDesc]:
    """In the order of `earlier`, if that has the same names."""
    by_name = {each.name: each for each in descriptions}
    has_same_names = by_name.keys() == {each.name for each in earlier}
    return [by_name[each.name] for each in earlier] if has_same_names else descriptions


def _in_order(arrays: Any, wanted: list[DataDesc]) -> list[NDArray]:
    if not isinstance(arrays, NamedArrays) or sorted(arrays.names) != sorted(each.name for each in wanted):
        return as_list(arrays)
    return [arrays[arrays.names.index(each.name)] for each in wanted]


class Network(BaseModule):
    """A symbol bound to arrays. All its executors share the parameters and their gradients."""

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Context | Sequence[Context] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
    ) -> None:
        super().__init__(logger)
        self._symbol = symbol
        self._context: Context | None = next(iter(as_list(context)), None)
        self._data_names, self._label_names = _names(data_names), _names(label_names)
        self._fixed_names, self._state_names = _names(fixed_param_names), _names(state_names)
        _check_known(self._data_names, symbol, "data_names")
        _check_known(self._fixed_names, symbol, "fixed_param_names")
        _check_known(self._state_names, symbol, "state_names")
        inputs = {*self._data_names, *self._label_names, *self._state_names}
        # A label is no parameter, even where a module for inference does not name it.
        self._param_names = [
            name for name in symbol.list_arguments() if name not in inputs and not name.endswith("_label")
        ]
        self._states = States(self._state_names)
        self.binded = self.for_training = self.inputs_need_grad = False
        self._grad_req: Any = "write"
        #: The batch size that `reshape` has set, until that turns out to be for a prediction.
        self._reshaped_size: int | None = None
        self._lacks_labels = False
        self._data: list[DataDesc] = []
        self._labels: list[DataDesc] = []
        self._bound_data: list[DataDesc] = []
        self._bound_labels: list[DataDesc] = []
        self._monitors: list[Any] = []
        #: The executor of the last pass, once no backward pass is due. The next one reuses its memory.
        self._spent: Executor | None = None
        #: The arguments of the graph of the last backward pass.
        self._differentiated: Collection[str] = self._param_names
        #: The executor that `bind` made, and the one in use.
        self._first: Executor
        self._executor: Executor
        #: For each graph, the executors for the last two shapes: enough for an epoch's short last batch.
        self._recent: dict[Any, dict[Any, Executor]] = {}

    @property
    def symbol(self) -> Symbol:
        """The network."""
        return self._symbol

    @property
    def data_names(self) -> list[str]:
        """The inputs that a batch gives as data."""
        return self._data_names

    @property
    def label_names(self) -> list[str]:
        """The inputs that a batch gives as labels."""
        return self._label_names

    @property
    def output_names(self) -> list[str]:
        """The names of the network's outputs."""
        return (self._executor.symbol if self.binded else self._symbol).list_outputs()

    @property
    def data_shapes(self) -> list[DataDesc]:
        """The data as it is bound."""
        self._require_bound()
        return self._data

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        """The labels as they are bound."""
        self._require_bound()
        return self._labels or None

    @property
    def output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        """Pairs of name and shape."""
        return [(name, each.shape) for name, each in zip(self.output_names, self.get_outputs(), strict=True)]

    def reshape(self, data_shapes: Shapes, label_shapes: Shapes | None = None) -> None:
        """Go on with inputs of other shapes. `forward` does so by itself."""
        self._require_bound()
        self._switch(None, describe(data_shapes), describe(label_shapes))
        self._reshaped_size = batch_size_of(self._data)

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        """Queue a forward pass, by default in training mode if the module is bound for that."""
        self._require_ready()
        is_train = self.for_training if is_train is None else is_train
        if not is_train:
            self._reshaped_size = None
        data, labels = self._inputs_of(data_batch, is_train)
        data_arrays = _in_order(data_batch.data, data)
        label_arrays = _in_order(data_batch.label, labels) if labels else []
        self._lacks_labels = bool(labels) and not label_arrays
        # Later batches may not name their arrays, so this one must not change the order.
        label_order = self._labels or self._bound_labels
        self._switch(
            data_batch.bucket_key,
            _sorted_like(_resized(data, data_arrays, "data"), self._data),
            _sorted_like(_resized(labels, label_arrays, "label"), label_order) if label_arrays else [],
        )
        # Kept for later batches, if this one has none.
        self._labels = self._labels or _sorted_like(labels, label_order)
        self._last_provide_label = data_batch.provide_label
        self._states.prepare_pass(isinstance(data_batch, UnpaddedBatch))
        given = zip([*data, *labels], [*data_arrays, *label_arrays], strict=False)
        inputs = {each.name: array for each, array in given if each.name in self._executor.arg_dict}
        for name in inputs.keys() & {each.name for each in labels}:
            check_exact(inputs[name], self._executor.arg_dict[name].dtype, name, may_be_floats=True)
        if self._spent is not None and self._spent is not self._executor:
            lib.MXExecutorTakeScratch(self._executor, self._spent)
        self._spent = None if is_train else self._executor
        self._executor.forward(is_train, **inputs)

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        """Queue a backward pass. Outputs of loss layers need no entry in `out_grads`."""
        self._require_ready()
        if not self.for_training:
            raise ArgumentError("backward needs a module that is bound with for_training=True")
        if self._lacks_labels and any(each.name in self._executor.arg_dict for each in self._labels):
            raise ArgumentError("backward cannot follow a batch that has no labels")
        self._executor.backward(out_grads)
        self._spent, self._differentiated = self._executor, set(self._executor.arg_dict)

    def forward_backward(self, data_batch: DataBatch) -> None:
        """Both passes of a training step, without the update."""
        self.forward(data_batch, is_train=True)
        self.backward()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The outputs, which the next forward pass overwrites."""
        self._require_bound()
        return _by_device(self._executor.outputs, merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The gradients of the data, for a module that is bound with `inputs_need_grad`."""
        if not (self.binded and self.inputs_need_grad):
            raise ArgumentError("get_input_grads needs a module that is bound with inputs_need_grad=True")
        return _by_device([self._executor.grad_dict[name] for name in self._data_names], merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The inputs in `state_names`, which keep their values from batch to batch."""
        self._require_bound()
        return _by_device(self._states.get(), merge_multi_context)

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        """Set those inputs to the arrays `states`, or all their elements to `value`.

        A batch of another size takes them over if they are alike for all examples, and is otherwise an error.
        """
        if (states is None) == (value is None):
            raise ArgumentError("set_states takes either states or value")
        self._require_bound()
        if states is not None:
            self._states.set([as_list(state)[0] for state in states])
        elif value is not None:
            self._states.fill(value)

    def _require_bound(self) -> None:
        if not self.binded:
            raise ArgumentError("the module is not bound; call bind or fit first")

    def _require_ready(self) -> None:
        self._require_bound()

    def _symbol_for(self, bucket_key: Any) -> tuple[Any, Symbol]:
        """What identifies the graph for a batch, and that graph."""
        return None, self._symbol

    def _inputs_of(self, batch: DataBatch, is_train: bool) -> tuple[list[DataDesc], list[DataDesc]]:
        """The names of the batch's arrays, in order. A module bound without labels ignores them."""
        labels = self._labels or (self._bound_labels if is_train else [])
        return describe(batch.provide_data) or self._data, labels and (
            describe(batch.provide_label) or labels
        )

    def _with_names(self, batch: DataBatch, source: Any) -> DataBatch:
        if not isinstance(batch, DataBatch) or batch.provide_data or batch.provide_label:
            return batch
        data = _named(batch.data, getattr(source, "provide_data", None), [each.name for each in self._data])
        labels = _named(batch.label, getattr(source, "provide_label", None), self._label_order())
        if data is not batch.data or labels is not batch.label:
            batch = copy.copy(batch)
            batch.data, batch.label = data, labels
        return batch

    def _examples_of(self, batch: DataBatch, source: Any) -> BatchOfExamples:
        self._require_ready()
        return BatchOfExamples(self, batch, source)

    def _named_data(self, batch: DataBatch) -> dict[str, NDArray]:
        data = self._inputs_of(batch, is_train=False)[0]
        arrays = _in_order(batch.data, data)
        return {each.name: array for each, array in zip(_resized(data, arrays, "data"), arrays, strict=True)}

    def _label_order(self) -> list[str]:
        return [each.name for each in self._labels] or self._label_names

    def _named_labels(self, given: Any, provide_label: Shapes | None) -> dict[str, NDArray]:
        names = self._label_order()
        labels = given if isinstance(given, NamedArrays) else _named(as_list(given), provide_label, names)
        if isinstance(labels, NamedArrays):
            return dict(zip(labels.names, labels, strict=True))
        names = names if len(names) == len(labels) else [f"label{index}" for index in range(len(labels))]
        return dict(zip(names, labels, strict=True))

    def _bind(self, data: list[DataDesc], labels: list[DataDesc], shared: Executor | None) -> None:
        names = [each.name for each in data]
        if sorted(names) != sorted(self._data_names):
            raise ArgumentError(
                f"the data is named {names}, but the module's data_names are {self._data_names}"
            )
        fed = {*names, *(each.name for each in labels), *self._param_names, *self._state_names}
        unfed = [name for name in self._symbol.list_arguments() if name not in fed]
        if unfed and self.for_training:
            raise ArgumentError(
                f"training needs labels for {', '.join(unfed)}, but the labels are named "
                f"{[each.name for each in labels]}; see the iterator's label_name"
            )
        graph, symbol = self._symbol_for(None)
        self._first = self._executor = self._new_executor(symbol, data + labels, shared)
        self._states.move_to(self._first.arg_dict)
        self._recent = {graph: {tuple(data + labels): self._first}}
        self._data, self._labels, self.binded = data, labels, True
        self._bound_data, self._bound_labels, self._reshaped_size = data, labels, None
        self._monitors, self._spent = [], None

    def _switch(self, bucket_key: Any, data: list[DataDesc], labels: list[DataDesc]) -> None:
        graph, symbol = self._symbol_for(bucket_key)
        recent, inputs = self._recent.setdefault(graph, {}), tuple(data + labels)
        executor = recent.pop(inputs, None) or self._further_executor(symbol, data, labels)
        recent[inputs] = executor
        if len(recent) > 2:
            del recent[next(iter(recent))]
        if executor is not self._executor:
            self._states.move_to(executor.arg_dict)
        self._executor, self._data, self._labels = executor, data, labels

    def _further_executor(self, symbol: Symbol, data: list[DataDesc], labels: list[DataDesc]) -> Executor:
        try:
            executor = self._new_executor(symbol, data + labels, self._first)
        except MXNetError:
            if labels or not (self._bound_labels and data):
                raise
            # Nothing implies the shape of a label that is reshaped before its use.
            guessed = [_following(each, self._bound_data[0], data[0]) for each in self._bound_labels]
            executor = self._new_executor(symbol, data + guessed, self._first)
        for monitor in self._monitors:
            monitor.install(executor)
        return executor

    def _new_executor(self, symbol: Symbol, inputs: Sequence[DataDesc], shared: Executor | None) -> Executor:
        arguments = symbol.list_arguments()
        inputs = [each for each in inputs if each.name in arguments]
        # Where the graph or `bind` has settled an input's dtype, batches are converted to that.
        dtypes: dict[str, Any] = {}
        bound = {each.name: each for each in self._bound_data + self._bound_labels if self.binded}
        for each in inputs:
            known = symbol.infer_type_partial(**dtypes)[0]
            if not known or known[arguments.index(each.name)] is None:
                dtypes[each.name] = bound.get(each.name, each).dtype or np.float32
        parameters = sorted({*arguments} & {*self._param_names})
        # Integers, such as quantised weights, cannot be learned.
        found = zip(arguments, symbol.infer_type_partial(**dtypes)[0] or (), strict=False)
        fixed = {
            *self._fixed_names,
            *(name for name, dtype in found if dtype and np.dtype(dtype).kind in "biu"),
        }
        requests = {name: self._request_for(name) for name in parameters if name not in fixed}
        if self.inputs_need_grad:
            requests |= {name: self._request_for(name) for name in self._data_names}
        shapes = {each.name: each.shape for each in inputs}
        sharing = Sharing() if shared is None else Sharing(shared, parameters)
        return allocate_and_bind(symbol, self._context, requests, shapes, dtypes, sharing)

    def _request_for(self, name: str) -> Any:
        if not self.for_training:
            return "null"
        return self._grad_req.get(name, "write") if isinstance(self._grad_req, Mapping) else self._grad_req


def _by_device(arrays: Sequence[Any], is_merged: bool) -> list[Any]:
    return list(arrays) if is_merged else [[array] for array in arrays]
