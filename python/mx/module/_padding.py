"""Leaving out the examples that only fill a batch up.

Layouts tell where the examples lie in the inputs, but nothing tells that of an output. So a padded batch runs
at its true size. A graph that may have the batch size built in runs padded instead, twice and with different
padding, which shows the parts of its outputs that belong to the real examples.
"""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import ndarray as nd
from .._abi import as_list
from ..base import ArgumentError, MXNetError
from ..io import DataBatch, DataDesc
from ..ndarray import NDArray
from ..symbol import Symbol
from ._places import Place, Shape, are_zeros, first_of_each, observed_place, padding_of, repeating_first

if TYPE_CHECKING:
    from ._network import Network


class UnpaddedBatch(DataBatch):
    """The first examples of a batch."""


class PaddedLabels(list[NDArray]):
    """Those of a whole batch. `without_padding(outputs)` gives the outputs and labels that count."""

    def __init__(self, arrays: Sequence[NDArray], without_padding: Callable[[list[NDArray]], Any]) -> None:
        super().__init__(arrays)
        self.without_padding = without_padding


def _may_have_built_in(symbol: Symbol, size: int) -> bool:
    """`reshape((4, -1))` takes a batch of 2 as well as one of 4, but then mixes its examples."""
    shapes = [node.get("attrs", {}).get("shape", "") for node in json.loads(symbol.tojson())["nodes"]]
    numbers = map(int, re.findall(r"-?\d+", " ".join(shapes)))
    return any(number > 0 and number % size == 0 for number in numbers)


def _declared_axis(name: str, descriptions: Sequence[Any]) -> int | None:
    """None if no layout is given for this input. The default one says nothing."""
    layouts = (getattr(each, "layout", None) for each in descriptions if each[0] == name)
    return next((DataDesc.get_batch_axis(layout) for layout in layouts if layout not in (None, "NCHW")), None)


