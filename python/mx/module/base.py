"""Evaluation, in terms of a module's forward pass."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from .. import metric
from .. import ndarray as nd
from .._abi import as_list
from ..base import ArgumentError
from ..io import DataBatch
from ..model import BatchEndParam
from ..ndarray import NDArray
from ._padding import BatchOfExamples, PaddedLabels


class NamedArrays(list[NDArray]):
    """Arrays of a batch, which its iterator has in another order than the module."""

    def __init__(self, arrays: Sequence[NDArray], names: list[str]) -> None:
        super().__init__(arrays)
        self.names = names


def call_all(callbacks: Any, *arguments: object) -> None:
    for callback in as_list(callbacks):
        callback(*arguments)


def _joined(parts: Sequence[NDArray], axis: int) -> NDArray:
    shapes = list(dict.fromkeys(part.shape for part in parts))
    if len({shape[:axis] + shape[axis + 1 :] for shape in shapes}) > 1:
        raise ArgumentError(
            f"outputs of the shapes {shapes} cannot be joined on axis {axis}, which has the examples; "
            "pass merge_batches=False"
        )
    return nd.concatenate(parts, axis)


class BaseModule(ABC):
    """What every module can do with a forward pass: scoring and predicting."""

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        #: That of the last batch, whose labels `update_metric` gets.
        self._last_provide_label: Any = None

    @property
    @abstractmethod
    def output_names(self) -> list[str]:
        """The names of the outputs."""

    @abstractmethod
    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        """Compute the outputs for a batch."""

    @abstractmethod
    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The outputs of the last forward pass."""

    @abstractmethod
    def _named_labels(self, given: Any, provide_label: Any) -> dict[str, NDArray]: ...

    @abstractmethod
    def _examples_of(self, batch: DataBatch, source: Any) -> BatchOfExamples: ...

    def _with_names(self, batch: DataBatch, source: Any) -> DataBatch:
        """With NamedArrays where they are needed."""
        return batch

    def prepare(self, data_batch: DataBatch, sparse_row_id_fn: Any = None) -> None:  # noqa: B027
        """Called before each batch. Dense parameters need nothing."""

    def update_metric(self, eval_metric: metric.EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        """Add the outputs of the last forward pass to the metric."""
        if pre_sliced:
            labels = [nd.concatenate(parts) for parts in zip(*labels, strict=True)]
        outputs, named = self.get_outputs(), self._named_labels(labels, self._last_provide_label)
        if isinstance(labels, PaddedLabels):
            outputs, named = labels.without_padding(outputs)
        self._measure(eval_metric, named, outputs)

    def score(
        self,
        eval_data: Any,
        eval_metric: Any,
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        score_end_callback: Any = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: Any = None,
    ) -> list[tuple[str, Any]]:
        """Pairs of name and value of a metric over `eval_data`. The padding of a batch does not count."""
        scorer = metric.create(eval_metric)
        scorer.reset()
        count = 0
        for batch in self._prepared(eval_data, num_batch, reset, sparse_row_id_fn):
            outputs, labels = self._examples_of(batch, eval_data).run()
            self._measure(scorer, labels, outputs)
            call_all(batch_end_callback, BatchEndParam(epoch, count, scorer, locals()))
            count += 1
        call_all(score_end_callback, BatchEndParam(epoch, count, scorer, locals()))
        return scorer.get_global_name_value()

    def iter_predict(
        self, eval_data: Any, num_batch: int | None = None, reset: bool = True, sparse_row_id_fn: Any = None
    ) -> Iterator[tuple[list[NDArray], int, DataBatch]]:
        """For each batch: copies of the outputs without padding, the batch's number, and the batch."""
        for number, batch in enumerate(self._prepared(eval_data, num_batch, reset, sparse_row_id_fn)):
            outputs, _ = self._examples_of(batch, eval_data).run()
            yield [output.copy() for output in outputs], number, batch

    def predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: Any = None,
    ) -> Any:
        """The output for an iterator or for one array, or a list if there are several outputs.

        Batches are joined on the axis that has the examples. Without `merge_batches`, the result is a list
        of each batch's list of outputs.
        """
        if isinstance(eval_data, (NDArray, np.ndarray)):
            values: Any = eval_data  # NumPy's go straight into the input's own dtype
            eval_data = [DataBatch([values])]
        batches, last = [], None
        for outputs, _, batch in self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn):
            batches.append(outputs)
            last = batch
        if not merge_batches:
            return batches
        merged = batches[0] if batches else []
        if last is not None and len(batches) > 1:
            axes = self._examples_of(last, eval_data).output_axes([output.shape for output in merged])
            merged = list(map(_joined, zip(*batches, strict=True), axes))
        return merged[0] if len(merged) == 1 and not always_output_list else merged

    def _prepared(self, batches: Any, most: int | None, reset: bool, row_ids: Any) -> Iterator[DataBatch]:
        if reset and hasattr(batches, "reset"):
            batches.reset()
        for given in islice(batches, most):
            batch = self._with_names(given, batches)
            self.prepare(batch, row_ids)
            yield batch

    def _measure(self, scorer: metric.EvalMetric, labels: dict[str, NDArray], outputs: list[NDArray]) -> None:
        scorer.update_dict(labels, dict(zip(self.output_names, outputs, strict=True)))