class BatchOfExamples:
    """A batch on its way through a network."""

    def __init__(self, network: Network, batch: DataBatch, source: Any) -> None:
        self._network, self._batch, self._source = network, batch, source
        self._symbol = network._symbol_for(batch.bucket_key)[1]
        self._pad = batch.pad or 0
        self._data = network._named_data(batch)
        self._labels = network._named_labels(batch.label, batch.provide_label)

    def run(self) -> tuple[list[NDArray], dict[str, NDArray]]:
        """The outputs and the labels of the real examples."""
        if not self._is_padded():
            return self._outputs_of(self._batch), self._labels
        axes, size = self._input_axes()
        count, short = size - self._pad, self._without_padding(axes, size)
        labels = self._labels_of(short)
        inferred = self._inferred_axes(axes)
        if inferred is None or _may_have_built_in(self._symbol, size):
            outputs, places = self._observe(axes, count, size, inferred)
            if None not in places:
                return first_of_each(outputs, places, count, size), labels
            if inferred is None:
                raise ArgumentError(
                    f"the network takes only batches of {size}, and the padding of the last one cannot be "
                    f"told from the examples in {self._network.output_names[places.index(None)]}; choose a "
                    "batch size that divides the data, or let the network take any"
                )
        return self._outputs_of(short), labels

    def for_training(self) -> tuple[DataBatch, Sequence[NDArray]]:
        """The batch to train on, and its labels for `update_metric`.

        Examples that are repeated to fill it up stay, as in MXNet. Zeros go, or give way to such examples.
        """
        batch = self._batch
        if not self._is_padded():
            return batch, batch.label
        axes, size = self._input_axes()
        count, short = size - self._pad, self._without_padding(axes, size)
        inferred = self._inferred_axes(axes)
        takes_any_size = inferred is not None and not _may_have_built_in(self._symbol, size)
        padded = axes.keys() & self._data.keys()
        if all(are_zeros(padding_of(self._data[name], axes[name], count, size)) for name in padded):
            if takes_any_size:
                return short, short.label
            batch = self._changed(axes, lambda array, axis: repeating_first(array, axis, count, size))
        places = self._evident_places(axes, size, inferred) if takes_any_size else None
        places = places or self._observe(axes, count, size, inferred)[1]
        if None in places:  # an output mixes the examples
            return batch, batch.label

        def without_padding(outputs: list[NDArray]) -> tuple[list[NDArray], dict[str, NDArray]]:
            return first_of_each(outputs, places, count, size), self._labels_of(short)

        return batch, PaddedLabels(as_list(batch.label), without_padding)

    def output_axes(self, shapes: Sequence[Shape]) -> list[int]:
        """The axis that has the examples, for outputs like these. It is 0 for an output that has none."""
        axes, size = self._input_axes()
        inferred = self._inferred_axes(axes)
        found = inferred or [None] * len(shapes)
        could_be_later = size > 1 and any(length % size == 0 for shape in shapes for length in shape[1:])
        if could_be_later and (inferred is None or _may_have_built_in(self._symbol, size)):
            places = self._observe(axes, size - 1, size, inferred)[1]
            found = [axis if place is None else place.axis for place, axis in zip(places, found, strict=True)]
        return [axis or 0 for axis in found]

    def _is_padded(self) -> bool:
        # The pad of a batch that was rolled over counts real examples.
        if not self._pad or getattr(self._source, "last_batch_handle", None) == "roll_over":
            return False
        is_short_already = self._input_axes()[1] + self._pad == getattr(self._source, "batch_size", None)
        return not is_short_already

    def _without_padding(self, axes: dict[str, int], size: int) -> DataBatch:
        self._check_layouts(axes, size)
        count = size - self._pad
        if count < 1:
            raise ArgumentError(f"a batch of {size} cannot have a pad of {self._pad}")
        return self._changed(axes, lambda array, axis: Place(axis).first(array, count, size))

    def _labels_of(self, changed: DataBatch) -> dict[str, NDArray]:
        return dict(zip(self._labels, as_list(changed.label), strict=True))

    def _outputs_of(self, batch: DataBatch) -> list[NDArray]:
        self._network.forward(batch, is_train=False)
        return self._network.get_outputs()

    def _input_axes(self) -> tuple[dict[str, int], int]:
        """The axis of each input that has examples, and their number."""
        givers = (self._batch, self._source)
        lists = [getattr(giver, kind, None) for giver in givers for kind in ("provide_data", "provide_label")]
        lists += [self._network._bound_data, self._network._bound_labels]
        descriptions = [each for listed in lists for each in listed or ()]
        arrays = self._labels | self._data
        takes_rows = getattr(self._source, "_takes_rows", False)
        declared = {name: 0 if takes_rows else _declared_axis(name, descriptions) for name in arrays}
        leader = next((name for name in self._data if declared[name] != -1), next(iter(self._data)))
        usual = max(declared[leader] or 0, 0)
        start = arrays[leader].shape[: usual + 1]
        axes = {}
        for name, array in arrays.items():
            axis = declared[name]
            if axis is None:  # such as the labels of time-major data
                axis = usual if array.shape[: usual + 1] == start else 0
            if 0 <= axis < array.ndim and array.shape[axis] % start[-1] == 0:
                axes[name] = axis
        return axes, start[-1]

    def _check_layouts(self, axes: dict[str, int], size: int) -> None:
        arrays, stated = self._labels | self._data, getattr(self._source, "batch_size", size)
        has_later_axis = any(axes.values())
        for name, array in arrays.items():
            length = array.shape[axes[name]] if name in axes else None
            is_elsewhere = (
                length != stated and stated in array.shape and (name in axes or name in self._labels)
            )
            # Time and batch may have been merged in either order.
            if is_elsewhere or (has_later_axis and length not in (None, size)):
                raise ArgumentError(
                    f"cannot leave out the padding of {name}, since its layout does not tell where its shape "
                    f"{array.shape} has the {stated} examples; give its DataDesc a layout such as 'TN'"
                )

    def _changed(self, axes: dict[str, int], change: Callable[[Any, int], Any]) -> DataBatch:
        """The batch with `change` applied to the inputs in `axes`."""
        batch = UnpaddedBatch(None)
        vars(batch).update(vars(self._batch), pad=0)
        changed = {
            name: change(array, axes[name]) if name in axes else array
            for name, array in (self._labels | self._data).items()
        }
        batch.data = [changed[name] for name in self._data]
        if self._labels:
            batch.label = copy.copy(list(batch.label) if isinstance(batch.label, tuple) else batch.label)
            batch.label[:] = [changed[name] for name in self._labels]
        return batch

    def _output_shapes(self, axes: dict[str, int], factor: int) -> Any:
        """For a batch of `factor` times the size."""
        arguments = set(self._symbol.list_arguments())
        bound = self._network._first.arg_dict
        shapes = {name: bound[name].shape for name in self._network._param_names if name in arguments}
        labels = {each.name for each in self._network._bound_labels} & self._labels.keys()
        for name in arguments & (labels | self._data.keys()):
            lengths = enumerate((self._labels | self._data)[name].shape)
            shapes[name] = tuple(
                length * factor if axis == axes.get(name) else length for axis, length in lengths
            )
        return self._symbol.infer_shape_partial(**shapes)[1]

    def _evident_places(self, axes: dict[str, int], size: int, inferred: Any) -> list[Place | None] | None:
        """None if an output's shape is unknown, or merges the examples with another axis, in either order."""
        pairs = zip(self._output_shapes(axes, 1), inferred, strict=True)
        is_open = any(not shape or (axis is not None and shape[axis] != size) for shape, axis in pairs)
        return None if is_open else [Place(axis) for axis in inferred]

    def _inferred_axes(self, axes: dict[str, int]) -> list[int | None] | None:
        """The axis of each output that grows with the batch, if any. None if no other size is taken."""
        try:
            pairs = list(zip(self._output_shapes(axes, 1), self._output_shapes(axes, 2), strict=True))
        except MXNetError:
            return None
        sizes = (zip(one or (), other or (), strict=False) for one, other in pairs)
        return [next((axis for axis, (old, new) in enumerate(each) if old != new), None) for each in sizes]

    def _observe(
        self, axes: dict[str, int], count: int, size: int, inferred: list[int | None] | None
    ) -> tuple[list[NDArray], list[Place | None]]:
        """The outputs for the whole batch, and where each has its examples."""

        def with_other_padding(array: Any, axis: int) -> NDArray:
            values = np.array(array)
            padding = padding_of(values, axis, count, size)
            # 1 is a valid id, length and class.
            padding[...] = 0 if (padding == 1).all() else 1
            return nd.array(values, dtype=values.dtype)

        of_data = {name: axis for name, axis in axes.items() if name in self._data}
        others = [output.copy() for output in self._outputs_of(self._changed(of_data, with_other_padding))]
        outputs = self._outputs_of(self._batch)
        return outputs, [
            observed_place(
                output, others[index], count, size, inferred is None or inferred[index] is not None
            )
            for index, output in enumerate(outputs)
        ]
